"""What a family chooses of the rotary transformer, and how the common choices are read from `config.json`."""

import dataclasses
from typing import Any, Literal

import numpy as np

from codedsi_jax.models.weights.names import check_options

Options = dict[str, Any]  # A model's config.json.

FULL = "full_attention"
SLIDING = "sliding_attention"

_SUPPORTED_ROPE: dict[str, tuple[Any, ...]] = {
    "rope_type": ("default", "linear", "llama3"),
    "partial_rotary_factor": (None, 1),
}


@dataclasses.dataclass(frozen=True)
class View:
    """How a layer sees positions."""

    frequencies: tuple[float, ...]  # One for each pair of a head's features.
    reach: int | None = None  # The distance of the furthest token that is attended to, if there is a window.


@dataclasses.dataclass(frozen=True)
class RotaryConfig:
    """The defaults are Llama's."""

    vocabulary: int
    width: int
    hidden_width: int
    heads: int
    key_heads: int  # Several query heads may share each head of keys and values.
    max_length: int
    views: tuple[View, ...]  # One for each layer.
    epsilon: float
    is_causal: bool = True
    activation: str = "silu"
    norm: Literal["rms", "rms_plus_one", "layer", "layer_with_bias"] = "rms"
    # Where a norm stands: on each branch's input, on its input and its output, or on the sum that follows it.
    norm_place: Literal["before", "around", "after"] = "before"
    normalises_embeddings: bool = False
    normalises_heads: bool = False  # Of queries and keys.
    has_attention_bias: bool = False  # In queries, keys and values.
    embedding_scale: float = 1.0
    logit_scale: float | None = None  # By default, one over the root of a head's width.
    token_types: int = 0
    is_tied: bool = False  # A language model's output layer is its embedding.
    dtype: str = "float32"

    @property
    def layers(self) -> int:
        return len(self.views)

    @property
    def head_width(self) -> int:
        return 2 * len(self.views[0].frequencies)


def sizes(raw: Options) -> dict[str, Any]:
    """Those fields of `RotaryConfig` that all families name alike."""
    return {
        "vocabulary": raw["vocab_size"],
        "width": raw["hidden_size"],
        "hidden_width": raw["intermediate_size"],
        "heads": raw["num_attention_heads"],
        "key_heads": raw.get("num_key_value_heads") or raw["num_attention_heads"],
        "max_length": raw.get("max_position_embeddings", 2048),
    }


def frequencies(raw: Options, base: float, layer_type: str = FULL) -> tuple[float, ...]:
    """transformers 5 writes `rope_parameters`. Older releases wrote `rope_scaling`, and the `base` apart."""
    given: Options = raw.get("rope_scaling") or raw.get("rope_parameters") or {}
    rope = raw | {"rope_theta": base} | given.get(layer_type, given)
    rope.setdefault("rope_type", rope.get("type", "default"))
    check_options(rope, _SUPPORTED_ROPE)
    head_width = raw.get("head_dim") or raw["hidden_size"] // raw["num_attention_heads"]
    unstretched = rope["rope_theta"] ** -(np.arange(0, head_width, 2) / head_width)
    return tuple((unstretched * _stretch(rope, unstretched)).tolist())


def _stretch(rope: Options, unstretched: np.ndarray) -> np.ndarray | float:
    if rope["rope_type"] == "llama3":
        # Features that turn often within the first context length stay as they are; slow ones are stretched.
        turns = rope["original_max_position_embeddings"] * unstretched / (2 * np.pi)
        bounds = rope["low_freq_factor"], rope["high_freq_factor"]
        return np.interp(turns, bounds, (1 / rope["factor"], 1))
    return 1 / rope["factor"] if rope["rope_type"] == "linear" else 1.0


def views(raw: Options, full: View, sliding: View, is_full: list[bool]) -> tuple[View, ...]:
    """`is_full` says which layers have no window, for a config that does not list their types."""
    types = raw.get("layer_types") or [FULL if each else SLIDING for each in is_full]
    for each in types:
        check_options({"layer_types": each}, {"layer_types": (FULL, SLIDING)})
    return tuple(full if each == FULL else sliding for each in types)
