"""The jitted beam search over a tree of prefix embeddings."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from codedsi_jax.corpus.records import Found
from codedsi_jax.decoding.beam import Beams, Decoding, Scorer, beam_search
from codedsi_jax.decoding.trie import Trie, open_nodes
from codedsi_jax.encoding.top_k import joined, query_batches
from codedsi_jax.parallel.inference import OverRows, device_count
from codedsi_jax.prefix_tree.planning import Planner
from codedsi_jax.prefix_tree.tree import Tree, prefix_scores

BEAMS_AT_ONCE = 2048


class Decoder(NamedTuple):
    """Holds NumPy arrays on the host and JAX arrays on a device."""

    trie: Trie
    vector_MxD: Any
    path_NxT: Any


def search(
    decoder: Decoder,
    query_BxD: jax.Array,
    planned_BxJ: jax.Array,
    bonus_BxJ: jax.Array,
    *,
    width: int,
    is_open_M: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    scorer = prefix_scorer(decoder, query_BxD, planned_BxJ, bonus_BxJ)
    return beam_search(scorer, (), decoder.trie, len(query_BxD), width, is_open_M)


def prefix_scorer(
    decoder: Decoder, query_BxD: jax.Array, planned_BxJ: jax.Array, bonus_BxJ: jax.Array
) -> Scorer:
    path_BxJxT = decoder.path_NxT[planned_BxJ]

    def scorer(beams: Beams, child_BxKxC: jax.Array, _: jax.Array) -> tuple[jax.Array, tuple[()]]:
        above_Bx1xJ = path_BxJxT[:, None, :, beams.position]
        vector_BxKxCxD = decoder.vector_MxD[child_BxKxC]
        return prefix_scores(
            vector_BxKxCxD, query_BxD[:, None], child_BxKxC, above_Bx1xJ, bonus_BxJ[:, None]
        ), ()

    return scorer


class TreeSearch:
    """Everything that follows the encoding of a query."""

    def __init__(self, tree: Tree, planner: Planner, beams: int) -> None:
        self._decoder = Decoder(tree.trie, tree.vector_MxD, tree.path_NxT)
        self._search = OverRows(search, self._decoder)
        self._scaled = tree.scaled
        self._beams = beams
        self._path_NxT = tree.path_NxT
        self.trie = tree.trie
        self.planner = planner

    def __call__(
        self, queries: Sequence[str], query_QxD: np.ndarray, k: int, allowed_N: np.ndarray | None = None
    ) -> Found:
        width = min(max(self._beams, k), len(self._path_NxT))
        scaled_QxD = self._scaled(query_QxD)
        planned_QxJ, bonus_QxJ = self.planner.plan(queries, allowed_N)
        batches = query_batches(len(queries), max(BEAMS_AT_ONCE // width, 1), device_count())
        pruned = self._search.sharing(is_open_M=open_nodes(self._path_NxT, allowed_N))
        parts = [
            pruned(scaled_QxD[rows], planned_QxJ[rows], bonus_QxJ[rows], width=width) for rows in batches
        ]
        document_QxK, score_QxK = joined(parts, len(queries))
        return document_QxK[:, :k], score_QxK[:, :k]

    def decoding(self, query: str, query_1xD: np.ndarray) -> Decoding:
        """There is no softmax here, so a prefix's logit is its score."""
        inputs = map(jnp.asarray, (self._scaled(query_1xD), *self.planner.plan([query])))
        scorer = prefix_scorer(jax.tree.map(jnp.asarray, self._decoder), *inputs)
        return Decoding(
            scorer, (), lambda beams, child_BxKxC: scorer(beams, child_BxKxC, child_BxKxC >= 0)[0]
        )
