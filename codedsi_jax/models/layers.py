"""Layers that the architectures share.

A model's `dtype` is what its matrix products are computed in. Weights, norms and softmaxes are float32, and
so is what a stack of layers takes and returns. Inside it, an accelerator keeps activations in `dtype` and a
CPU in float32: the stack casts its input, and every layer returns the type that it was given.
"""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from codedsi_jax.models.distances import distance_buckets
from codedsi_jax.parallel.chips import CPU
from codedsi_jax.parallel.deferred import Deferred
from codedsi_jax.parallel.sharding import Axes, look_up, split_by_batch

MASKED = -1e9  # Added to a logit to rule it out. Finite, so that a row with nothing to attend to is no NaN.

_STRIDES = (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D)  # Large primes, one for each axis after the rows.

KeysValues = tuple[jax.Array, jax.Array]

# The axes of weights, by the names that `parallel/sharding.py` maps to the mesh.
TABLE: Axes = ("vocabulary", "width")
UP: Axes = ("width", "hidden")
DOWN: Axes = ("hidden", "width")


def in_float32(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """For cheap arithmetic on activations: `function` works in float32, and the result has the input's type.

    Of bfloat16 activations, the backward pass keeps only the input. Working the rest out again is quicker
    than moving it to and from an accelerator's memory.
    """

    def widened(x: jax.Array, *rest: jax.Array) -> jax.Array:
        return function(x.astype(jnp.float32), *rest).astype(x.dtype)

    def apply(x: jax.Array, *rest: jax.Array) -> jax.Array:
        return function(x, *rest) if x.dtype == jnp.float32 else jax.checkpoint(widened)(x, *rest)

    return apply


def _gelu(x: jax.Array) -> jax.Array:
    """Exact GELU. `jax.nn.gelu` goes through `erfc`, which is slower on CPUs."""
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu": jax.nn.relu,
    "gelu": in_float32(_gelu),
    "gelu_new": in_float32(jax.nn.gelu),
    "silu": in_float32(jax.nn.silu),
}


def precision(dtype: Any) -> jax.lax.Precision:
    """Accelerators round float32 operands unless they are told not to."""
    return jax.lax.Precision.HIGHEST if jnp.dtype(dtype) == jnp.float32 else jax.lax.Precision.DEFAULT


def product(spec: str, a: jax.Array, b: jax.Array, dtype: Any) -> jax.Array:
    """An einsum of `dtype` operands with a float32 result."""
    a = a.astype(dtype)
    b = b.astype(dtype)
    return jnp.einsum(spec, a, b, preferred_element_type=jnp.float32, precision=precision(dtype))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def matmul(x: jax.Array, kernel: jax.Array, dtype: Any, layout: str = "io") -> jax.Array:
    """`x @ kernel` with `dtype` operands and float32 results, in the backward pass too.

    Automatic differentiation would multiply by a float32 gradient, and so at float32's speed. The `layout`
    `oi` takes a kernel that is stored transposed, as a tied table is.
    """
    rows = _as_rows(x)
    count = len(rows)
    if count == 1 and jnp.dtype(dtype) != jnp.float32:
        rows = jnp.tile(rows, (2, 1))  # On CPUs a bfloat16 vector product is ten times slower than this.
    results = product(f"mi,{layout}->mo", rows, kernel, dtype)
    return results[:count].reshape(*x.shape[:-1], -1)


def _as_rows(x: jax.Array) -> jax.Array:
    return x.reshape(-1, x.shape[-1])


def _matmul_forward(x: jax.Array, kernel: jax.Array, dtype: Any, layout: str) -> tuple[jax.Array, Any]:
    rounded_x = x.astype(dtype)
    rounded_kernel = kernel.astype(dtype)
    result = matmul(rounded_x, rounded_kernel, dtype, layout)
    return result, (rounded_x, rounded_kernel, jnp.zeros(0, kernel.dtype))


