"""Updates a tree: new documents descend into it, a part that they take over is clustered again."""

import collections
import dataclasses
import logging
import string
from collections.abc import Callable

import numpy as np

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.encoding.conventions import BaseEmbedder
from codedsi_jax.encoding.pooling import unit
from codedsi_jax.prefix_tree.settings import PrefixTreeSettings
from codedsi_jax.prefix_tree.start import PROBES, as_indexed, cluster, leaf_vectors, probes
from codedsi_jax.prefix_tree.tree import Tree
from codedsi_jax.pseudo.wording import generate_queries
from codedsi_jax.storage import Place

log = logging.getLogger(__name__)

_SMALLEST_REPAIRED = 30
_INSERTED_SHARE = 0.5


def updated_tree(
    corpus: Corpus,
    settings: PrefixTreeSettings,
    workdir: Place,
    changes: Changes,
    open_embedder: Callable[[], BaseEmbedder],
) -> tuple[Tree, int]:
    """The tree, and how many of the kept documents have new docids in it."""
    old = Tree.load(changes.folder)
    leaf_NxD = old.untrained_leaves()[changes.same_content_N]
    probe_UxD = old.probe_UxD
    fresh = list(as_indexed(corpus.documents, settings).take(changes.to_encode))
    if fresh:
        embedder = open_embedder()
        generated = generate_queries(fresh, settings.writer, workdir)
        leaf_NxD[changes.to_encode] = leaf_vectors(embedder, fresh, generated, settings, workdir)
        if len(probe_UxD) < PROBES // 2:
            probe_UxD = probes(embedder, corpus.documents)

    is_kept_N = changes.is_kept_N
    docids = [""] * len(is_kept_N)
    for number in np.flatnonzero(is_kept_N):
        docids[number] = old.docids[changes.same_id_N[number]]
    docids = insert(docids, leaf_NxD, settings.seed)
    is_inserted_N = ~is_kept_N | old.is_inserted_N[changes.same_id_N]
    docids, is_repaired_N = repair(docids, leaf_NxD, is_inserted_N, settings.seed)
    repaired = int(np.count_nonzero(is_repaired_N & is_kept_N))
    if repaired:
        log.info("%d kept documents have new docids: their part of the tree had drifted", repaired)

    tree = Tree.over(docids, leaf_NxD, probe_UxD, is_inserted_N & ~is_repaired_N)
    if old.learnt_MxD is not None:
        tree = tree.with_learnt(_carried_over(old, tree, changes, is_kept_N & ~is_repaired_N))
    return dataclasses.replace(tree, query_map_DxD=old.query_map_DxD), repaired


def _carried_over(old: Tree, new: Tree, changes: Changes, is_in_place_N: np.ndarray) -> np.ndarray:
    """What training added: for each kept document, and for the prefixes of those that kept their docids."""
    assert old.learnt_MxD is not None
    learnt_MxD = np.zeros_like(new.vector_MxD)
    old_leaf_N = old.path_NxT[changes.same_id_N, -1]
    new_leaf_N = new.path_NxT[:, -1]

    depth = min(old.trie.depth, new.trie.depth)
    old_NxT = old.path_NxT[changes.same_id_N, :depth]
    new_NxT = new.path_NxT[:, :depth]
    is_prefix_NxT = (old_NxT != old_leaf_N[:, None]) & (new_NxT != new_leaf_N[:, None])
    is_shared_NxT = is_prefix_NxT & is_in_place_N[:, None]
    learnt_MxD[new_NxT[is_shared_NxT]] = old.learnt_MxD[old_NxT[is_shared_NxT]]

    learnt_MxD[new_leaf_N[changes.is_kept_N]] = old.learnt_MxD[old_leaf_N[changes.is_kept_N]]
    return learnt_MxD


def insert(docids: list[str], leaf_NxD: np.ndarray, seed: int) -> list[str]:
    """Fills in the empty docids, and changes no other.

    A document descends to the nearest prefix until that holds a single document. It stands beside that one
    if a digit is free, and otherwise below it: the end symbol keeps `12` and `120` apart.
    """
    docids = list(docids)
    is_new_N = np.array([not docid for docid in docids])
    pending = [("", np.flatnonzero(~is_new_N).tolist(), np.flatnonzero(is_new_N))]
    while pending:
        prefix, old, new = pending.pop()
        if not len(new):
            continue
        children = _by_next_digit(docids, prefix, old)
        if not children:
            _number(docids, prefix, new, leaf_NxD, seed)
            continue
        centre_CxD = unit(np.stack([leaf_NxD[members].sum(0) for members in children.values()]))
        nearest = np.argmax(leaf_NxD[new] @ centre_CxD.T, axis=1)
        free = [digit for digit in string.digits if digit not in children]
        for child, (digit, members) in enumerate(children.items()):
            arrivals = new[nearest == child]
            while len(members) == 1 and free and len(arrivals):
                docids[arrivals[0]] = prefix + free.pop(0)
                arrivals = arrivals[1:]
            pending.append((prefix + digit, members, arrivals))
    return docids


def repair(
    docids: list[str], leaf_NxD: np.ndarray, is_inserted_N: np.ndarray, seed: int
) -> tuple[list[str], np.ndarray]:
    """Clusters again each largest part whose documents were mostly inserted. Also returns who was in one."""
    docids = list(docids)
    is_repaired_N = np.zeros(len(docids), bool)
    pending = [("", list(range(len(docids))))]
    while pending:
        prefix, members = pending.pop()
        if len(members) < _SMALLEST_REPAIRED or not is_inserted_N[members].any():
            continue
        if is_inserted_N[members].mean() > _INSERTED_SHARE:
            _number(docids, prefix, np.array(members), leaf_NxD, seed)
            is_repaired_N[members] = True
        else:
            children = _by_next_digit(docids, prefix, members)
            pending += [(prefix + digit, part) for digit, part in children.items()]
    return docids, is_repaired_N


def _by_next_digit(docids: list[str], prefix: str, members: list[int]) -> dict[str, list[int]]:
    children = collections.defaultdict(list)
    for member in members:
        if digit := docids[member][len(prefix) : len(prefix) + 1]:
            children[digit].append(member)
    return children


def _number(docids: list[str], prefix: str, members: np.ndarray, leaf_NxD: np.ndarray, seed: int) -> None:
    """Gives `members` new docids below `prefix`, in place, by clustering them."""
    for member, suffix in zip(members, cluster(leaf_NxD[members], seed), strict=True):
        docids[member] = prefix + suffix
