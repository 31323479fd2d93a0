"""Searches the documents' vectors, exactly."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from codedsi_jax.methods.protocol import Found
from codedsi_jax.models.embedder import Embedder
from codedsi_jax.models.tokenizing import Side
from codedsi_jax.models.top_k import Vectors


@dataclasses.dataclass(frozen=True)
class DenseRetriever:
    embedder: Embedder
    vectors: Vectors

    def search(self, queries: Sequence[str], k: int, allowed_N: np.ndarray | None = None) -> Found:
        return self.search_vectors(queries, self.embed(queries, "query"), k, allowed_N)

    def embed(self, texts: Sequence[str], side: Side) -> np.ndarray:
        return self.embedder.embed(texts, side)

    def count_truncated(self, queries: Sequence[str]) -> int:
        return self.embedder.tokenize(queries, "query").truncated

    def search_vectors(
        self, queries: Sequence[str], query_QxD: np.ndarray, k: int, allowed_N: np.ndarray | None = None
    ) -> Found:
        return self.vectors.search(query_QxD, k, allowed_N=allowed_N)
