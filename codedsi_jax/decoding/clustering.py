"""Docids from clusters: similar documents share a prefix."""

import numpy as np


def clustered_docids(vector_NxD: np.ndarray, branches: int, group_size: int, seed: int) -> list[str]:
    """Algorithm 1 of CodeDSI: k-means, again within each cluster of `group_size` documents or more.

    Unlike the printed algorithm, each level appends its cluster number, and a group that k-means cannot
    split is numbered whatever its size. Numbers within a group have one width.
    """
    docids = [""] * len(vector_NxD)
    pending = [("", np.arange(len(vector_NxD)))]
    while pending:
        prefix, members = pending.pop()
        clusters = split(vector_NxD[members], branches, seed) if len(members) >= group_size else []
        if len(clusters) > 1:
            for numeral, cluster in zip(_numerals(len(clusters)), clusters, strict=True):
                pending.append((prefix + numeral, members[cluster]))
        else:
            for numeral, member in zip(_numerals(len(members)), members, strict=True):
                docids[member] = prefix + numeral
    return docids


def split(vector_NxD: np.ndarray, branches: int, seed: int) -> list[np.ndarray]:
    """The members of each k-means cluster. There are fewer than `branches` if vectors repeat."""
    from sklearn.cluster import KMeans  # Slow to import, and naive docids do without it.

    distinct = len({vector.tobytes() for vector in vector_NxD})
    label_N = KMeans(min(branches, distinct), random_state=seed).fit_predict(vector_NxD)
    return [np.flatnonzero(label_N == label) for label in np.unique(label_N)]


def _numerals(count: int) -> list[str]:
    width = len(str(count - 1))
    return [str(number).zfill(width) for number in range(count)]
