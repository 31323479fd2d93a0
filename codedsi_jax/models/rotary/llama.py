"""Llama (Touvron et al. 2023), Code Llama, DeepSeek-Coder and SmolLM2."""

from codedsi_jax.models.rotary.config import Options, RotaryConfig, View, frequencies, sizes
from codedsi_jax.models.rotary.family import RotaryFamily

RENAMES = [
    (r"^(embed|tokens)\.", "embed_tokens."),
    (r"attention_norm", "input_layernorm"),
    (r"feed_norm", "post_attention_layernorm"),
    (r"\.(q|k)(uery|ey)_norm", r".self_attn.\1_norm"),
    (r"\.(q|k|v|o)(uery|ey|alue|utput)\.", r".self_attn.\1_proj."),
    (r"\.(gate|up|down)\.", r".mlp.\1_proj."),
]
SUPPORTED = {
    "hidden_act": (None, "silu"),
    "attention_bias": (None, False),
    "mlp_bias": (None, False),
    "rope_interleaved": (None, False),
    "use_bidirectional_attention": (None, False),
}


def configure(raw: Options) -> RotaryConfig:
    view = View(frequencies(raw, raw.get("rope_theta", 10_000.0)))
    return RotaryConfig(
        **sizes(raw),
        views=(view,) * raw["num_hidden_layers"],
        epsilon=raw.get("rms_norm_eps", 1e-6),
        is_causal=raw.get("is_causal", True),
        is_tied=raw.get("tie_word_embeddings", False),
    )


LLAMA = RotaryFamily("Llama", configure, SUPPORTED, RENAMES)
