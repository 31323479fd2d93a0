"""Adds dense and BM25 scores, each standardised over the whole corpus."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from codedsi_jax.methods.hybrid.fusion import standard_bm25
from codedsi_jax.methods.lexical.retriever import LexicalRetriever
from codedsi_jax.methods.protocol import Found
from codedsi_jax.models.tokenizing import Side

if TYPE_CHECKING:
    from codedsi_jax.methods.dense.retriever import DenseRetriever

_ROWS_AT_ONCE = 16384


@dataclasses.dataclass(frozen=True)
class HybridRetriever:
    dense: "DenseRetriever"
    words: LexicalRetriever
    weight: float  # Of BM25; the dense score has 1.

    def search(self, queries: Sequence[str], k: int, allowed_N: np.ndarray | None = None) -> Found:
        return self.search_vectors(queries, self.embed(queries, "query"), k, allowed_N)

    def embed(self, texts: Sequence[str], side: Side) -> np.ndarray:
        return self.dense.embed(texts, side)

    def count_truncated(self, queries: Sequence[str]) -> int:
        return self.dense.count_truncated(queries)

    def search_vectors(
        self, queries: Sequence[str], query_QxD: np.ndarray, k: int, allowed_N: np.ndarray | None = None
    ) -> Found:
        return self.fuse(queries, query_QxD, k, self.weight, allowed_N)

    def fuse(
        self,
        queries: Sequence[str],
        query_QxD: np.ndarray,
        k: int,
        weight: float,
        allowed_N: np.ndarray | None = None,
    ) -> Found:
        """Exact, a few queries at a time."""
        mean_D, covariance_DxD = self._moments
        variance_Q = np.einsum("qd,qd->q", query_QxD @ covariance_DxD, query_QxD)
        # Documents that are all alike have no spread to divide by.
        spread_Q = np.sqrt(np.where(variance_Q > 1e-10, variance_Q, 1))
        scaled_QxD = (query_QxD / spread_Q[:, None]).astype(np.float32)

        def bonus(number: int) -> np.ndarray:
            dense_mean = scaled_QxD[number] @ mean_D
            return weight * standard_bm25(self.words, queries[number], len(self.dense.vectors)) - dense_mean

        return self.dense.vectors.search(scaled_QxD, k, bonus, allowed_N)

    @functools.cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        """These give the mean and variance of any query's dense scores, with no pass over the documents."""
        vector_NxD = self.dense.vectors.to_host()
        mean_D = vector_NxD.mean(0, np.float64)
        sum_DxD = np.zeros((len(mean_D), len(mean_D)))
        for block in np.array_split(vector_NxD, len(vector_NxD) // _ROWS_AT_ONCE + 1):
            centred = block - mean_D
            sum_DxD += centred.T @ centred
        return mean_D, sum_DxD / len(vector_NxD)
