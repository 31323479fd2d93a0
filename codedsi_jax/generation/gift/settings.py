"""The settings of GiFT and of its sandbox."""

from typing import Any

from codedsi_jax.errors import InputError
from codedsi_jax.generation.settings import MOST_TOKENS
from codedsi_jax.settings.declare import FreeSetting, ModelSetting, Setting, SourceSetting
from codedsi_jax.settings.values import listed

_METHODS = ("rft", "rft_rd", "gift", "gift_uniform")


def gift_methods(text: str) -> list[str]:
    return listed(text.lower())


class _MethodsSetting(FreeSetting):
    def _check(self, key: str, value: Any) -> None:
        names = gift_methods(value)
        if not names or not set(names) <= set(_METHODS):
            raise InputError(f"config.{key} is {value!r}; use some of: {', '.join(_METHODS)}")


# More methods, tests or iterations only add stages to a run, so it resumes with them.
SETTINGS = {
    "gift.seeds": SourceSetting(str, "", "The programming problems to sample solutions for."),
    "gift.most_seeds": Setting(int, None, "If set, only so many of the first problems are taken.", least=1),
    "gift.tests": FreeSetting(str, "", "The problems to measure pass@1 on. Several are joined by commas."),
    "gift.methods": _MethodsSetting(
        str, "gift", "Some of `rft`, `rft_rd`, `gift` and `gift_uniform`, joined by commas."
    ),
    "gift.iterations": FreeSetting(
        int, 3, "How many times the model samples and is trained.", least=1, most=100
    ),
    "gift.teacher": ModelSetting(str, "", "If set, this model samples, once, and `model` learns from it."),
    "gift.rounds": Setting(
        int, 20, "How many times a chain goes from a description to code and back.", least=1, most=1000
    ),
    "gift.samples": Setting(int, 3, "How many codes are sampled in a round.", least=1, most=1000),
    "gift.rewrites": Setting(int, 5, "How many rewordings of a problem `rft_rd` makes.", least=1, most=1000),
    "gift.code_tokens": Setting(int, 512, "The most tokens in a code.", least=1, most=MOST_TOKENS),
    "gift.summary_tokens": Setting(int, 128, "The most tokens in a description.", least=1, most=MOST_TOKENS),
    "gift.summary_top_p": Setting(float, 0.95, "`generator.top_p` for descriptions.", least=0.05, most=1),
    "gift.draws": Setting(
        int, 8, "How many codes of each problem are drawn to train on.", least=1, most=10_000
    ),
    "gift.temperature": Setting(
        float, 2.0, "The temperature of that draw, over the codes' perplexities.", least=-1000, most=1000
    ),
    "gift.length": Setting(
        int, 1536, "An example with more tokens is left out, with a warning.", least=8, most=MOST_TOKENS
    ),
    "sandbox.seconds": Setting(
        float, None, "How long a sample may run. If unset, its benchmark says.", least=0.01, most=86_400
    ),
    "sandbox.memory_mib": Setting(int, 1024, "How much memory a sample may use.", least=64, most=2**24),
    "sandbox.processes": Setting(int, 32, "How many processes a sample may have.", least=1, most=4096),
    "sandbox.output_mib": Setting(int, 8, "How much a sample may write.", least=1, most=1024),
}
