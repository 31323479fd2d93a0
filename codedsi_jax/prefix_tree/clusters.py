"""Spherical k-means whose clusters have a capacity, so that a level of the tree needs little padding."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from codedsi_jax.encoding.pooling import unit

SLACK = 2  # A cluster holds at most so many times the mean.

_ITERATIONS = 8
_SAMPLED = 32  # Vectors for each centre, to which the centres are fitted.
_ROUNDS = 24  # Of seeking a cluster with room. Whoever is left after them takes any.
_BLOCK = 8192

# From vectors [N, D], centres [K, D] and which of them are open: each vector's best centre, and its score.
Nearest = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def nearest(vector_NxD: Any, centre_KxD: Any, is_open_K: Any) -> tuple[Any, Any]:
    """The arrays are all NumPy's, or all JAX's."""
    score_NxK = centre_KxD.__array_namespace__().where(is_open_K, vector_NxD @ centre_KxD.T, -np.inf)
    return score_NxK.argmax(axis=1), score_NxK.max(axis=1)


def nearest_on_devices(
    vector_NxD: np.ndarray, centre_KxD: np.ndarray, is_open_K: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """On those of all hosts, which must all call it."""
    from codedsi_jax.parallel.inference import OverRows, round_length  # An update does without JAX.

    count = len(vector_NxD)
    padded_NxD = np.pad(vector_NxD, ((0, round_length(count, least=512) - count), (0, 0)))
    label_N, score_N = OverRows(_nearest_of_rows, (centre_KxD, is_open_K))(padded_NxD)
    return np.asarray(label_N)[:count], np.asarray(score_N)[:count]


def _nearest_of_rows(centres: tuple[Any, Any], vector_NxD: Any) -> tuple[Any, Any]:
    return nearest(vector_NxD, *centres)


def balanced_clusters(
    vector_NxD: np.ndarray, members: np.ndarray, count: int, seed: int, find: Nearest = nearest
) -> list[np.ndarray]:
    """Splits `members`, which ascend, into 2 to `count` clusters. They are in order of first member."""
    centre_KxD = _centres(vector_NxD, members, count, seed, find)
    capacity = min(math.ceil(SLACK * len(members) / count), len(members) - 1)
    labels = _assigned(vector_NxD, members, centre_KxD, capacity, find)
    order = np.argsort(labels, kind="stable")
    clusters = np.split(members[order], np.flatnonzero(np.diff(labels[order])) + 1)
    return sorted(clusters, key=lambda cluster: cluster[0])


def _centres(vector_NxD: np.ndarray, members: np.ndarray, count: int, seed: int, find: Nearest) -> np.ndarray:
    import scipy.sparse  # A search does without it.

    sample_NxD = vector_NxD[np.random.default_rng(seed).permutation(members)[: _SAMPLED * count]]
    sampled = np.arange(len(sample_NxD))
    centre_KxD = unit(sample_NxD[:count])
    for _ in range(_ITERATIONS):
        label_N, _ = _in_blocks(find, sample_NxD, sampled, centre_KxD, np.ones(count, bool))
        entries = np.ones(len(sampled), np.float32), (label_N, sampled)
        sum_KxD = scipy.sparse.csr_array(entries, (count, len(sampled))) @ sample_NxD
        used = np.unique(label_N)
        centre_KxD[used] = unit(sum_KxD[used])
    return centre_KxD


def _assigned(
    vector_NxD: np.ndarray, members: np.ndarray, centre_KxD: np.ndarray, capacity: int, find: Nearest
) -> np.ndarray:
    """Each member asks the nearest centre that has room, and that takes those who are nearest to it."""
    labels = np.zeros(len(members), int)
    room_K = np.full(len(centre_KxD), capacity)
    waiting = np.arange(len(members))
    for _ in range(_ROUNDS):
        asked, scores = _in_blocks(find, vector_NxD, members[waiting], centre_KxD, room_K > 0)
        order = np.lexsort((-scores, asked))
        waiting = waiting[order]
        asked = asked[order]
        place_in_queue = np.arange(len(asked)) - np.searchsorted(asked, asked)
        is_taken = place_in_queue < room_K[asked]
        labels[waiting[is_taken]] = asked[is_taken]
        room_K -= np.bincount(asked[is_taken], minlength=len(room_K))
        waiting = waiting[~is_taken]
        if not len(waiting):
            break
    labels[waiting] = np.repeat(np.arange(len(room_K)), room_K)[: len(waiting)]
    return labels


def _in_blocks(
    find: Nearest, vector_NxD: np.ndarray, members: np.ndarray, centre_KxD: np.ndarray, is_open_K: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    blocks = np.split(members, range(_BLOCK, len(members), _BLOCK))
    labels, scores = zip(*(find(vector_NxD[block], centre_KxD, is_open_K) for block in blocks), strict=True)
    return np.concatenate(labels), np.concatenate(scores)
