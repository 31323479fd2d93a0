"""Loads T5 checkpoints."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from codedsi_jax.errors import InputError
from codedsi_jax.models.layers import ACTIVATIONS
from codedsi_jax.models.t5.model import T5, T5Config, T5Encoder
from codedsi_jax.models.weights.files import Renames, read_json, reading
from codedsi_jax.models.weights.names import import_weights
from codedsi_jax.models.weights.tensor_files import read_weights
from codedsi_jax.parallel.deferred import Deferred

# Early checkpoints carry a position bias for cross-attention, which no T5 reads.
_UNUSED = r"decoder\.block\.0\.layer\.1\.EncDecAttention\.relative_attention_bias\.weight"
_EMBEDDINGS = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")


def t5_renames(config: T5Config) -> Renames:
    return [
        (r"^encoder\.embed", "shared"),
        (r"^head", "lm_head"),
        (r"coder\.norm", "coder.final_layer_norm"),
        (r"positions", "block.0.layer.0.SelfAttention.relative_attention_bias"),
        (r"layers", "block"),
        (r"\.(q|k|v|o)(uery|ey|alue|utput)\.", r".\1."),
        (r"\.attention_norm", ".layer.0.layer_norm"),
        (r"\.attention\.", ".layer.0.SelfAttention."),
        (r"\.cross_norm", ".layer.1.layer_norm"),
        (r"\.cross\.", ".layer.1.EncDecAttention."),
        (r"^(encoder.*)\.feed", r"\1.layer.1.feed"),
        (r"^(decoder.*)\.feed", r"\1.layer.2.feed"),
        (r"feed_norm", "layer_norm"),
        (r"feed\.up", "DenseReluDense.wi_0" if config.gated else "DenseReluDense.wi"),
        (r"feed\.gated", "DenseReluDense.wi_1"),
        (r"feed\.down", "DenseReluDense.wo"),
    ]


def load_t5(folder: Path, dtype: str = "float32") -> T5:
    config, tensors = _read(folder, dtype)
    return import_weights(functools.partial(T5, config), tensors, t5_renames(config), _UNUSED, folder)


def t5_encoder_renames(config: T5Config) -> Renames:
    return [("^", "encoder."), *t5_renames(config)]


def load_t5_encoder(folder: Path, dtype: str = "float32") -> T5Encoder:
    """The encoder of a whole T5, or of a checkpoint that has no more."""
    config, tensors = _read(folder, dtype)
    make = functools.partial(T5Encoder, config)
    return import_weights(make, tensors, t5_encoder_renames(config), r"(decoder|lm_head)\..*", folder)


def _read(folder: Path, dtype: str) -> tuple[T5Config, dict[str, Deferred]]:
    path = folder / "config.json"
    with reading(path):
        raw = read_json(path)
        if raw.get("model_type") != "t5":
            raise InputError(
                f"{path}: the model is of type {raw.get('model_type')!r}, and a T5 is needed here"
            )
        tensors = read_weights(folder)
        copies = [tensors.pop(name) for name in _EMBEDDINGS if name in tensors]
        if not all(np.array_equal(copies[0], copy) for copy in copies[1:]):
            raise InputError(
                f"{folder}: the encoder and decoder have different embeddings; that is not supported"
            )
        if copies:
            tensors["shared.weight"] = copies[0]
        # transformers 5 saves every T5 as tied, so a head of its own overrules the config.
        head = tensors.get("lm_head.weight")
        has_own_head = len(copies) > 0 and head is not None and not np.array_equal(head, copies[0])
        tied = raw.get("tie_word_embeddings") is not False and not has_own_head
        if tied:
            tensors.pop("lm_head.weight", None)
        config = _config(raw, tied, dtype)
    if config.activation not in ACTIVATIONS:
        raise InputError(
            f"{path}: the activation {config.activation!r} of feed_forward_proj is not supported"
        )
    return config, tensors


def _config(raw: dict[str, Any], tied: bool, dtype: str) -> T5Config:
    feed = raw.get("feed_forward_proj", "relu")
    feed_activation = "gelu_new" if feed == "gated-gelu" else feed.removeprefix("gated-")
    start_token = raw.get("decoder_start_token_id")
    return T5Config(
        vocabulary=raw["vocab_size"],
        width=raw["d_model"],
        heads=raw["num_heads"],
        head_width=raw["d_kv"],
        hidden_width=raw["d_ff"],
        layers=raw["num_layers"],
        decoder_layers=raw.get("num_decoder_layers") or raw["num_layers"],
        activation=raw.get("dense_act_fn", feed_activation),
        gated=raw.get("is_gated_act", feed.startswith("gated-")),
        buckets=raw.get("relative_attention_num_buckets", 32),
        max_distance=raw.get("relative_attention_max_distance", 128),
        epsilon=raw.get("layer_norm_epsilon", 1e-6),
        tied=tied,
        scaled=raw.get("scale_decoder_outputs", raw.get("tie_word_embeddings") is not False),
        start_token=raw.get("pad_token_id", 0) if start_token is None else start_token,
        end_token=raw.get("eos_token_id", 1),
        dtype=dtype,
    )


def t5_architecture(config: T5Config) -> dict[str, Any]:
    """The `config.json` of its encoder."""
    return {
        "model_type": "t5",
        "vocab_size": config.vocabulary,
        "d_model": config.width,
        "num_heads": config.heads,
        "d_kv": config.head_width,
        "d_ff": config.hidden_width,
        "num_layers": config.layers,
        "feed_forward_proj": f"gated-{config.activation}" if config.gated else config.activation,
        "relative_attention_num_buckets": config.buckets,
        "relative_attention_max_distance": config.max_distance,
        "layer_norm_epsilon": config.epsilon,
        "eos_token_id": config.end_token,
    }
