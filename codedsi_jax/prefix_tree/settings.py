"""The settings of a tree of prefix embeddings."""

from codedsi_jax.corpus.settings import TrainingQueries
from codedsi_jax.encoding.settings import EncoderSettings
from codedsi_jax.generation.settings import QueryWriterSettings
from codedsi_jax.lexical.settings import Bm25Formula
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
from codedsi_jax.settings.schema import Values, built_in


@group
class FitSettings:
    penalty: float = setting("dsi.fit_penalty", 10.0, least=1e-3)
    """How strongly that map is held near the identity."""
    valid_queries: str = also("data.valid_queries")


@group
class SchemeSettings:
    name: str = also("docids.kind")
    values: Values = for_extensions()


def _scheme(reader: Reader) -> SchemeSettings | None:
    """Only a registered one. The built-in kinds are those of `codedsi`."""
    kind = built_in()["docids.kind"]
    is_registered = reader.given.get("docids.kind", kind.default) not in kind.choices
    return reader.group(SchemeSettings) if is_registered else None


@group
class PrefixTreeSettings:
    symbols: int = setting("docids.symbols", 2048, least=2, most=2048)
    """The most symbols that a level of the docids has. A corpus of no more documents has one level."""
    query_weight: float = setting("dsi.query_weight", 0.7, least=0)
    """How far a function's vector is drawn towards the vectors of its queries."""
    documented_share: float = setting("dsi.documented_share", 0.5, least=0, most=1)
    """The share of that weight for a function whose docstring stands in its code."""
    docstring_handicap: float = setting("dsi.docstring_handicap", 1.25, least=0, most=100)
    """What a function's score loses if it is also found by real queries that are not in its code."""
    lexical_weight: float = setting("dsi.lexical_weight", 0.6, least=0, at_search=True)
    """How much matching words count beside the model's score. 0 turns lexical planning off."""
    index_queries: bool = setting("dsi.index_queries", True)
    """Whether a function is also found by those of its real queries that are not in its code."""
    fit_queries: bool = setting("dsi.fit_queries", False)
    """Whether a map of the query's vector is fitted to the real queries."""
    fit: FitSettings | None = only_if("dsi.fit_queries", FitSettings)
    scheme: SchemeSettings | None = computed(_scheme)
    bm25: Bm25Formula = nested(Bm25Formula)
    encoder: EncoderSettings = nested(EncoderSettings)
    writer: QueryWriterSettings | None = only_if("pseudo.generator", QueryWriterSettings)
    queries: TrainingQueries = nested(TrainingQueries)
    seed: int = also("seed")
    beams: int = also("search.beams")
    dtype: str = also("search.dtype")
