"""Attention: the layer, its formula, and the choice between that formula and a fused kernel.

Keys and values may have fewer heads than queries: in a Llama several query heads share each of them.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx

from codedsi_jax.models import kernels
from codedsi_jax.models.kernels import AttentionMask
from codedsi_jax.models.layers import MASKED, NO_DROPOUT, Dropout, KeysValues, Linear, product
from codedsi_jax.parallel.chips import Chip, warn_once

_LONGEST_WHOLE_ROW = 2048

# From queries [B, H, L, E], keys and values [B, key heads, S, E] and the logits' scale,
# to mixed values [B, H, L, E].
Attend = Callable[[jax.Array, jax.Array, jax.Array, float], jax.Array]

_BLOCK = 512


def unfused_attention(bias_BxHxLxS: jax.Array, drop: Dropout = NO_DROPOUT) -> Attend:
    """The formula of Vaswani et al. 2017, with the softmax in float32. The bias also carries the mask."""

    def attend(query_BxHxLxE: jax.Array, key: jax.Array, value: jax.Array, scale: float) -> jax.Array:
        batch, heads, length, width = query_BxHxLxE.shape
        key_heads = key.shape[1]
        dtype = query_BxHxLxE.dtype
        # The queries that share a head of keys stand one below the other, so that no key is repeated.
        stacked_query = (query_BxHxLxE * scale).reshape(batch, key_heads, -1, width)
        stacked_logit = product("bgme,bgse->bgms", stacked_query, key, dtype)
        logit_BxHxLxS = stacked_logit.reshape(batch, heads, length, -1) + bias_BxHxLxS
        weight_BxHxLxS = drop.attention(jax.nn.softmax(logit_BxHxLxS))
        stacked_mixed = product("bgms,bgse->bgme", weight_BxHxLxS.reshape(stacked_logit.shape), value, dtype)
        return stacked_mixed.reshape(query_BxHxLxE.shape).astype(dtype)

    return attend


def within_segments(
    chip: Chip,
    segment_BxL: jax.Array,
    segment_BxS: jax.Array,
    drop: Dropout = NO_DROPOUT,
    *,
    bias_HxLxS: jax.Array | None = None,
    is_causal: bool = False,
    reach: int | None = None,
) -> Attend:
    """Lets a token attend only within its own segment, by the fastest way that gives the same result.

    A row may pack several texts, numbered from 1; padding is 0. So a plain attention mask is one segment.
    `reach` is the distance of the furthest token that is seen. It cannot be had together with a bias.
    """
    mask = AttentionMask(segment_BxL, segment_BxS, bias_HxLxS, is_causal, reach)
    is_long = bias_HxLxS is None and segment_BxL.shape[1] == segment_BxS.shape[1] > _LONGEST_WHOLE_ROW

    def attend(query: jax.Array, key: jax.Array, value: jax.Array, scale: float) -> jax.Array:
        kernel = _kernel_for(chip, query, key, mask, drop)

        def within(own: AttentionMask, own_drop: Dropout, *arrays: jax.Array) -> jax.Array:
            query, key, value = arrays
            if kernel:
                return kernels.fused_attention(query, key, value, own, kernel=kernel, scale=scale)
            return unfused_attention(as_bias(own), own_drop)(query, key, value, scale)

        if is_long and kernel != "pallas":  # That kernel alone takes its mask as a rule, and not as a matrix.
            return _in_blocks(within, mask, drop, query, key, value)
        return within(mask, drop, query, key, value)

    return attend


def _kernel_for(
    chip: Chip, query: jax.Array, key: jax.Array, mask: AttentionMask, drop: Dropout
) -> str | None:
    kernel = chip.attention_kernel
    if not kernel or not kernels.pays(kernel, query, key):
        return None
    if drop.attention_rate:
        obstacle = "fused attention has no dropout, and config.train.attention_dropout is not 0"
    else:
        obstacle = kernels.refusal(kernel, query, mask)
    if obstacle:
        warn_once(f"attention takes the unfused path, which is slower: {obstacle}")
        return None
    return kernel


def as_bias(mask: AttentionMask) -> jax.Array:
    mask_Bx1xLxS = jnp.where(mask.is_seen(), 0.0, MASKED)
    return mask_Bx1xLxS if mask.bias_HxLxS is None else mask.bias_HxLxS + mask_Bx1xLxS


class Attention(nnx.Module):
    """Multi-head attention. Keys and values are made apart, so that they can be kept and shared."""

    def __init__(
        self, width: int, heads: int, head_width: int, dtype: str, *, scale: float, bias: bool, rngs: nnx.Rngs
    ) -> None:
        self.heads = heads
        self.scale = scale
        linear = functools.partial(Linear, dtype=dtype, bias=bias, rngs=rngs)
        self.query = linear(width, heads * head_width, axes=("width", "heads"))
        self.key = linear(width, heads * head_width, axes=("width", "heads"))
        self.value = linear(width, heads * head_width, axes=("width", "heads"))
        self.output = linear(heads * head_width, width, axes=("heads", "width"))

    def keys_values(self, x_BxSxD: jax.Array) -> KeysValues:
        return self._by_head(self.key(x_BxSxD)), self._by_head(self.value(x_BxSxD))

    def __call__(self, x_BxLxD: jax.Array, memory: KeysValues, attend: Attend) -> jax.Array:
        mixed_BxHxLxE = attend(self._by_head(self.query(x_BxLxD)), *memory, self.scale)
        return self.output(mixed_BxHxLxE.swapaxes(1, 2).reshape(*x_BxLxD.shape[:2], -1))

    def _by_head(self, x_BxLxD: jax.Array) -> jax.Array:
        return x_BxLxD.reshape(*x_BxLxD.shape[:2], self.heads, -1).swapaxes(1, 2)


def _in_blocks(
    attend: Callable[..., jax.Array],
    mask: AttentionMask,
    drop: Dropout,
    query: jax.Array,
    key: jax.Array,
    value: jax.Array,
) -> jax.Array:
    """What `attend` gives, a block of queries at a time, so that memory grows only with the row's length.

    With a window, a block reads only the keys near it.
    """
    length = query.shape[2]
    spare = -length % _BLOCK
    is_local = mask.reach is not None and 2 * mask.reach + _BLOCK < length
    margin = (mask.reach or 0) if is_local else 0
    span = _BLOCK + 2 * margin if is_local else length + spare

    whole = (0, 0)
    keys = (margin, margin + spare)
    query = jnp.pad(query, (whole, whole, (0, spare), whole))
    key = jnp.pad(key, (whole, whole, keys, whole))
    value = jnp.pad(value, (whole, whole, keys, whole))
    segment_BxL = jnp.pad(mask.segment_BxL, (whole, (0, spare)), mode="edge")
    segment_BxS = jnp.pad(mask.segment_BxS, (whole, keys), constant_values=-1)
    cut = jax.lax.dynamic_slice_in_dim

    @jax.checkpoint
    def of_block(start: jax.Array) -> jax.Array:
        first_key = start if is_local else 0
        own = dataclasses.replace(
            mask,
            segment_BxL=cut(segment_BxL, start, _BLOCK, 1),
            segment_BxS=cut(segment_BxS, first_key, span, 1),
            offset=start - first_key + margin,
        )
        arrays = cut(query, start, _BLOCK, 2), cut(key, first_key, span, 2), cut(value, first_key, span, 2)
        return attend(own, drop.in_loop(start), *arrays)

    blocks = jax.lax.map(of_block, jnp.arange(0, length, _BLOCK))
    return jnp.moveaxis(blocks, 0, 2).reshape(query.shape)[:, :, :length]
