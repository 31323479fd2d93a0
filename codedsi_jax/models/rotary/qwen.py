"""Qwen2 (Yang et al. 2024) is a Llama with biases in attention. Qwen3 (2025) has norms in their place."""

import dataclasses

from codedsi_jax.models.rotary import llama
from codedsi_jax.models.rotary.config import Options, RotaryConfig, views
from codedsi_jax.models.rotary.family import RotaryFamily


def _with_windows(raw: Options) -> RotaryConfig:
    config = llama.configure(raw)
    window = raw.get("sliding_window", 4096)
    if not raw.get("use_sliding_window") or window is None:
        return config
    full = config.views[0]
    sliding = dataclasses.replace(full, reach=window - 1 if config.is_causal else window)
    is_full = [number < raw.get("max_window_layers", 28) for number in range(config.layers)]
    return dataclasses.replace(config, views=views(raw, full, sliding, is_full))


def _qwen2(raw: Options) -> RotaryConfig:
    return dataclasses.replace(_with_windows(raw), has_attention_bias=True)


def _qwen3(raw: Options) -> RotaryConfig:
    return dataclasses.replace(_with_windows({"head_dim": 128} | raw), normalises_heads=True)


QWEN2 = RotaryFamily(
    "Qwen2", _qwen2, llama.SUPPORTED | {"attention_bias": (None, False, True)}, llama.RENAMES
)
QWEN3 = RotaryFamily("Qwen3", _qwen3, llama.SUPPORTED, llama.RENAMES)
