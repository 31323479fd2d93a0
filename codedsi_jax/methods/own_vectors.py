"""An index of vectors that the user made elsewhere. It has no model, so its queries are vectors too."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus, Found
from codedsi_jax.encoding.pooling import unit
from codedsi_jax.errors import InputError
from codedsi_jax.methods.dense import on_devices
from codedsi_jax.methods.settings import VectorSettings
from codedsi_jax.methods.stored_encoder import load_vectors, save_vectors
from codedsi_jax.storage import Place


class OwnVectors:
    def __init__(self, vector_NxD: np.ndarray, is_cosine: bool) -> None:
        self._vectors = on_devices(vector_NxD)
        self._width = vector_NxD.shape[1]
        self._is_cosine = is_cosine

    def search(self, queries: Sequence[str], k: int, allowed_N: np.ndarray | None = None) -> Found:
        raise InputError("this index has vectors from elsewhere and no model; use Index.search_vectors")

    def nearest(self, queries: Any, k: int, allowed_N: np.ndarray | None) -> Found:
        query_QxD = as_matrix(queries, "the queries' vectors")
        if query_QxD.shape[1] != self._width:
            raise InputError(
                f"the queries' vectors have {query_QxD.shape[1]} numbers, and the index's {self._width}"
            )
        return self._vectors.search(unit(query_QxD) if self._is_cosine else query_QxD, k, allowed_N=allowed_N)


def as_matrix(given: Any, name: str) -> np.ndarray:
    try:
        matrix = np.asarray(given, np.float32)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be rows of numbers, all of one length") from None
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{name} have the shape {matrix.shape}; they must be a row each")
    if (faulty := np.flatnonzero(~np.isfinite(matrix).all(axis=1))).size:
        raise InputError(f"{name}: row {faulty[0]} is not finite ({faulty.size} such rows)")
    return matrix


def build(corpus: Corpus, settings: VectorSettings, folder: Path, workdir: Place) -> dict[str, Any]:
    assert corpus.vector_NxD is not None
    is_cosine = settings.similarity == "cosine"
    save_vectors(unit(corpus.vector_NxD) if is_cosine else corpus.vector_NxD, folder)
    return {}


def update(
    corpus: Corpus, settings: VectorSettings, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    if len(changes.to_encode):
        raise InputError(f"{len(changes.to_encode)} new documents have no vectors; call index_vectors again")
    save_vectors(load_vectors(changes.folder)[changes.same_content_N], folder)
    return {}


def load(folder: Path, settings: VectorSettings) -> OwnVectors:
    return OwnVectors(load_vectors(folder), settings.similarity == "cosine")
