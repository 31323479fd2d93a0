"""Soft-InfoNCE's estimators of how alike a batch's examples are. Being frozen, they run on the host."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse

from codedsi_jax.contrastive.losses import smallest_batch
from codedsi_jax.contrastive.settings import SoftSettings
from codedsi_jax.encoding.embedder import Embedder
from codedsi_jax.encoding.token_cache import Texts, Tokenize, tokenized
from codedsi_jax.errors import InputError
from codedsi_jax.storage import Place

# From the numbers of a batch's B pairs, and R of its rows, to their similarities [R, B].
Estimator = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Alpha, beta and temperature, from Table 7 of Li et al. 2023.
PUBLISHED = {"bm25": (1.5, 0.5, 1.0), "simcse": (1.3, 0.7, 0.1), "trained": (1.3, 0.7, 5.0)}

# BM25's constants.
_K1 = 1.2
_B = 0.75


def weight_settings(soft: SoftSettings, batch_size: int) -> tuple[float, float, float]:
    """Alpha, beta and temperature: the config's, or else the published ones of its estimator."""
    given = zip((soft.alpha, soft.beta, soft.temperature), PUBLISHED[soft.estimator], strict=True)
    alpha, beta, temperature = (published if value is None else value for value, published in given)
    least = smallest_batch(alpha, beta)
    if batch_size < least:
        raise InputError(
            f"config.train.batch_size is {batch_size}; Soft-InfoNCE's weights with alpha {alpha} and "
            f"beta {beta} need at least {least}"
        )
    return alpha, beta, temperature


def bm25_similarity(
    queries: Sequence[Sequence[int] | np.ndarray], mean_length: float, rows: np.ndarray | slice = np.s_[:]
) -> np.ndarray:
    """BM25 of query `i` against query `j`, with the batch as the corpus. Its IDF can be negative."""
    length_B = np.array([len(query) for query in queries])
    terms, term_of_token = np.unique(np.concatenate(queries), return_inverse=True)
    count_BxV = np.zeros((len(queries), len(terms)), np.float32)
    query_of_token = np.repeat(np.arange(len(queries)), length_B)
    np.add.at(count_BxV, (query_of_token, term_of_token), 1)
    holders_V = np.count_nonzero(count_BxV, axis=0)
    idf_V = np.log((len(queries) - holders_V + 0.5) / (holders_V + 0.5))
    damping_Bx1 = _K1 * (1 - _B + _B * length_B[:, None] / mean_length)
    match_BxV = idf_V * count_BxV * (_K1 + 1) / (count_BxV + damping_Bx1)
    return np.asarray(scipy.sparse.csr_array(count_BxV[rows]) @ match_BxV.T, np.float32)


def bm25_estimator(embedder: Embedder, queries: Sequence[str], tokenize: Tokenize = tokenized) -> Estimator:
    """Its terms are the encoder's own tokens, without the special ones."""
    to_terms = functools.partial(embedder.tokenizer.encode, length=embedder.length("query"), bare=True)
    texts = Texts("terms", len(queries), lambda n: [queries[n]], to_terms, embedder.tokenizing("query"))
    tokens = tokenize(texts).tokens
    mean_length = max(float(tokens.lengths.mean()), 1)
    return lambda numbers, rows: bm25_similarity([tokens[number] for number in numbers], mean_length, rows)


def simcse_estimator(frozen: Embedder, queries: Sequence[str], workdir: Place | None = None) -> Estimator:
    """The cosine of query `i` and query `j`."""
    query_NxD = _scaled(frozen, unit=True).embed_documents(queries, workdir, side="query")
    return dot_estimator(query_NxD, query_NxD)


def trained_estimator(
    frozen: Embedder, queries: Sequence[str], code: Sequence[str], workdir: Place | None = None
) -> Estimator:
    """The raw dot product of query `i` and code `j`."""
    raw = _scaled(frozen, unit=False)
    query_NxD = raw.embed_documents(queries, workdir / "queries" if workdir else None, side="query")
    code_NxD = raw.embed_documents(code, workdir / "code" if workdir else None)
    return dot_estimator(query_NxD, code_NxD)


def dot_estimator(row_NxD: np.ndarray, column_NxD: np.ndarray) -> Estimator:
    # Not `@`: after a call, BLAS's threads spin on the cores that the step needs.
    return lambda numbers, rows: np.einsum("id,jd->ij", row_NxD[numbers[rows]], column_NxD[numbers])


def _scaled(embedder: Embedder, *, unit: bool) -> Embedder:
    conventions = dataclasses.replace(embedder.conventions, normalize=unit)
    return dataclasses.replace(embedder, conventions=conventions)
