"""The settings of the methods that are one module each."""

from codedsi_jax.encoding.settings import EncoderSettings
from codedsi_jax.lexical.settings import Bm25Settings
from codedsi_jax.prefix_tree.settings import PrefixTreeSettings
from codedsi_jax.settings.groups import Reader, also, computed, group, nested, setting


@group
class TreeSettings(PrefixTreeSettings):
    model: str = also("model")


@group
class VectorSettings:
    similarity: str | None = setting("encoder.similarity", None, choices=("cosine", "dot"))
    """How `dense` and `hybrid` compare two vectors."""


@group
class DenseSettings(VectorSettings):
    model: str = also("model")
    encoder: EncoderSettings = nested(EncoderSettings)
    dtype: str = also("search.dtype")


@group
class WeightChoice:
    valid_queries: str = also("data.valid_queries")
    seed: int = also("seed")


def _weight_choice(reader: Reader) -> WeightChoice | None:
    return reader.group(WeightChoice) if reader["hybrid.weight"] is None else None


@group
class HybridSettings(DenseSettings):
    weight: float | None = setting("hybrid.weight", None, least=0, most=1000, at_search=True)
    """How much BM25 counts, where the dense score counts 1. If unset, the build chooses it."""
    bm25: Bm25Settings = nested(Bm25Settings)
    choice: WeightChoice | None = computed(_weight_choice)
