"""Searches a tree of prefix embeddings."""

from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from codedsi_jax.decoding.trie import open_nodes
from codedsi_jax.methods.lexical.postings import Postings
from codedsi_jax.methods.protocol import Found
from codedsi_jax.methods.tree.model import Decoder, search
from codedsi_jax.methods.tree.planning import Planner
from codedsi_jax.methods.tree.tree import Tree
from codedsi_jax.models.embedder import Embedder
from codedsi_jax.models.tokenizing import Side
from codedsi_jax.models.top_k import joined, query_batches
from codedsi_jax.parallel.inference import OverRows, device_count

BEAMS_AT_ONCE = 2048


class TreeSearch:
    """Everything that follows the encoding of a query."""

    def __init__(self, tree: Tree, postings: Postings, config: ConfigDict) -> None:
        self._search = OverRows(search, Decoder(tree.trie, tree.vector_MxD, tree.path_NxT))
        self._documents = len(tree.docids)
        self._scaled = tree.scaled
        self._beams = config.search.beams
        self._path_NxT = tree.path_NxT
        self.planner = Planner(postings, config.dsi.lexical_weight)

    def __call__(
        self, queries: Sequence[str], query_QxD: np.ndarray, k: int, allowed_N: np.ndarray | None = None
    ) -> Found:
        width = min(max(self._beams, k), self._documents)
        scaled_QxD = self._scaled(query_QxD)
        planned_QxJ, bonus_QxJ = self.planner.plan(queries, allowed_N)
        batches = query_batches(len(queries), max(BEAMS_AT_ONCE // width, 1), device_count())
        pruned = self._search.sharing(is_open_M=open_nodes(self._path_NxT, allowed_N))
        parts = [
            pruned(scaled_QxD[rows], planned_QxJ[rows], bonus_QxJ[rows], width=width) for rows in batches
        ]
        document_QxK, score_QxK = joined(parts, len(queries))
        return document_QxK[:, :k], score_QxK[:, :k]


class TreeRetriever:
    def __init__(self, embedder: Embedder, tree_search: TreeSearch) -> None:
        self._embedder = embedder
        self._search = tree_search

    def search(self, queries: Sequence[str], k: int, allowed_N: np.ndarray | None = None) -> Found:
        return self.search_vectors(queries, self.embed(queries, "query"), k, allowed_N)

    def embed(self, texts: Sequence[str], side: Side) -> np.ndarray:
        return self._embedder.embed(texts, side)

    def count_truncated(self, queries: Sequence[str]) -> int:
        return self._embedder.tokenize(queries, "query").truncated

    def search_vectors(
        self, queries: Sequence[str], query_QxD: np.ndarray, k: int, allowed_N: np.ndarray | None = None
    ) -> Found:
        return self._search(queries, query_QxD, k, allowed_N)
