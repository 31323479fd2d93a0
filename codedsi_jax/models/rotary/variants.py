"""The variants of the rotary transformer: how each reads its `config.json`, and what it names its weights."""

import dataclasses

from codedsi_jax.models.layers import ACTIVATIONS
from codedsi_jax.models.rotary.config import SLIDING, Options, RotaryConfig, View, frequencies, sizes, views
from codedsi_jax.models.rotary.family import RotaryFamily

# Llama (Touvron et al. 2023), Code Llama, DeepSeek-Coder and SmolLM2.

LLAMA_RENAMES = [
    (r"^(embed|tokens)\.", "embed_tokens."),
    (r"attention_norm", "input_layernorm"),
    (r"feed_norm", "post_attention_layernorm"),
    (r"\.(q|k)(uery|ey)_norm", r".self_attn.\1_norm"),
    (r"\.(q|k|v|o)(uery|ey|alue|utput)\.", r".self_attn.\1_proj."),
    (r"\.(gate|up|down)\.", r".mlp.\1_proj."),
]
_LLAMA_SUPPORTED = {
    "hidden_act": (None, "silu"),
    "attention_bias": (None, False),
    "mlp_bias": (None, False),
    "rope_interleaved": (None, False),
    "use_bidirectional_attention": (None, False),
}


def _llama(raw: Options) -> RotaryConfig:
    view = View(frequencies(raw, raw.get("rope_theta", 10_000.0)))
    return RotaryConfig(
        **sizes(raw),
        views=(view,) * raw["num_hidden_layers"],
        epsilon=raw.get("rms_norm_eps", 1e-6),
        is_causal=raw.get("is_causal", True),
        is_tied=raw.get("tie_word_embeddings", False),
    )


LLAMA = RotaryFamily("Llama", _llama, _LLAMA_SUPPORTED, LLAMA_RENAMES)


# Gemma 3 (Gemma Team 2025). EmbeddingGemma is its bidirectional form.

_GEMMA_RENAMES = [
    (r"attended_norm", "post_attention_layernorm"),
    (r"feed_norm", "pre_feedforward_layernorm"),
    (r"fed_norm", "post_feedforward_layernorm"),
    *LLAMA_RENAMES,
]
_GEMMA_SUPPORTED = {
    "hidden_activation": (None, "gelu_pytorch_tanh"),
    "attention_bias": (None, False),
    "attn_logit_softcapping": (None,),
    "is_causal": (None, True),
}
_GEMMA_DEFAULTS = {"head_dim": 256, "num_key_value_heads": 4, "sliding_window": 4096}


def _gemma(given: Options) -> RotaryConfig:
    raw = _GEMMA_DEFAULTS | given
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


GEMMA3 = RotaryFamily("Gemma3Text", _gemma, _GEMMA_SUPPORTED, _GEMMA_RENAMES)


# ModernBERT (Warner et al. 2024), as in gte-modernbert and IBM's Granite embedders.

_MODERNBERT_RENAMES = [
    (r"^embed\.", "embeddings.tok_embeddings."),
    (r"^norm", "final_norm"),
    (r"^input_norm", "embeddings.norm"),
    (r"attention_norm", "attn_norm"),
    (r"feed_norm", "mlp_norm"),
    (r"\.output\.", ".attn.Wo."),
    (r"\.down\.", ".mlp.Wo."),
]
_MODERNBERT_FUSED = {".attn.Wqkv.": (".query.", ".key.", ".value."), ".mlp.Wi.": (".gate.", ".up.")}
_MODERNBERT_SUPPORTED = {
    "hidden_activation": (None, *ACTIVATIONS),
    "attention_bias": (None, False),
    "mlp_bias": (None, False),
}


def _modernbert(raw: Options) -> RotaryConfig:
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


MODERNBERT = RotaryFamily(
    "ModernBert", _modernbert, _MODERNBERT_SUPPORTED, _MODERNBERT_RENAMES, _MODERNBERT_FUSED
)


# NomicBERT (Nussbaum et al. 2024), as in CodeRankEmbed. Its makers' checkpoints have GPT-2's names.

_NOMIC_RENAMES = [
    (r"^embed\.", "embeddings.word_embeddings."),
    (r"^token_types", "embeddings.token_type_embeddings"),
    (r"^input_norm", "embeddings.LayerNorm"),
    (r"attended_norm", "post_attention_layernorm"),
    (r"fed_norm", "post_mlp_layernorm"),
    *LLAMA_RENAMES,
]
_NOMIC_MODERN_NAMES = [
    (r"^encoder\.", ""),
    (r"^emb_ln", "embeddings.LayerNorm"),
    (r"\.attn\.out_proj", ".self_attn.o_proj"),
    (r"fc11", "up_proj"),
    (r"fc12", "gate_proj"),
    (r"fc2", "down_proj"),
    (r"norm1", "post_attention_layernorm"),
    (r"norm2", "post_mlp_layernorm"),
]
_NOMIC_OLDER_FUSED = {".attn.Wqkv.": (".self_attn.q_proj.", ".self_attn.k_proj.", ".self_attn.v_proj.")}
_NOMIC_OLDER_OPTIONS = {
    "hidden_size": "n_embd",
    "intermediate_size": "n_inner",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
    "max_position_embeddings": "n_positions",
    "layer_norm_eps": "layer_norm_epsilon",
    "rope_theta": "rotary_emb_base",
}
_NOMIC_SWITCHED_OFF = (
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
_NOMIC_SUPPORTED = dict.fromkeys(_NOMIC_SWITCHED_OFF, (None, False)) | {
    "activation_function": (None, "swiglu"),
    "hidden_act": (None, *ACTIVATIONS),
    "rotary_emb_fraction": (None, 1),
}


def _modern_options(raw: Options) -> Options:
    return raw | {name: raw[older] for name, older in _NOMIC_OLDER_OPTIONS.items() if raw.get(older)}


def _nomic(raw: Options) -> RotaryConfig:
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
    _nomic,
    _NOMIC_SUPPORTED,
    _NOMIC_RENAMES,
    modern_options=_modern_options,
    modern_names=_NOMIC_MODERN_NAMES,
    older_fused=_NOMIC_OLDER_FUSED,
)


# Qwen2 (Yang et al. 2024) is a Llama with biases in attention. Qwen3 (2025) has norms in their place.


def _with_windows(raw: Options) -> RotaryConfig:
    config = _llama(raw)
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
    "Qwen2", _qwen2, _LLAMA_SUPPORTED | {"attention_bias": (None, False, True)}, LLAMA_RENAMES
)
QWEN3 = RotaryFamily("Qwen3", _qwen3, _LLAMA_SUPPORTED, LLAMA_RENAMES)
