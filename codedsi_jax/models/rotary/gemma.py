"""Gemma 3 (Gemma Team 2025). EmbeddingGemma is its bidirectional form."""

from codedsi_jax.models.rotary import llama
from codedsi_jax.models.rotary.config import SLIDING, Options, RotaryConfig, View, frequencies, sizes, views
from codedsi_jax.models.rotary.family import RotaryFamily

_RENAMES = [
    (r"attended_norm", "post_attention_layernorm"),
    (r"feed_norm", "pre_feedforward_layernorm"),
    (r"fed_norm", "post_feedforward_layernorm"),
    *llama.RENAMES,
]
_SUPPORTED = {
    "hidden_activation": (None, "gelu_pytorch_tanh"),
    "attention_bias": (None, False),
    "attn_logit_softcapping": (None,),
    "is_causal": (None, True),
}
_DEFAULTS = {"head_dim": 256, "num_key_value_heads": 4, "sliding_window": 4096}


def _configure(given: Options) -> RotaryConfig:
    raw = _DEFAULTS | given
    is_causal = not raw.get("use_bidirectional_attention")
    reach = raw["sliding_window"] - 1 if is_causal else raw["sliding_window"] // 2
    unscaled = raw | {"rope_scaling": None}  # That option is for the layers with no window.
    full = View(frequencies(raw, raw.get("rope_theta", 1e6)))
    sliding = View(frequencies(unscaled, raw.get("rope_local_base_freq", 1e4), SLIDING), reach)
    period = raw.get("sliding_window_pattern", 6)
    is_full = [(number + 1) % period == 0 for number in range(raw["num_hidden_layers"])]
    return RotaryConfig(
        **sizes(raw),
        views=views(raw, full, sliding, is_full),
        epsilon=raw.get("rms_norm_eps", 1e-6),
        is_causal=is_causal,
        activation="gelu_new",
        norm="rms_plus_one",
        norm_place="around",
        normalises_heads=True,
        embedding_scale=raw["hidden_size"] ** 0.5,
        logit_scale=raw.get("query_pre_attn_scalar", 256) ** -0.5,
    )


GEMMA3 = RotaryFamily("Gemma3Text", _configure, _SUPPORTED, _RENAMES)
