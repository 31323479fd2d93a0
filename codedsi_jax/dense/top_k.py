"""Exact top-k by dot product, a block of documents at a time."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from codedsi_jax.models.layers import product

_BLOCK = 16384
_QUERIES_AT_ONCE = 256


@functools.partial(jax.jit, static_argnames=("k", "block"))
def top_k(
    query_QxD: jax.Array, vector_NxD: jax.Array, bonus_QxN: jax.Array | None, k: int, block: int = _BLOCK
) -> tuple[jax.Array, jax.Array]:
    """Documents and scores [Q, k], best first; of equal scores, the lower document. `bonus_QxN` is added."""
    count, block = len(vector_NxD), min(block, len(vector_NxD))

    def merge(number: jax.Array, best: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # The last block ends with the documents, and so overlaps the one before.
        start = jnp.minimum(number * block, count - block)
        vector_BxD = jax.lax.dynamic_slice_in_dim(vector_NxD, start, block)
        score_QxB = product("qd,bd->qb", query_QxD, vector_BxD, jnp.float32)
        if bonus_QxN is not None:
            score_QxB += jax.lax.dynamic_slice_in_dim(bonus_QxN, start, block, axis=1)
        score_QxB = jnp.where(start + jnp.arange(block) < number * block, -jnp.inf, score_QxB)
        score_QxK, place_QxK = jax.lax.top_k(jnp.concatenate([best[1], score_QxB], axis=1), k)
        kept_QxK = jnp.take_along_axis(best[0], jnp.minimum(place_QxK, k - 1), axis=1)
        return jnp.where(place_QxK < k, kept_QxK, start + place_QxK - k), score_QxK

    shape = (len(query_QxD), k)
    return jax.lax.fori_loop(0, -(-count // block), merge, (jnp.full(shape, -1), jnp.full(shape, -jnp.inf)))


def search_vectors(query_QxD: np.ndarray, vector_NxD: jax.Array, k: int) -> tuple[np.ndarray, np.ndarray]:
    """`top_k` for any number of queries."""
    parts = [top_k(part, vector_NxD, None, k) for part in query_batches(query_QxD, _QUERIES_AT_ONCE)]
    return joined(parts, len(query_QxD))


def query_batches(query_QxD: np.ndarray, most: int) -> np.ndarray:
    """Batches of one size, a power of two, so that there are few to compile. The last is padded."""
    size = min(1 << (len(query_QxD) - 1).bit_length(), 1 << (most.bit_length() - 1))
    return np.resize(query_QxD, (-(-len(query_QxD) // size), size, *query_QxD.shape[1:]))


def joined(parts: list[tuple[jax.Array, jax.Array]], count: int) -> tuple[np.ndarray, np.ndarray]:
    documents, scores = zip(*parts, strict=True)
    return np.concatenate(documents)[:count], np.concatenate(scores)[:count]
