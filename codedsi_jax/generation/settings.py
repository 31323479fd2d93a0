"""The settings of the models that write code and queries, of GAR and ReCo, and of GiFT and its sandbox."""

import re
from typing import ClassVar

from codedsi_jax.errors import InputError
from codedsi_jax.settings.common import LoraSettings, MeshSettings
from codedsi_jax.settings.declare import DTYPES, listed
from codedsi_jax.settings.groups import also, group, nested, only_if, setting
from codedsi_jax.settings.presets import SMOLLM
from codedsi_jax.training.settings import TrainSettings

MOST_TOKENS = 65_536

_GIFT_METHODS = ("rft", "rft_rd", "gift", "gift_uniform")


def _check_server(key: str, value: str) -> None:
    """Configs are written into records and logs, so the address must have no room for a key."""
    if value and not re.fullmatch(r"(?i)https?://[^\s@?#/][^\s@?#]*", value):
        raise InputError(
            f"config.{key} must be like http://127.0.0.1:8000/v1, with no password or query; "
            "put the key in OPENAI_API_KEY"
        )


def _check_methods(key: str, value: str) -> None:
    names = listed(value.lower())
    if not names or not set(names) <= set(_GIFT_METHODS):
        raise InputError(f"config.{key} is {value!r}; use some of: {', '.join(_GIFT_METHODS)}")


@group
class QueryWriterSettings:
    model: str = setting("pseudo.generator", "", names="model")
    """If set, a T5, Llama or Qwen that writes more queries from the code."""
    prompt: str = setting("pseudo.generator_prompt", "")
    """Text that is put before the code that this model reads."""
    count: int = setting("pseudo.generated", 4, least=1, most=100)
    """How many queries it writes for each function."""
    seed: int = also("seed")
    dtype: str = also("search.dtype")


@group
class GeneratorSettings:
    section: ClassVar[str] = "generator"
    accumulation: ClassVar[int] = 1

    model: str = setting("generator.model", SMOLLM, names="model")
    """The model that writes: a Llama or a Qwen, or its name on the server."""
    server: str = setting("generator.server", "", check=_check_server)
    """The address of a server with OpenAI's API. If empty, the model runs here."""
    temperature: float = setting("generator.temperature", 1.0, least=0, most=100)
    """The temperature of sampling. 0 always takes the likeliest token."""
    top_p: float = setting("generator.top_p", 0.9, least=0.05, most=1)
    """Sample among the likeliest tokens that make up this probability."""
    batch_size: int = setting("generator.batch_size", 16, least=1, most=65_536, affects_training=False)
    """How many samples or requests run at once."""
    dtype: str = setting("generator.dtype", "bfloat16", choices=DTYPES)
    """The type of a local model's weights."""
    cache: str = setting("generator.cache", "", affects_training=False)
    """Where replies are kept. If empty, in the user's cache folder."""
    mesh: MeshSettings = nested(MeshSettings)
    seed: int = also("seed")


@group
class RecoSettings:
    count: int = setting("reco.count", 4, least=0, most=100)
    """How many codes are written for each query or document."""
    train_count: int = setting("reco.train_count", 3, least=0, most=100)
    """How many of them a dual encoder trains on."""
    examples: str = setting("reco.examples", "", names="source")
    """A source of docstrings and code to show in prompts."""
    shots: int = setting("reco.shots", 4, least=0, most=100)
    """How many such examples each prompt has."""
    language: str = setting("reco.language", "")
    """The language to ask for. If empty: the item's own, or the index's commonest, or Python."""
    code_tokens: int = setting("reco.code_tokens", 256, least=1, most=MOST_TOKENS)
    """The most tokens in a code."""
    summary_tokens: int = setting("reco.summary_tokens", 128, least=1, most=MOST_TOKENS)
    """The most tokens in a summary."""
    generator: GeneratorSettings = nested(GeneratorSettings)


@group
class SandboxSettings:
    seconds: float | None = setting("sandbox.seconds", None, least=0.01, most=86_400)
    """How long a sample may run. If unset, its benchmark says."""
    memory_mib: int = setting("sandbox.memory_mib", 1024, least=64, most=2**24)
    """How much memory a sample may use."""
    processes: int = setting("sandbox.processes", 32, least=1, most=4096)
    """How many processes a sample may have."""
    output_mib: int = setting("sandbox.output_mib", 8, least=1, most=1024)
    """How much a sample may write."""


@group
class GiftSettings:
    """More methods, tests or iterations only add stages to a run, so it resumes with them."""

    seeds: str = setting("gift.seeds", "", names="source")
    """The programming problems to sample solutions for."""
    most_seeds: int | None = setting("gift.most_seeds", None, least=1)
    """If set, only so many of the first problems are taken."""
    tests: str = setting("gift.tests", "", affects_training=False)
    """The problems to measure pass@1 on. Several are joined by commas."""
    methods: str = setting("gift.methods", "gift", affects_training=False, check=_check_methods)
    """Some of `rft`, `rft_rd`, `gift` and `gift_uniform`, joined by commas."""
    iterations: int = setting("gift.iterations", 3, least=1, most=100, affects_training=False)
    """How many times the model samples and is trained."""
    teacher: str = setting("gift.teacher", "", names="model")
    """If set, this model samples, once, and `model` learns from it."""
    rounds: int = setting("gift.rounds", 20, least=1, most=1000)
    """How many times a chain goes from a description to code and back."""
    samples: int = setting("gift.samples", 3, least=1, most=1000)
    """How many codes are sampled in a round."""
    rewrites: int = setting("gift.rewrites", 5, least=1, most=1000)
    """How many rewordings of a problem `rft_rd` makes."""
    code_tokens: int = setting("gift.code_tokens", 512, least=1, most=MOST_TOKENS)
    """The most tokens in a code."""
    summary_tokens: int = setting("gift.summary_tokens", 128, least=1, most=MOST_TOKENS)
    """The most tokens in a description."""
    summary_top_p: float = setting("gift.summary_top_p", 0.95, least=0.05, most=1)
    """`generator.top_p` for descriptions."""
    draws: int = setting("gift.draws", 8, least=1, most=10_000)
    """How many codes of each problem are drawn to train on."""
    temperature: float = setting("gift.temperature", 2.0, least=-1000, most=1000)
    """The temperature of that draw, over the codes' perplexities."""
    length: int = setting("gift.length", 1536, least=8, most=MOST_TOKENS)
    """An example with more tokens is left out, with a warning."""
    model: str = also("model")
    generator: GeneratorSettings = nested(GeneratorSettings)
    sandbox: SandboxSettings = nested(SandboxSettings)
    train: TrainSettings = nested(TrainSettings)
    lora: LoraSettings | None = only_if("lora.rank", LoraSettings)
