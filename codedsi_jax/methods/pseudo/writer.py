"""Pseudo-queries that a model wrote: a document's summary, and those of `config.pseudo.generator`."""

from collections.abc import Sequence

from ml_collections import ConfigDict

from codedsi_jax.corpus.records import Document, Generated
from codedsi_jax.corpus.shelf import Shelf
from codedsi_jax.storage import Place


def summary_of(document: Document) -> Sequence[str]:
    return (document.summary,) if document.summary else ()


def generate_queries(documents: Sequence[Document], config: ConfigDict, workdir: Place) -> Generated:
    """Each document's summary, if it has one, and distinct queries from `config.pseudo.generator`."""
    summaries: Generated
    if isinstance(documents, Shelf):
        summaries = documents.map(summary_of)
    else:
        summaries = [summary_of(document) for document in documents]
    if not config.pseudo.generator or not documents:
        return summaries
    from codedsi_jax.methods.pseudo.generators import written_queries  # It imports JAX.

    queries = []
    for summary, written in zip(summaries, written_queries(documents, config, workdir), strict=True):
        distinct = dict.fromkeys(text for text in [*summary, *written] if text)
        queries.append(list(distinct))
    return queries
