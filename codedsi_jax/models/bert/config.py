"""The sizes of a BERT, and the names that each variant's checkpoint has for them and for its weights."""

import dataclasses
from pathlib import Path
from typing import Any

from codedsi_jax.models.weights.files import Renames, read_json

MODEL_TYPES = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta")
MAX_DISTANCE = 128  # Of MPNet's buckets.

_RENAMES = [
    (r"^embed", "embeddings.word_embeddings"),
    (r"^positions", "embeddings.position_embeddings"),
    (r"^token_types", "embeddings.token_type_embeddings"),
    (r"^norm", "embeddings.LayerNorm"),
    (r"^pooler", "pooler.dense"),
    (r"^layers", "encoder.layer"),
    (r"attention\.(query|key|value)", r"attention.self.\1"),
    (r"attention\.output", "attention.output.dense"),
    (r"attention_norm", "attention.output.LayerNorm"),
    (r"\.up\.", ".intermediate.dense."),
    (r"\.down\.", ".output.dense."),
    (r"feed_norm", "output.LayerNorm"),
]

# From BERT's names to DistilBERT's, for its weights and for its config.
_DISTILLED_RENAMES = [
    (r"^encoder", "transformer"),
    (r"self\.(q|k|v)[a-z]+", r"\1_lin"),
    (r"attention\.output\.dense", "attention.out_lin"),
    (r"attention\.output\.LayerNorm", "sa_layer_norm"),
    (r"intermediate\.dense", "ffn.lin1"),
    (r"output\.dense", "ffn.lin2"),
    (r"output\.LayerNorm", "output_layer_norm"),
]
_DISTILLED_OPTIONS = {
    "hidden_size": "dim",
    "num_attention_heads": "n_heads",
    "intermediate_size": "hidden_dim",
    "num_hidden_layers": "n_layers",
    "hidden_act": "activation",
}

_MPNET_RENAMES = [
    (r"^distances", "encoder.relative_attention_bias"),
    (r"self\.(q|k|v)[a-z]+", r"attn.\1"),
    (r"attention\.output\.dense", "attention.attn.o"),
    (r"attention\.output", "attention"),
]


@dataclasses.dataclass(frozen=True)
class BertConfig:
    vocabulary: int
    width: int
    heads: int
    hidden_width: int
    layers: int
    activation: str
    epsilon: float
    positions: int
    first_position: int  # RoBERTa counts from just above its padding token.
    token_types: int
    pooler: bool  # The checkpoint has the dense layer for the first token.
    buckets: int  # MPNet adds a relative position bias, as T5 has it. Others have 0.
    dtype: str = "float32"

    @property
    def max_length(self) -> int:
        return self.positions - self.first_position


def bert_renames(model_type: str) -> Renames:
    return _RENAMES + {"distilbert": _DISTILLED_RENAMES, "mpnet": _MPNET_RENAMES}.get(model_type, [])


def read_options(folder: Path) -> dict[str, Any]:
    """Its `config.json`, under BERT's names."""
    raw = read_json(folder / "config.json")
    if raw.get("model_type") == "distilbert":
        raw |= {option: raw[name] for option, name in _DISTILLED_OPTIONS.items()}
        raw["type_vocab_size"] = 0
    return raw


def bert_config(raw: dict[str, Any], dtype: str = "float32", *, has_pooler: bool) -> BertConfig:
    is_mpnet = raw["model_type"] == "mpnet"
    counts_from_zero = raw["model_type"] in ("bert", "distilbert")
    return BertConfig(
        vocabulary=raw["vocab_size"],
        width=raw["hidden_size"],
        heads=raw["num_attention_heads"],
        hidden_width=raw["intermediate_size"],
        layers=raw["num_hidden_layers"],
        activation=raw.get("hidden_act", "gelu"),
        epsilon=raw.get("layer_norm_eps", 1e-12),
        positions=raw["max_position_embeddings"],
        first_position=0 if counts_from_zero else raw.get("pad_token_id", 1) + 1,
        token_types=0 if is_mpnet else raw.get("type_vocab_size", 2),
        buckets=raw.get("relative_attention_num_buckets", 32) if is_mpnet else 0,
        pooler=has_pooler,
        dtype=dtype,
    )
