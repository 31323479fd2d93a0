"""Clustered docids with an output embedding for every prefix."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from codedsi_jax.decoding.trie import DOCIDS, END, NO_DOCUMENT, ROOT, TRIE, Trie, trie_of_rows
from codedsi_jax.encoding.pooling import unit

TREE = "tree.safetensors"


def digit_trie(docids: list[str]) -> Trie:
    """Digit `d` is the symbol `d + 1`, and every docid ends with `END`."""
    length = max(map(len, docids)) + 1
    # NumPy pads each string with zero bytes.
    byte_NxT = np.array(docids, f"S{length}").view(np.uint8).reshape(len(docids), -1)
    return trie_of_rows(np.where(byte_NxT, byte_NxT - ord("0") + 1, END))


def filled_paths(trie: Trie) -> np.ndarray:
    """Each document's nodes from the top. Its leaf, having the highest number, fills the row."""
    return np.maximum.accumulate(trie.paths(), axis=1)


def sample_of_leaves(path_NxT: np.ndarray) -> np.ndarray:
    return path_NxT[:: len(path_NxT) // 2048 + 1, -1]


def spread_of(score_UxN: np.ndarray) -> float:
    """The typical standard deviation of one probe's scores. Scores are counted in this unit."""
    spread = float(score_UxN.std(axis=1).mean())
    return spread if spread > 1e-5 else 1.0


def prefix_scores(vector_CxD: Any, query_D: Any, node_C: Any, above_J: Any, bonus_J: Any) -> Any:
    """A prefix scores its embedding's product with the query, plus the best planned bonus below it.

    There is no softmax and no sum along the path, so scores compare across the beam and across depths.
    The arrays are NumPy's or JAX's, and may have leading axes.
    """
    return (vector_CxD * query_D[..., None, :]).sum(-1) + best_bonus(node_C, above_J, bonus_J)


def best_bonus(node_C: Any, above_J: Any, bonus_J: Any) -> Any:
    """J runs over the documents that share words with the query. `above_J` has their nodes at this depth."""
    is_below_CxJ = node_C[..., None] == above_J[..., None, :]
    return bonus_J.__array_namespace__().where(is_below_CxJ, bonus_J[..., None, :], 0).max(-1)


@dataclasses.dataclass(frozen=True)
class Tree:
    """M runs over the trie's nodes, and U over the probes."""

    docids: list[str]  # Digits.
    trie: Trie
    vector_MxD: np.ndarray
    learnt_MxD: np.ndarray | None  # The part of `vector_MxD` that training added.
    probe_UxD: np.ndarray  # Some query vectors, to measure how widely scores spread.
    is_inserted_N: np.ndarray  # An update placed the document, and no clustering has since.
    query_map_DxD: np.ndarray | None = None  # A query's vector gains its product with this.

    @classmethod
    def over(
        cls,
        docids: list[str],
        leaf_NxD: np.ndarray,
        probe_UxD: np.ndarray,
        is_inserted_N: np.ndarray | None = None,
    ) -> "Tree":
        """A prefix's embedding is the direction of the mean of the leaves below it."""
        import scipy.sparse  # A search does without it.

        trie = digit_trie(docids)
        node_NxT = trie.paths()
        documents, levels = np.nonzero(node_NxT != ROOT)
        entries = np.ones(len(documents), np.float32), (node_NxT[documents, levels], documents)
        is_below_MxN = scipy.sparse.csr_array(entries, (len(trie.symbol), len(docids)))
        vector_MxD = unit(is_below_MxN @ leaf_NxD)
        is_leaf_M = trie.document != NO_DOCUMENT
        vector_MxD[is_leaf_M] = leaf_NxD[trie.document[is_leaf_M]]
        if is_inserted_N is None:
            is_inserted_N = np.zeros(len(docids), bool)
        return cls(docids, trie, vector_MxD, None, probe_UxD, is_inserted_N)

    def with_learnt(self, learnt_MxD: np.ndarray) -> "Tree":
        return dataclasses.replace(self, vector_MxD=self.vector_MxD + learnt_MxD, learnt_MxD=learnt_MxD)

    def mapped(self, query_QxD: np.ndarray) -> np.ndarray:
        if self.query_map_DxD is None:
            return query_QxD
        return query_QxD + np.einsum("qd,de->qe", query_QxD, self.query_map_DxD)

    def scaled(self, query_QxD: np.ndarray) -> np.ndarray:
        """The vectors whose products with the prefixes' embeddings are the scores."""
        return self.mapped(query_QxD) / np.float32(self.spread)

    @functools.cached_property
    def path_NxT(self) -> np.ndarray:
        return filled_paths(self.trie)

    @functools.cached_property
    def spread(self) -> float:
        sample_NxD = self.vector_MxD[sample_of_leaves(self.path_NxT)]
        return spread_of(np.einsum("ud,nd->un", self.probe_UxD, sample_NxD))

    def untrained(self) -> "Tree":
        """Without what training added to the embeddings. The map of the query's vector stays."""
        tree = Tree.over(self.docids, self.untrained_leaves(), self.probe_UxD, self.is_inserted_N)
        return dataclasses.replace(tree, query_map_DxD=self.query_map_DxD)

    def untrained_leaves(self) -> np.ndarray:
        leaves = self.path_NxT[:, -1]
        if self.learnt_MxD is None:
            return self.vector_MxD[leaves]
        return self.vector_MxD[leaves] - self.learnt_MxD[leaves]

    def save(self, folder: Path) -> None:
        (folder / DOCIDS).write_text(json.dumps(self.docids), encoding="ascii")
        self.trie.save(folder / TRIE)
        arrays = {"vectors": self.vector_MxD, "probes": self.probe_UxD, "inserted": self.is_inserted_N}
        if self.learnt_MxD is not None:
            arrays["learnt"] = self.learnt_MxD
        if self.query_map_DxD is not None:
            arrays["query_map"] = self.query_map_DxD
        safetensors.numpy.save_file(arrays, folder / TREE)

    @classmethod
    def load(cls, folder: Path) -> "Tree":
        arrays = safetensors.numpy.load_file(folder / TREE)
        return cls(
            docids=json.loads((folder / DOCIDS).read_bytes()),
            trie=Trie.load(folder / TRIE),
            vector_MxD=arrays["vectors"],
            learnt_MxD=arrays.get("learnt"),
            probe_UxD=arrays["probes"],
            is_inserted_N=arrays["inserted"],
            query_map_DxD=arrays.get("query_map"),
        )
