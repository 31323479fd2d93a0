"""The docids' trie as flat arrays.

Nodes are numbered level by level, so a node's children are consecutive. A path ends as soon as it names one
document: the rest of that docid leaves no choice, so it is neither stored, trained on nor decoded.
"""

import dataclasses
import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from codedsi_jax.errors import InputError

ROOT = 0
NO_DOCUMENT = -1
END = 0  # The symbol that closes every docid, so that none is a prefix of another.

DOCIDS = "docids.json"  # In an index, as is the next.
TRIE = "trie.safetensors"

_ARRAYS = ("first_child", "symbol", "document")


@dataclasses.dataclass(frozen=True)
class Trie:
    """The docids as a tree. Node 0 is the root, and a path ends as soon as it names one document.

    `symbol[n]` is the symbol that leads to node `n`. `document[n]` is the document at a leaf, and -1 at any
    other node. The arrays are NumPy's, or JAX's inside a jitted function.
    """

    first_child: Any  # Node n has the children from first_child[n] up to first_child[n + 1].
    symbol: Any
    document: Any
    fan_outs: tuple[int, ...]  # For each level from the root's, the most children that a node has.

    @classmethod
    def of(cls, first_child: np.ndarray, symbol: np.ndarray, document: np.ndarray) -> "Trie":
        child_count_M = np.diff(first_child)
        fan_outs = []
        level = slice(ROOT, ROOT + 1)
        while fan_out := int(child_count_M[level].max()):
            fan_outs.append(fan_out)
            level = slice(first_child[level.start], first_child[level.stop])
        return cls(first_child, symbol, document, tuple(fan_outs))

    @property
    def depth(self) -> int:
        """The length of the longest path."""
        return len(self.fan_outs)

    @property
    def fan_out(self) -> int:
        """The most children that any node has."""
        return max(self.fan_outs)

    def children(self, node: Any, fan_out: int | None = None) -> tuple[Any, Any]:
        """Each node's children along a new last axis, padded with the root, and which of them are real.

        That axis has `fan_out` places; by default, enough for any node.
        """
        child = self.first_child[node][..., None] + np.arange(fan_out or self.fan_out, dtype=np.int32)
        is_real = child < self.first_child[node + 1][..., None]
        arrays = child.__array_namespace__()
        return arrays.where(is_real, child, ROOT), is_real

    def paths(self) -> np.ndarray:
        """For each document, the nodes below the root down to its leaf, padded with the root."""
        parent = np.append(ROOT, np.repeat(np.arange(len(self.symbol)), np.diff(self.first_child)))
        leaves = np.flatnonzero(self.document != NO_DOCUMENT)
        upwards = [leaves[np.argsort(self.document[leaves])]]
        for _ in range(self.depth - 1):
            upwards.append(parent[upwards[-1]])
        node_NxT = np.stack(upwards[::-1], axis=1).astype(np.int32)
        roots_last_NxT = np.argsort(node_NxT == ROOT, axis=1, kind="stable")
        return np.take_along_axis(node_NxT, roots_last_NxT, axis=1)

    def save(self, path: Path) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        safetensors.numpy.save_file(arrays | {"shape": np.array([self.depth, self.fan_out])}, path)

    @classmethod
    def load(cls, path: Path) -> "Trie":
        arrays = safetensors.numpy.load_file(path)
        return cls.of(*(arrays[name] for name in _ARRAYS))


def open_nodes(path_NxT: np.ndarray, allowed_N: np.ndarray | None) -> np.ndarray | None:
    """Which nodes lead to an allowed document. The last of all is a leaf, so the paths count them."""
    if allowed_N is None:
        return None
    return np.bincount(path_NxT[allowed_N].ravel(), minlength=path_NxT.max() + 1) > 0


def closed_rows(docids: Sequence[Sequence[int]]) -> np.ndarray:
    """Docids of any lengths as an array [N, T], each closed and padded with `END`."""
    symbol_NxT = np.full((len(docids), max(map(len, docids)) + 1), END, np.int32)
    for symbol_T, docid in zip(symbol_NxT, docids, strict=True):
        symbol_T[: len(docid)] = docid
    return symbol_NxT


def trie_of_rows(symbol_NxT: np.ndarray) -> Trie:
    """Row `n` is the docid of document `n`. Rows must be distinct."""
    members = np.lexsort(symbol_NxT.T[::-1])  # The documents not yet at a leaf, in the order of their docids.
    parent_of_member = np.full(len(members), ROOT)
    # For each level's nodes. The first level is the root, which has no parent.
    parents = []
    symbols = [np.zeros(1, np.int32)]
    documents = [np.full(1, NO_DOCUMENT)]
    nodes = 1
    for column_N in symbol_NxT.T:
        if not len(members):
            break
        symbol = column_N[members]
        opens_node = np.append(True, (np.diff(parent_of_member) != 0) | (np.diff(symbol) != 0))
        is_alone = opens_node & np.append(opens_node[1:], True)
        parents.append(parent_of_member[opens_node])
        symbols.append(symbol[opens_node])
        documents.append(np.where(is_alone, members, NO_DOCUMENT)[opens_node])
        node_of_member = nodes - 1 + np.cumsum(opens_node)
        members = members[~is_alone]
        parent_of_member = node_of_member[~is_alone]
        nodes += len(parents[-1])
    if len(members):
        raise ValueError(f"documents {members[0]} and {members[1]} have the same docid")
    child_count = np.bincount(np.concatenate(parents), minlength=nodes)
    return Trie.of(
        first_child=np.append(1, 1 + np.cumsum(child_count)).astype(np.int32),
        symbol=np.concatenate(symbols).astype(np.int32),
        document=np.concatenate(documents).astype(np.int32),
    )


def build_trie(docids: Sequence[Sequence[int]]) -> Trie:
    """The trie in which document `n` has the docid `docids[n]`.

    A docid is a sequence of symbols, which are whole numbers from 1. The docids must be distinct, but one
    may be a prefix of another: each is closed with the symbol 0.
    """
    if not len(docids):
        raise InputError("a trie needs at least one docid")
    for number, docid in enumerate(docids):
        if not all(isinstance(symbol, numbers.Integral) and 0 < int(symbol) < 2**31 for symbol in docid):
            raise InputError(f"docid {number} is {docid!r:.100}; its symbols must be whole numbers from 1")
    try:
        return trie_of_rows(closed_rows(docids))
    except ValueError as error:
        raise InputError(str(error)) from None
