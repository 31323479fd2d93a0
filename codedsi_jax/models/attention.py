"""Attention: the layer, its formula, and the choice between that formula and a fused kernel.

Keys and values may have fewer heads than queries: in a Llama several query heads share each of them.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx

from codedsi_jax.models import kernels
from codedsi_jax.models.blocks import in_blocks
from codedsi_jax.models.layers import MASKED, NO_DROPOUT, Dropout, KeysValues, Linear, product
from codedsi_jax.parallel.chips import Chip, warn_once

_LONGEST_WHOLE_ROW = 2048

# From queries [B, H, L, E], keys and values [B, key heads, S, E] and the logits' scale,
# to mixed values [B, H, L, E].
Attend = Callable[[jax.Array, jax.Array, jax.Array, float], jax.Array]


def plain_attention(bias_BxHxLxS: jax.Array, drop: Dropout = NO_DROPOUT) -> Attend:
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
    sight = kernels.Sight(segment_BxL, segment_BxS, bias_HxLxS, is_causal, reach)
    is_long = bias_HxLxS is None and segment_BxL.shape[1] == segment_BxS.shape[1] > _LONGEST_WHOLE_ROW

    def attend(query: jax.Array, key: jax.Array, value: jax.Array, scale: float) -> jax.Array:
        kernel = _kernel_for(chip, query, key, sight, drop)

        def within(own: kernels.Sight, own_drop: Dropout, *arrays: jax.Array) -> jax.Array:
            query, key, value = arrays
            if kernel:
                return kernels.fused_attention(query, key, value, own, kernel=kernel, scale=scale)
            return plain_attention(as_bias(own), own_drop)(query, key, value, scale)

        if is_long and kernel != "pallas":  # That kernel alone takes its mask as a rule, and not as a matrix.
            return in_blocks(within, sight, drop, query, key, value)
        return within(sight, drop, query, key, value)

    return attend


def _kernel_for(
    chip: Chip, query: jax.Array, key: jax.Array, sight: kernels.Sight, drop: Dropout
) -> str | None:
    kernel = chip.attention_kernel
    if not kernel or not kernels.pays(kernel, query, key):
        return None
    if drop.attention_rate:
        obstacle = "fused attention has no dropout, and config.train.attention_dropout is not 0"
    else:
        obstacle = kernels.refusal(kernel, query, sight)
    if obstacle:
        warn_once(f"attention takes the plain path, which is slower: {obstacle}")
        return None
    return kernel


def as_bias(sight: kernels.Sight) -> jax.Array:
    mask_Bx1xLxS = jnp.where(sight.is_seen(), 0.0, MASKED)
    return mask_Bx1xLxS if sight.bias_HxLxS is None else sight.bias_HxLxS + mask_Bx1xLxS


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
