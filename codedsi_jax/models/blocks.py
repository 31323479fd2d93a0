"""Attention over a long row, a block of queries at a time, so that memory grows only with the length."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp

from codedsi_jax.models.kernels import Sight
from codedsi_jax.models.layers import Dropout

_BLOCK = 512


def in_blocks(
    attend: Callable[..., jax.Array],
    sight: Sight,
    drop: Dropout,
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
) -> jax.Array:
    """What `attend(sight, drop, query, key, value)` gives. With a window, a block reads only keys near it."""
    length = query.shape[2]
    spare = -length % _BLOCK
    is_local = sight.reach is not None and 2 * sight.reach + _BLOCK < length
    margin = (sight.reach or 0) if is_local else 0
    span = _BLOCK + 2 * margin if is_local else length + spare

    whole = (0, 0)
    keys = (margin, margin + spare)
    query = jnp.pad(query, (whole, whole, (0, spare), whole))
    key = jnp.pad(key, (whole, whole, keys, whole))
    value = jnp.pad(value, (whole, whole, keys, whole))
    segment_BxL = jnp.pad(sight.segment_BxL, (whole, (0, spare)), mode="edge")
    segment_BxS = jnp.pad(sight.segment_BxS, (whole, keys), constant_values=-1)
    cut = jax.lax.dynamic_slice_in_dim

    @jax.checkpoint
    def of_block(start: jax.Array) -> jax.Array:
        first_key = start if is_local else 0
        own = dataclasses.replace(
            sight,
            segment_BxL=cut(segment_BxL, start, _BLOCK, 1),
            segment_BxS=cut(segment_BxS, first_key, span, 1),
            offset=start - first_key + margin,
        )
        arrays = cut(query, start, _BLOCK, 2), cut(key, first_key, span, 2), cut(value, first_key, span, 2)
        return attend(own, drop.in_loop(start), *arrays)

    blocks = jax.lax.map(of_block, jnp.arange(0, length, _BLOCK))
    return jnp.moveaxis(blocks, 0, 2).reshape(query.shape)[:, :, :length]