def _matmul_backward(dtype: Any, layout: str, kept: Any, grad: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel, like_kernel = kept  # The last has the type that the kernel's gradient must have.
    grad_x = product(f"mo,{layout}->mi", _as_rows(grad), kernel, dtype)
    left, right = (x, grad) if layout == "io" else (grad, x)
    # Moving the axis before merging the others makes a real transpose, which CPUs' fast kernels need.
    left_transposed = jnp.moveaxis(left, -1, 0).reshape(len(kernel), -1)
    grad_kernel = product("am,mb->ab", left_transposed, _as_rows(right), dtype)
    return grad_x.reshape(x.shape), grad_kernel.astype(like_kernel.dtype)


matmul.defvjp(_matmul_forward, _matmul_backward)


def project(x: jax.Array, kernel: jax.Array, dtype: Any) -> jax.Array:
    """`x @ kernel`, in the type of `x`."""
    return matmul(x, kernel, dtype) if x.dtype == jnp.float32 else x @ kernel.astype(x.dtype)


class Linear(nnx.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        dtype: str,
        axes: Axes = ("width", None),
        *,
        bias: bool = False,
        rngs: nnx.Rngs,
    ) -> None:
        self.dtype = dtype
        kernel = jax.random.normal(rngs.params(), (inputs, outputs)) / math.sqrt(inputs)
        self.kernel = nnx.Param(kernel, axes=axes)
        self.bias = nnx.Param(jnp.zeros(outputs)) if bias else None

    def __call__(self, x: jax.Array) -> jax.Array:
        y = project(x, self.kernel[...], self.dtype)
        return y if self.bias is None else (y + self.bias[...]).astype(y.dtype)


class Embedding(nnx.Module):
    def __init__(self, count: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.table = nnx.Param(jax.random.normal(rngs.params(), (count, width)), axes=TABLE)

    def __call__(self, ids: jax.Array) -> jax.Array:
        return look_up(self.table[...], ids)


class RmsNorm(nnx.Module):
    """Gemma stores how far each scale is from an `offset` of 1."""

    def __init__(self, width: int, epsilon: float, offset: float = 0.0) -> None:
        self.epsilon = epsilon
        self.offset = offset
        self.scale = nnx.Param(jnp.ones(width) - offset)

    def __call__(self, x: jax.Array) -> jax.Array:
        return in_float32(self._normalise)(x, self.offset + self.scale[...])

    def _normalise(self, x: jax.Array, scale: jax.Array) -> jax.Array:
        return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + self.epsilon) * scale


class LayerNorm(nnx.Module):
    def __init__(self, width: int, epsilon: float, *, bias: bool = True) -> None:
        self.epsilon = epsilon
        self.scale = nnx.Param(jnp.ones(width))
        self.bias = nnx.Param(jnp.zeros(width)) if bias else None

    def __call__(self, x: jax.Array) -> jax.Array:
        bias = jnp.zeros(()) if self.bias is None else self.bias[...]
        return in_float32(self._normalise)(x, self.scale[...], bias)

    def _normalise(self, x: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
        x = x - x.mean(-1, keepdims=True)
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + self.epsilon) * scale + bias


class Frozen(nnx.Variable):
    """An array of a model that training leaves alone."""


class PartialEmbedding(nnx.Module):
    """Trains only the rows `ids` of an embedding. The rest have no gradient, and so cost no time."""

    def __init__(self, whole: Embedding, ids: np.ndarray) -> None:
        table_VxD: Any = whole.table.get_value()
        count, width = table_VxD.shape
        row_V = np.full(count, -1, np.int32)
        row_V[ids] = np.arange(len(ids))
        self.whole = Frozen(table_VxD, axes=TABLE)
        self.row = Frozen(row_V)
        trained_rows = Deferred((len(ids), width), table_VxD.dtype, lambda: table_VxD[ids])
        self.table = nnx.Param(trained_rows, axes=TABLE)

    def __call__(self, ids: jax.Array) -> jax.Array:
        row = self.row[...][ids]
        return jnp.where(row[..., None] >= 0, look_up(self.table[...], row), look_up(self.whole[...], ids))

    def merged(self) -> Embedding:
        count, width = self.whole.shape
        whole = nnx.eval_shape(lambda: Embedding(count, width, rngs=nnx.Rngs(0)))
        row_V = self.row[...]
        table_VxD: Any = np.where(row_V[:, None] >= 0, self.table[...][row_V], self.whole[...])
        whole.table = nnx.Param(table_VxD, axes=TABLE)
        return whole


class Stack(nnx.Module):
    """A model with a stack of layers."""

    config: Any
    chip = CPU  # What it is compiled for. Whoever compiles it says so.
    remat = False  # Keep only each layer's input for the backward pass, and compute the rest again.

    @property
    def width(self) -> int:
        return self.config.width

    @property
    def vocabulary(self) -> int:
        return self.config.vocabulary

    @property
    def max_length(self) -> int:
        return self.config.max_length

    def cast(self, x: jax.Array) -> jax.Array:
        """To the type of its activations."""
        return x.astype(self.chip.activations(self.config.dtype))

    def through(self, layer: Callable[[jax.Array], jax.Array], x_BxLxD: jax.Array) -> jax.Array:
        apply = jax.checkpoint(layer) if self.remat else layer
        return split_by_batch(apply(split_by_batch(x_BxLxD)))


class Dropout:
    """Drops a share of an array's elements, with a new mask at each call.

    For a part of a batch, `row_B` has its rows' numbers in the whole. So a row's masks are the same however
    the batch is cut or padded. Attention weights have a rate of their own, which by default is the same.
    """

    def __init__(
        self,
        rate: float = 0.0,
        key: jax.Array | None = None,
        row_B: jax.Array | None = None,
        attention_rate: float | None = None,
    ) -> None:
        self._rate = rate
        self.attention_rate = rate if attention_rate is None else attention_rate
        self._row_B = row_B
        self._seeds = None if key is None else jax.random.bits(key, (2,), jnp.uint32)
        self._calls = 0

    def __call__(self, x: jax.Array) -> jax.Array:
        return self._drop(x, self._rate)

    def attention(self, weight: jax.Array) -> jax.Array:
        return self._drop(weight, self.attention_rate)

    def in_loop(self, turn: jax.Array) -> "Dropout":
        """For the body of a loop, which is traced once: other masks at each `turn`."""
        self._calls += 1
        own = copy.copy(self)
        if self._seeds is not None:
            own._seeds = mix(self._seeds ^ turn.astype(jnp.uint32))
        return own

    def _drop(self, x: jax.Array, rate: float) -> jax.Array:
        if self._seeds is None or rate == 0:
            return x
        self._calls += 1
        # A hash of each element's position. With `jax.random`, masks cost more than the model on CPUs.
        stream = mix(self._seeds[0] + self._calls) ^ self._seeds[1]
        row_B = jnp.arange(len(x)) if self._row_B is None else self._row_B
        bits = mix(stream + row_B.astype(jnp.uint32)).reshape(-1, *[1] * (x.ndim - 1))
        for axis in range(1, x.ndim):
            bits += jax.lax.broadcasted_iota(jnp.uint32, x.shape, axis) * jnp.uint32(_STRIDES[axis - 1])
        bits = mix(bits)
        scaled = x.astype(jnp.float32) * (1 / (1 - rate))  # The factor would be biased in bfloat16.
        return jnp.where(bits >= jnp.uint32(int(rate * 2**32)), scaled.astype(x.dtype), 0)


NO_DROPOUT = Dropout()


def mix(bits: jax.Array) -> jax.Array:
    """MurmurHash3's 32-bit finaliser."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


class PositionBias(nnx.Module):
    """A learnt bias for each head and bucket of distance. Being relative, it suits packed rows as it is."""

    def __init__(self, heads: int, buckets: int, max_distance: int, *, causal: bool, rngs: nnx.Rngs) -> None:
        self.buckets = buckets
        self.max_distance = max_distance
        self.causal = causal
        self.table = nnx.Param(0.1 * jax.random.normal(rngs.params(), (buckets, heads)))

    def __call__(self, length: int) -> jax.Array:
        bucket_LxL = distance_buckets(length, self.buckets, self.max_distance, causal=self.causal)
        return self.table[...].T[:, bucket_LxL]


def positions_in_segments(segment_BxL: jax.Array) -> jax.Array:
    index_L = jnp.arange(segment_BxL.shape[1])
    start_BxL = jnp.where(segment_BxL != jnp.roll(segment_BxL, 1, axis=1), index_L, 0)
    return jnp.where(segment_BxL > 0, index_L - jax.lax.cummax(start_BxL, axis=1), 0)
