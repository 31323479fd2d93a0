"""Gives new documents docids in a tree, and clusters again the parts that they have taken over."""

import collections
import string

import numpy as np

from codedsi_jax.methods.codedsi.docids import clustered_docids
from codedsi_jax.methods.tree.tree import unit

_BRANCHES = len(string.digits)
_SMALLEST_REPAIRED = 30
_INSERTED_SHARE = 0.5


def cluster(leaf_NxD: np.ndarray, seed: int) -> list[str]:
    """One digit a level, down to groups of at most ten."""
    return clustered_docids(leaf_NxD, _BRANCHES, _BRANCHES + 1, seed)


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
