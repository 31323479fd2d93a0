"""ModernBERT (Warner et al. 2024), as in gte-modernbert and IBM's Granite embedders."""

from codedsi_jax.models.layers import ACTIVATIONS
from codedsi_jax.models.rotary.config import SLIDING, Options, RotaryConfig, View, frequencies, sizes, views
from codedsi_jax.models.rotary.family import RotaryFamily

_RENAMES = [
    (r"^embed\.", "embeddings.tok_embeddings."),
    (r"^norm", "final_norm"),
    (r"^input_norm", "embeddings.norm"),
    (r"attention_norm", "attn_norm"),
    (r"feed_norm", "mlp_norm"),
    (r"\.output\.", ".attn.Wo."),
    (r"\.down\.", ".mlp.Wo."),
]
_FUSED = {".attn.Wqkv.": (".query.", ".key.", ".value."), ".mlp.Wi.": (".gate.", ".up.")}
_SUPPORTED = {
    "hidden_activation": (None, *ACTIVATIONS),
    "attention_bias": (None, False),
    "mlp_bias": (None, False),
}


def _configure(raw: Options) -> RotaryConfig:
    global_base = raw.get("global_rope_theta", 160_000.0)
    local_base = raw.get("local_rope_theta", 10_000.0) or global_base
    full = View(frequencies(raw, global_base))
    sliding = View(frequencies(raw, local_base, SLIDING), raw.get("local_attention", 128) // 2)
    period = raw.get("global_attn_every_n_layers", 3)
    is_full = [number % period == 0 for number in range(raw["num_hidden_layers"])]
    return RotaryConfig(
        **sizes(raw),
        views=views(raw, full, sliding, is_full),
        epsilon=raw.get("norm_eps", 1e-5),
        is_causal=False,
        activation=raw.get("hidden_activation", "gelu"),
        norm="layer_with_bias" if raw.get("norm_bias") else "layer",
        normalises_embeddings=True,
    )


MODERNBERT = RotaryFamily("ModernBert", _configure, _SUPPORTED, _RENAMES, _FUSED)
