"""Moves a model's parameters to and from named arrays.

A loaded model's weights stay in their files. A trainer or `jit_method` sends each device what it needs.
To pass its state to `jax.jit` yourself, read it first: `jax.tree.map(np.asarray, state)`.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from codedsi_jax.models.layers import Stack
from codedsi_jax.parallel import chips
from codedsi_jax.parallel.inference import OverRows

Model = TypeVar("Model", bound=nnx.Module)


def parameter_name(path: tuple[Any, ...]) -> str:
    """A parameter's place in a model's state, as in `encoder.layers.0.feed.up.kernel`."""
    return jax.tree_util.keystr(path, simple=True, separator=".").removesuffix(".value")


def named_arrays(model: nnx.Module) -> dict[str, jax.Array]:
    return {parameter_name(path): leaf for path, leaf in jax.tree.leaves_with_path(nnx.state(model))}


def assemble(make: Callable[..., Model], fetch: Callable[[str, tuple[int, ...]], Any]) -> Model:
    """The model `make(rngs=...)`, never initialised: `fetch(name, shape)` gives each parameter."""
    graph, state = nnx.split(nnx.eval_shape(lambda: make(rngs=nnx.Rngs(0))))
    filled = jax.tree.map_with_path(lambda path, leaf: fetch(parameter_name(path), leaf.shape), state)
    return nnx.merge(graph, filled)


def from_arrays(make: Callable[..., Model], arrays: Mapping[str, Any]) -> Model:
    """The reverse of `named_arrays`."""
    return assemble(make, lambda name, _: arrays[name])


def for_inference(model: Model, dtype: str, devices: Sequence[Any] | None = None) -> Model:
    """A copy for `devices`, or for those attached. Its kernels are rounded once, so that no call has to."""
    graph, state = nnx.split(model)

    def cast(path: tuple[Any, ...], leaf: jax.Array) -> jax.Array:
        is_kernel = parameter_name(path).endswith("kernel")
        return leaf.astype(dtype) if is_kernel and leaf.dtype != dtype else leaf

    rounded = nnx.merge(graph, jax.tree.map_with_path(cast, state))
    rounded.set_attributes(Stack, chip=chips.chip_of(devices), raise_if_not_found=False)
    return rounded


def jit_method(
    model: Model, function: Callable[..., Any], *shared: Any, devices: Sequence[Any] | None = None
) -> OverRows:
    """Runs `function(model, *shared, *rows, **static)` on `devices` or on all, for a model that is final.

    Cheaper to call than `nnx.jit`. Models of one architecture share their compiled programs.
    """
    return OverRows(*as_pure(model, function, *shared), devices)


def as_pure(model: Model, function: Callable[..., Any], *shared: Any) -> tuple[Callable[..., Any], Any]:
    """`function` with one tree of arrays in place of `model` and `shared`, and that tree."""
    graph, state = nnx.split(model)
    leaves, structure = jax.tree.flatten(state)
    return _pure(function, graph, structure), (leaves, *shared)


@functools.lru_cache(maxsize=32)
def _pure(function: Callable[..., Any], graph: Any, structure: Any) -> Callable[..., Any]:
    @functools.wraps(function, assigned=("__name__",))
    def pure(shared: tuple[Any, ...], *rows: Any, **static: Any) -> Any:
        model = nnx.merge(graph, jax.tree.unflatten(structure, shared[0]))
        return function(model, *shared[1:], *rows, **static)

    return pure


def in_memory(model: Model) -> Model:
    """A copy whose weights are JAX arrays, to be run without `jax.jit`."""
    graph, state = nnx.split(model)
    return nnx.merge(graph, jax.tree.map(lambda weight: jnp.asarray(np.asarray(weight)), state))
