"""The stage that expands a query (GAR, Li et al. 2024): it searches with guesses at the wanted code too.

These exemplars together count as much as the query. How they join it depends on what the retriever can do.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from codedsi_jax.corpus.generated import combined, expanded
from codedsi_jax.corpus.records import Found, Generated
from codedsi_jax.methods.protocol import CodeRetriever, Retriever, VectorRetriever


def search_expanded(
    retriever: Retriever, queries: Sequence[str], exemplars: Generated, k: int, allowed_N: np.ndarray | None
) -> Found:
    if not any(exemplars):
        return retriever.search(queries, k, allowed_N)
    if isinstance(retriever, CodeRetriever):
        codes = [code for each in exemplars for code in each]
        by_query = retriever.search(queries, k, allowed_N)
        return _mixtures(by_query, retriever.search_code(codes, k, allowed_N), exemplars)
    texts = list(expanded(queries, exemplars))
    if isinstance(retriever, VectorRetriever):
        own_QxD = retriever.embedder.embed(queries, "query")
        query_QxD = combined(own_QxD, exemplars, lambda codes: retriever.embedder.embed(codes, "code"))
        return retriever.rank(texts, query_QxD, k, allowed_N)
    return retriever.search(texts, k, allowed_N)


def _mixtures(by_query: Found, by_code: Found, exemplars: Generated) -> Found:
    code_rows = zip(*by_code, strict=True)
    mixed = []
    for query_row, codes in zip(zip(*by_query, strict=True), exemplars, strict=True):
        mixed.append(mixture(query_row, list(itertools.islice(code_rows, len(codes)))))
    documents, scores = zip(*mixed, strict=True)
    return np.stack(documents), np.stack(scores)


def mixture(own: Found, others: Sequence[Found]) -> Found:
    """Of one query: half a document's probability given the query, and half its mean given the exemplars."""
    if not others:
        return own
    own_document_K, own_score_K = own
    document_C = np.concatenate([own_document_K, *(documents for documents, _ in others)])
    other_scores = [scores - np.log(2 * len(others)) for _, scores in others]
    score_C = np.concatenate([own_score_K - np.log(2), *other_scores])
    documents, place_C = np.unique(document_C, return_inverse=True)
    totals = np.full(len(documents), -np.inf, np.float32)
    np.logaddexp.at(totals, place_C, score_C.astype(np.float32))
    best_K = np.argsort(-totals, kind="stable")[: len(own_document_K)]
    return documents[best_K], totals[best_K]
