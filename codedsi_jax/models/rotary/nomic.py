"""NomicBERT (Nussbaum et al. 2024), as in CodeRankEmbed. Its makers' checkpoints have GPT-2's names."""

from codedsi_jax.models.layers import ACTIVATIONS
from codedsi_jax.models.rotary import llama
from codedsi_jax.models.rotary.config import Options, RotaryConfig, View, frequencies, sizes
from codedsi_jax.models.rotary.family import RotaryFamily

_RENAMES = [
    (r"^embed\.", "embeddings.word_embeddings."),
    (r"^token_types", "embeddings.token_type_embeddings"),
    (r"^input_norm", "embeddings.LayerNorm"),
    (r"attended_norm", "post_attention_layernorm"),
    (r"fed_norm", "post_mlp_layernorm"),
    *llama.RENAMES,
]
_MODERN_NAMES = [
    (r"^encoder\.", ""),
    (r"^emb_ln", "embeddings.LayerNorm"),
    (r"\.attn\.out_proj", ".self_attn.o_proj"),
    (r"fc11", "up_proj"),
    (r"fc12", "gate_proj"),
    (r"fc2", "down_proj"),
    (r"norm1", "post_attention_layernorm"),
    (r"norm2", "post_mlp_layernorm"),
]
_OLDER_FUSED = {".attn.Wqkv.": (".self_attn.q_proj.", ".self_attn.k_proj.", ".self_attn.v_proj.")}
_OLDER_OPTIONS = {
    "hidden_size": "n_embd",
    "intermediate_size": "n_inner",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
    "max_position_embeddings": "n_positions",
    "layer_norm_eps": "layer_norm_epsilon",
    "rope_theta": "rotary_emb_base",
}
_SWITCHED_OFF = (
    "causal",
    "mlp_fc1_bias",
    "mlp_fc2_bias",
    "moe_every_n_layers",
    "parallel_block",
    "prenorm",
    "qkv_proj_bias",
    "rotary_emb_interleaved",
    "rotary_emb_scale_base",
    "rotary_scaling_factor",
    "scale_attn_by_inverse_layer_idx",
    "use_rms_norm",
)
_SUPPORTED = dict.fromkeys(_SWITCHED_OFF, (None, False)) | {
    "activation_function": (None, "swiglu"),
    "hidden_act": (None, *ACTIVATIONS),
    "rotary_emb_fraction": (None, 1),
}


def _modern_options(raw: Options) -> Options:
    return raw | {name: raw[older] for name, older in _OLDER_OPTIONS.items() if raw.get(older)}


def _configure(raw: Options) -> RotaryConfig:
    view = View(frequencies(raw, raw.get("rope_theta", 1000.0)))
    return RotaryConfig(
        **sizes(raw),
        views=(view,) * raw["num_hidden_layers"],
        epsilon=raw.get("layer_norm_eps", 1e-12),
        is_causal=False,
        activation=raw.get("hidden_act", "silu"),
        norm="layer_with_bias",
        norm_place="after",
        normalises_embeddings=True,
        token_types=raw.get("type_vocab_size", 2),
    )


NOMIC_BERT = RotaryFamily(
    "NomicBert",
    _configure,
    _SUPPORTED,
    _RENAMES,
    modern_options=_modern_options,
    modern_names=_MODERN_NAMES,
    older_fused=_OLDER_FUSED,
)
