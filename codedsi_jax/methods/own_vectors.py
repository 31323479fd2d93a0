"""An index of vectors that the user made elsewhere. It has no model, so its queries are vectors too."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from ml_collections import ConfigDict

from codedsi_jax.corpus.changes import Changes
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.errors import InputError
from codedsi_jax.methods.protocol import Found
from codedsi_jax.methods.stored_encoder import VECTORS
from codedsi_jax.methods.tree.tree import unit
from codedsi_jax.storage import Place

NAME = "own vectors"  # No extension's name has a space.


class OwnVectors:
    def __init__(self, vector_NxD: np.ndarray, is_cosine: bool) -> None:
        from codedsi_jax.models.top_k import Vectors  # It imports JAX.

        self._vectors = Vectors(vector_NxD)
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


def reads(config: ConfigDict) -> list[str]:
    return ["encoder.similarity"]


def build(corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place) -> dict[str, Any]:
    assert corpus.vector_NxD is not None
    is_cosine = config.encoder.similarity == "cosine"
    _save(unit(corpus.vector_NxD) if is_cosine else corpus.vector_NxD, folder)
    return {}


def update(
    corpus: Corpus, config: ConfigDict, folder: Path, workdir: Place, changes: Changes
) -> dict[str, Any]:
    if len(changes.to_encode):
        raise InputError(f"{len(changes.to_encode)} new documents have no vectors; call index_vectors again")
    _save(_load(changes.folder)[changes.same_content_N], folder)
    return {}


def load(folder: Path, config: ConfigDict) -> OwnVectors:
    return OwnVectors(_load(folder), config.encoder.similarity == "cosine")


def _save(vector_NxD: np.ndarray, folder: Path) -> None:
    safetensors.numpy.save_file({"vectors": vector_NxD}, folder / VECTORS)


def _load(folder: Path) -> np.ndarray:
    return safetensors.numpy.load_file(folder / VECTORS)["vectors"]
