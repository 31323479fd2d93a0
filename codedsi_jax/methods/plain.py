"""`tree`, `dense` and `hybrid` in NumPy, for a process that asks one query and ends.

They give what the jitted retrievers give, but import no JAX and read little of the index.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.decoding.trie import NO_DOCUMENT, ROOT, Trie, open_nodes
from codedsi_jax.methods.hybrid.fusion import standard_bm25, stored_weight
from codedsi_jax.methods.lexical import method as lexical
from codedsi_jax.methods.lexical.postings import Postings
from codedsi_jax.methods.lexical.retriever import top_k
from codedsi_jax.methods.protocol import Found
from codedsi_jax.methods.stored_encoder import ENCODER, VECTORS
from codedsi_jax.methods.tree import tree
from codedsi_jax.methods.tree.planning import Planner
from codedsi_jax.models.plain_embedder import PlainEmbedder, is_plain
from codedsi_jax.models.tokenizing import Side
from codedsi_jax.models.weights.on_disk import OnDisk
from codedsi_jax.settings.values import method_name

_ROWS_AT_ONCE = 2048

# From a query, its vector, `k` and the allowed documents, to at most `k` documents and their scores.
Rank = Callable[[str, np.ndarray, int, np.ndarray | None], Found]


@dataclasses.dataclass(frozen=True)
class PlainRetriever:
    embedder: PlainEmbedder
    rank: Rank

    def search(self, queries: Sequence[str], k: int, allowed_N: np.ndarray | None = None) -> Found:
        return self.search_vectors(queries, self.embed(queries, "query"), k, allowed_N)

    def embed(self, texts: Sequence[str], side: Side) -> np.ndarray:
        return self.embedder.embed(texts, side)

    def count_truncated(self, queries: Sequence[str]) -> int:
        return self.embedder.tokenize(queries, "query").truncated

    def search_vectors(
        self, queries: Sequence[str], query_QxD: np.ndarray, k: int, allowed_N: np.ndarray | None = None
    ) -> Found:
        document_QxK = np.full((len(queries), k), NO_DOCUMENT, np.int32)
        score_QxK = np.full((len(queries), k), -np.inf, np.float32)
        for row, query in enumerate(queries):
            documents, scores = self.rank(query, query_QxD[row], k, allowed_N)
            document_QxK[row, : len(documents)] = documents
            score_QxK[row, : len(documents)] = scores
        return document_QxK, score_QxK


class _Tree:
    def __init__(self, folder: Path, config: ConfigDict) -> None:
        self._arrays = OnDisk(folder / tree.ARRAYS)
        self._trie = Trie.load(folder / tree.TRIE)
        self._path_NxT = tree.filled_paths(self._trie)
        self._planner = Planner(Postings.load(folder), config.dsi.lexical_weight)
        self._beams = config.search.beams
        sample_NxD = self._arrays.rows("vectors", tree.sample_of_leaves(self._path_NxT))
        self._spread = tree.spread_of(self._arrays["probes"] @ sample_NxD.T)

    def __call__(self, query: str, query_D: np.ndarray, k: int, allowed_N: np.ndarray | None) -> Found:
        if "query_map" in self._arrays:
            query_D = query_D + query_D @ self._arrays["query_map"]
        (planned_J,), (bonus_J,) = self._planner.plan([query], allowed_N)
        bonus_M = np.zeros(len(self._trie.symbol), np.float32)  # The best below each node.
        np.maximum.at(bonus_M, self._path_NxT[planned_J], bonus_J[:, None])
        is_open_M = open_nodes(self._path_NxT, allowed_N)

        node_K = np.array([ROOT])
        score_K = np.zeros(1, np.float32)
        while not (is_leaf_K := self._trie.document[node_K] != NO_DOCUMENT).all():
            child_KxC, is_real_KxC = self._trie.children(node_K)
            child_KxC[is_leaf_K, 0] = node_K[is_leaf_K]  # A beam at a leaf stays there.
            is_real_KxC[is_leaf_K, 0] = True
            node_C = child_KxC[is_real_KxC]
            if is_open_M is not None:
                node_C = node_C[is_open_M[node_C]]
            score_C = (
                _products(self._arrays.rows("vectors", node_C), query_D / self._spread) + bonus_M[node_C]
            )
            best_K = top_k(score_C, max(self._beams, k))
            node_K = node_C[best_K]
            score_K = score_C[best_K]
        document_K = self._trie.document[node_K]
        order_K = np.lexsort((document_K, -score_K))[:k]
        return document_K[order_K], score_K[order_K]


def _dense(folder: Path, config: ConfigDict) -> Rank:
    scores = functools.partial(_dense_scores, OnDisk(folder / VECTORS))
    return lambda _, query_D, k, allowed_N: _best(scores(query_D), k, allowed_N)


def _hybrid(folder: Path, config: ConfigDict) -> Rank:
    vectors = OnDisk(folder / VECTORS)
    words = lexical.load(folder, config)
    weight = stored_weight(folder, config)

    def rank(query: str, query_D: np.ndarray, k: int, allowed_N: np.ndarray | None) -> Found:
        dense_N = _dense_scores(vectors, query_D).astype(np.float64)
        spread = dense_N.std() if dense_N.var() > 1e-10 else 1
        fused_N = (dense_N - dense_N.mean()) / spread + weight * standard_bm25(words, query, len(dense_N))
        return _best(fused_N.astype(np.float32), k, allowed_N)

    return rank


def _dense_scores(vectors: OnDisk, query_D: np.ndarray) -> np.ndarray:
    count = len(vectors["vectors"])
    blocks = np.split(np.arange(count), range(_ROWS_AT_ONCE, count, _ROWS_AT_ONCE))
    return np.concatenate([_products(vectors.rows("vectors", block), query_D) for block in blocks])


def _products(vector_NxD: np.ndarray, query_D: np.ndarray) -> np.ndarray:
    """Unlike BLAS, this sums every row in the same order, so that equal documents tie."""
    return np.einsum("nd,d->n", vector_NxD, query_D)


def _best(score_N: np.ndarray, k: int, allowed_N: np.ndarray | None) -> Found:
    documents = np.arange(len(score_N)) if allowed_N is None else np.flatnonzero(allowed_N)
    best_K = documents[top_k(score_N[documents], k)]
    return best_K, score_N[best_K]


_RANKS: dict[str, Callable[[Path, ConfigDict], Rank]] = {"tree": _Tree, "dense": _dense, "hybrid": _hybrid}


def load_plain(folder: Path, config: ConfigDict) -> PlainRetriever | None:
    """None for another method, or an encoder of another family."""
    name = method_name(config)
    if name not in _RANKS or not is_plain(folder / ENCODER):
        return None
    return PlainRetriever(PlainEmbedder(folder / ENCODER), _RANKS[name](folder, config))
