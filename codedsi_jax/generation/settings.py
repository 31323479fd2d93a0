"""The settings of the model that writes code, and of GAR and ReCo."""

import re
from typing import Any

from codedsi_jax.errors import InputError
from codedsi_jax.settings.declare import DTYPES, FreeSetting, ModelSetting, Setting, SourceSetting
from codedsi_jax.settings.presets import SMOLLM

MOST_TOKENS = 65_536


class _ServerSetting(Setting):
    """Configs are written into records and logs, so the address must have no room for a key."""

    def _check(self, key: str, value: Any) -> None:
        if value and not re.fullmatch(r"(?i)https?://[^\s@?#/][^\s@?#]*", value):
            raise InputError(
                f"config.{key} must be like http://127.0.0.1:8000/v1, with no password or query; "
                "put the key in OPENAI_API_KEY"
            )


SETTINGS = {
    "generator.model": ModelSetting(
        str, SMOLLM, "The model that writes: a Llama or a Qwen, or its name on the server."
    ),
    "generator.server": _ServerSetting(
        str, "", "The address of a server with OpenAI's API. If empty, the model runs here."
    ),
    "generator.temperature": Setting(
        float, 1.0, "The temperature of sampling. 0 always takes the likeliest token.", least=0, most=100
    ),
    "generator.top_p": Setting(
        float, 0.9, "Sample among the likeliest tokens that make up this probability.", least=0.05, most=1
    ),
    "generator.batch_size": FreeSetting(
        int, 16, "How many samples or requests run at once.", least=1, most=65_536
    ),
    "generator.dtype": Setting(str, "bfloat16", "The type of a local model's weights.", choices=DTYPES),
    "generator.cache": FreeSetting(str, "", "Where replies are kept. If empty, in the user's cache folder."),
    "reco.count": Setting(
        int, 4, "How many codes are written for each query or document.", least=0, most=100
    ),
    "reco.train_count": Setting(int, 3, "How many of them a dual encoder trains on.", least=0, most=100),
    "reco.examples": SourceSetting(str, "", "A source of docstrings and code to show in prompts."),
    "reco.shots": Setting(int, 4, "How many such examples each prompt has.", least=0, most=100),
    "reco.language": Setting(
        str, "", "The language to ask for. If empty: the item's own, or the index's commonest, or Python."
    ),
    "reco.code_tokens": Setting(int, 256, "The most tokens in a code.", least=1, most=MOST_TOKENS),
    "reco.summary_tokens": Setting(int, 128, "The most tokens in a summary.", least=1, most=MOST_TOKENS),
}
