"""Exact top-k by dot product, a block of documents at a time, on all devices."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from codedsi_jax.models.layers import product
from codedsi_jax.parallel import mesh as meshes

QUERIES = "queries"
DOCUMENTS = "documents"
QUERIES_AT_ONCE = 256

_BLOCK = 16384
_TILE = 8  # A CPU sums the rows after the last whole tile in another order, which would break ties.
_BONUSES_AT_ONCE = 2**22

Ranking = tuple[jax.Array, jax.Array]


class Vectors:
    """A corpus's vectors, on the devices."""

    def __init__(self, vector_NxD: np.ndarray, block: int = _BLOCK) -> None:
        self._count = len(vector_NxD)
        self._block = block
        self.mesh = vector_mesh(meshes.devices(), self._count, block)
        self._spare = -self._count % (_TILE * self.mesh.shape[DOCUMENTS])
        vector_NxD = np.pad(vector_NxD, ((0, self._spare), (0, 0))) if self._spare else vector_NxD
        self._vector_NxD = self._put(vector_NxD, DOCUMENTS)

    def __len__(self) -> int:
        return self._count

    def moments(self, query_QxD: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean vector, and the variance of each query's scores, with no pass over the documents."""
        mean_D, covariance_DxD = self._mean_and_covariance
        return mean_D, np.einsum("qd,qd->q", query_QxD @ covariance_DxD, query_QxD)

    @functools.cached_property
    def _mean_and_covariance(self) -> tuple[np.ndarray, np.ndarray]:
        vector_NxD = meshes.to_host(self._vector_NxD)[: self._count]
        mean_D = vector_NxD.mean(0, np.float64)
        sum_DxD = np.zeros((len(mean_D), len(mean_D)))
        for block in np.array_split(vector_NxD, self._count // _BLOCK + 1):
            centred = block - mean_D
            sum_DxD += centred.T @ centred
        return mean_D, sum_DxD / self._count

    def search(
        self,
        query_QxD: np.ndarray,
        k: int,
        bonus: Callable[[int], np.ndarray] | None = None,
        allowed_N: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`bonus(q)` is added to the scores of query `q`."""
        if allowed_N is not None:
            return self.search(query_QxD, k, lambda q: np.where(allowed_N, bonus(q) if bonus else 0, -np.inf))
        most = max(_BONUSES_AT_ONCE // self._count, 1) if bonus else QUERIES_AT_ONCE
        program = sharded_top_k(self.mesh, self._count, k, self._block)
        parts = []
        for numbers in query_batches(len(query_QxD), most, self.mesh.shape[QUERIES]):
            bonus_QxN = self._bonuses(bonus, numbers) if bonus else None
            parts.append(program(self._put(query_QxD[numbers], QUERIES), self._vector_NxD, bonus_QxN))
        return joined(parts, len(query_QxD))

    def _bonuses(self, bonus: Callable[[int], np.ndarray], queries: np.ndarray) -> jax.Array:
        bonus_QxN = np.stack([bonus(query) for query in queries])
        bonus_QxN = np.pad(bonus_QxN, ((0, 0), (0, self._spare)))
        return self._put(bonus_QxN.astype(np.float32), QUERIES, DOCUMENTS)

    def _put(self, array: np.ndarray, *axes: str) -> jax.Array:
        return meshes.put(array, NamedSharding(self.mesh, PartitionSpec(*axes)))


def vector_mesh(devices: Sequence[Any], count: int, block: int = _BLOCK) -> Mesh:
    """As many devices as can have a block each share the documents. Such groups share the queries."""
    divisors = [n for n in range(1, len(devices) + 1) if len(devices) % n == 0]
    sharing = max(n for n in divisors if n == 1 or n * block <= count)
    return Mesh(np.reshape(devices, (-1, sharing)), (QUERIES, DOCUMENTS))


@functools.lru_cache(maxsize=32)
def sharded_top_k(mesh: Mesh, count: int, k: int, block: int = _BLOCK) -> Any:
    """Each device finds the best of its documents, and only those travel."""

    def best_of_all(query_QxD: jax.Array, vector_NxD: jax.Array, bonus_QxN: jax.Array | None) -> Ranking:
        first = jax.lax.axis_index(DOCUMENTS) * len(vector_NxD)
        document_QxK, score_QxK = _top_k(query_QxD, vector_NxD, bonus_QxN, count - first, k, block)
        own_best = (first + document_QxK, score_QxK)
        document_QxC, score_QxC = jax.lax.all_gather(own_best, DOCUMENTS, axis=1, tiled=True)
        score_QxK, place_QxK = jax.lax.top_k(score_QxC, k)
        return jnp.take_along_axis(document_QxC, place_QxK, axis=1), score_QxK

    inputs = PartitionSpec(QUERIES), PartitionSpec(DOCUMENTS), PartitionSpec(QUERIES, DOCUMENTS)
    program = jax.shard_map(best_of_all, mesh=mesh, in_specs=inputs, out_specs=inputs[0], check_vma=False)
    return jax.jit(program, out_shardings=meshes.replicated(mesh))


def _top_k(
    query_QxD: jax.Array,
    vector_NxD: jax.Array,
    bonus_QxN: jax.Array | None,
    real: jax.Array,
    k: int,
    block: int,
) -> Ranking:
    """Documents and scores [Q, K] among the first `real`, best first; of equal scores, the lower document."""
    count = len(vector_NxD)
    block = min(block, count)

    def merge(number: jax.Array, best: Ranking) -> Ranking:
        # The last block ends with the documents, and so overlaps the one before.
        start = jnp.minimum(number * block, count - block)
        vector_CxD = jax.lax.dynamic_slice_in_dim(vector_NxD, start, block)
        document_C = start + jnp.arange(block)
        score_QxC = product("qd,cd->qc", query_QxD, vector_CxD, jnp.float32)
        if bonus_QxN is not None:
            score_QxC += jax.lax.dynamic_slice_in_dim(bonus_QxN, start, block, axis=1)
        is_new_C = (document_C >= number * block) & (document_C < real)
        score_QxC = jnp.where(is_new_C, score_QxC, -jnp.inf)
        best_document_QxK, best_score_QxK = best
        score_QxK, place_QxK = jax.lax.top_k(jnp.concatenate([best_score_QxK, score_QxC], axis=1), k)
        kept_QxK = jnp.take_along_axis(best_document_QxK, jnp.minimum(place_QxK, k - 1), axis=1)
        return jnp.where(place_QxK < k, kept_QxK, start + place_QxK - k), score_QxK

    shape = (len(query_QxD), k)
    none_yet = (jnp.full(shape, -1), jnp.full(shape, -jnp.inf))
    return jax.lax.fori_loop(0, math.ceil(count / block), merge, none_yet)


def query_batches(count: int, most: int, devices: int) -> np.ndarray:
    """Query numbers in batches of one size, a power of two for each device. The last is padded."""
    per_device = math.ceil(count / devices)
    enough = 1 << (per_device - 1).bit_length()
    allowed = 1 << (most.bit_length() - 1)
    size = devices * min(enough, allowed)
    return np.resize(np.arange(count), (math.ceil(count / size), size))


def joined(parts: list[Ranking], count: int) -> tuple[np.ndarray, np.ndarray]:
    documents, scores = zip(*parts, strict=True)
    return np.concatenate(documents)[:count], np.concatenate(scores)[:count]
