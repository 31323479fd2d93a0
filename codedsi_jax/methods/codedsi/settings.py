"""The settings of `codedsi`. The paper gives no hyperparameters, so the defaults are ours."""

from codedsi_jax.corpus.settings import TrainingQueries
from codedsi_jax.generation.settings import QueryWriterSettings
from codedsi_jax.settings.common import MINILM
from codedsi_jax.settings.extensions import Kind
from codedsi_jax.settings.groups import (
    Reader,
    also,
    computed,
    for_extensions,
    group,
    nested,
    only_if,
    setting,
)
from codedsi_jax.settings.schema import Values
from codedsi_jax.training.settings import TrainSettings

SCHEMES = ("naive", "clustered")


@group
class ClusterSettings:
    encoder: str = setting("docids.encoder", MINILM, names="model")
    """The encoder whose vectors are clustered. In `generative`, if this or `model` is empty, it follows the
    other. If both are, they are MiniLM."""
    branches: int = setting("docids.branches", 10, least=2)
    """How many clusters k-means makes at each level."""
    group_size: int = setting("docids.group_size", 100, least=2)
    """A cluster with so many documents is split again."""


def _clusters(reader: Reader) -> ClusterSettings | None:
    return reader.group(ClusterSettings) if reader["docids.kind"] == "clustered" else None


@group
class DocidSettings:
    kind: str = setting("docids.kind", "naive", choices=SCHEMES, extended_by=Kind.DOCIDS)
    """How documents are named: by their place in the source, or by the clusters that they fall in. `tree` and
    `generative` have clusters of their own, and read this only if it names a registered scheme."""
    spelling: str = setting("docids.spelling", "int", choices=("int", "char", "mixed"))
    """How those two spell a docid: `int` as 120, `char` as bca, and `mixed` as 1c0."""
    tokens: str = setting("docids.tokens", "symbols", choices=("symbols", "pieces"))
    """What the model generates at a step: one of the docid's `symbols`, or of the tokenizer's `pieces`."""
    clusters: ClusterSettings | None = computed(_clusters)
    for_scheme: Values = for_extensions()


@group
class CodeDsiSettings:
    schedule: str = setting("dsi.schedule", "joint", choices=("joint", "sequential"))
    """Whether each batch has both code and queries, or all the code comes first."""
    indexing_share: float = setting("dsi.indexing_share", 0.5, least=0, most=1)
    """The code's share of each batch, or of the steps."""
    code_length: int = setting("dsi.code_length", 32, least=1, most=4096)
    """How many tokens of a function are read."""
    query_length: int = setting("dsi.query_length", 64, least=1, most=4096)
    """How many tokens of a query are read."""
    replay: bool = setting("dsi.replay", True)
    """Whether an update also trains on what the model knew before."""
    docids: DocidSettings = nested(DocidSettings)
    train: TrainSettings = nested(TrainSettings)
    writer: QueryWriterSettings | None = only_if("pseudo.generator", QueryWriterSettings)
    queries: TrainingQueries = nested(TrainingQueries)
    model: str = also("model")
    pseudo_count: int = also("pseudo.count")
    valid_queries: str = also("data.valid_queries")
    seed: int = also("seed")
    beams: int = also("search.beams")
    dtype: str = also("search.dtype")
