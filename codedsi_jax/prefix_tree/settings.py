"""The settings of a tree of prefix embeddings."""

from codedsi_jax.corpus.settings import TrainingQueries
from codedsi_jax.encoding.settings import EncoderSettings
from codedsi_jax.generation.settings import QueryWriterSettings
from codedsi_jax.lexical.settings import Bm25Formula
from codedsi_jax.settings.groups import also, group, nested, only_if, setting


@group
class FitSettings:
    penalty: float = setting("dsi.fit_penalty", 10.0, least=1e-3)
    """How strongly that map is held near the identity."""
    valid_queries: str = also("data.valid_queries")


@group
class PrefixTreeSettings:
    query_weight: float = setting("dsi.query_weight", 0.7, least=0)
    """How far a function's vector is drawn towards the vectors of its queries."""
    lexical_weight: float = setting("dsi.lexical_weight", 0.6, least=0, at_search=True)
    """How much matching words count beside the model's score. 0 turns lexical planning off."""
    index_queries: bool = setting("dsi.index_queries", True)
    """Whether a function is also found by those of its real queries that are not in its code."""
    fit_queries: bool = setting("dsi.fit_queries", False)
    """Whether a map of the query's vector is fitted to the real queries."""
    fit: FitSettings | None = only_if("dsi.fit_queries", FitSettings)
    bm25: Bm25Formula = nested(Bm25Formula)
    encoder: EncoderSettings = nested(EncoderSettings)
    writer: QueryWriterSettings | None = only_if("pseudo.generator", QueryWriterSettings)
    queries: TrainingQueries = nested(TrainingQueries)
    seed: int = also("seed")
    beams: int = also("search.beams")
    dtype: str = also("search.dtype")
