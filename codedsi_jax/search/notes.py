"""What a person should be told beside the hits, or in their place."""

from codedsi_jax.methods.lexical.words import stems
from codedsi_jax.methods.protocol import Retriever, VectorRetriever
from codedsi_jax.search.filters import Filters, Wanted
from codedsi_jax.search.records import Hit

ONLY_WORDS = "the first build has not finished, so these hits go by the query's words alone"
TRUNCATED = "the query is longer than the model reads, so the model saw only its start"

_NEAR = 0.25  # A cosine. The default model gives most unrelated texts less.


def note_on(
    query: str, hits: list[Hit], wanted: Wanted, filters: Filters, retriever: Retriever
) -> str | None:
    unmatched = [path for path in wanted.paths if not filters.files_within([path]).any()]
    if unmatched:
        return f"no file matches the path {unmatched[0]!r}"
    if not hits:
        if not any(wanted):
            return "no document shares a word with the query"
        if not filters.allowed(wanted).any():
            return "no document passes the filters"
        return "no document passes the filters and shares a word with the query"
    if isinstance(retriever, VectorRetriever) and _is_far(query, hits, retriever):
        return "no word of the query matches and nothing is near it, so these hits are guesses"
    return None


def _is_far(query: str, hits: list[Hit], retriever: VectorRetriever) -> bool:
    words = set(stems(query))
    for hit in hits:
        document = hit.document
        if words.intersection(stems(f"{document.code} {document.name} {document.path} {document.docstring}")):
            return False
    (query_D,) = retriever.embed([query], "query")
    (code_D,) = retriever.embed([hits[0].document.code], "code")
    return bool(query_D @ code_D < _NEAR * ((query_D @ query_D) * (code_D @ code_D)) ** 0.5)
