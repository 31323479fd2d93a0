"""Scores an index on queries whose answers are known."""

import logging
import statistics
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from codedsi_jax.corpus.records import Query
from codedsi_jax.errors import InputError
from codedsi_jax.index.search import Index

log = logging.getLogger(__name__)

DEPTH = 100
_QUERIES_AT_ONCE = 1024


def reciprocal_rank(ranking: Iterable[str], relevant: Collection[str]) -> float:
    """One over the rank of the first relevant document, or 0 if there is none."""
    return next((1 / rank for rank, document in enumerate(ranking, 1) if document in relevant), 0.0)


def summarise(reciprocal_ranks: Sequence[float]) -> dict[str, float]:
    hits = {f"hits@{k}": statistics.fmean(value >= 1 / k for value in reciprocal_ranks) for k in (1, 10)}
    return {"mrr": statistics.fmean(reciprocal_ranks), **hits}


def evaluate(index: Index, queries: Iterable[Query], *, k: int = DEPTH) -> dict[str, Any]:
    """MRR within the first `k` results, Hits@1 and Hits@10, as fractions, with the conditions they hold for.

    The pool is the whole index. `seen_queries` counts the queries that the index was trained on.
    """
    if k < 10:
        raise InputError(f"k must be at least 10 to measure Hits@10, not {k}")
    given = list(queries)
    judged = _judged(given, {document.id for document in index})
    values = []
    for start in range(0, len(judged), _QUERIES_AT_ONCE):
        part = judged[start : start + _QUERIES_AT_ONCE]
        for query, hits in zip(part, index.search_many([query.text for query in part], k), strict=True):
            values.append(reciprocal_rank((hit.document.id for hit in hits), query.relevant))
    return summarise(values) | {
        "queries": len(judged),
        "seen_queries": sum(index.has_seen(query.text) for query in judged),
        "unjudged_queries": len(given) - len(judged),
        "documents": len(index),
        "depth": k,
        "method": index.method,
    }


def _judged(queries: list[Query], ids: set[str]) -> list[Query]:
    """Like `trec_eval`, leaves out queries with no judgement: BEIR keeps all its splits in one file."""
    judged = [query for query in queries if query.relevant]
    if not judged:
        raise InputError("no query has a relevant document: give each a `relevant` list, or pass qrels")
    if unknown := [(query.id, name) for query in judged for name in query.relevant if name not in ids]:
        query_id, name = unknown[0]
        raise InputError(
            f"{len(unknown)} relevant documents are not in the index; "
            f"the first is {name!r}, for query {query_id!r}"
        )
    if unjudged := [query.id for query in queries if not query.relevant]:
        log.warning(
            "%d queries have no relevant document and are left out (first: %s)", len(unjudged), unjudged[0]
        )
    return judged
