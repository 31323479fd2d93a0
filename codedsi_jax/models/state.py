"""Moves a model's parameters to and from named arrays."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax import nnx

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


def for_inference(model: Model, dtype: str) -> Model:
    """Rounds the kernels once, so that no call has to."""
    graph, state = nnx.split(model)

    def cast(path: tuple[Any, ...], leaf: jax.Array) -> jax.Array:
        return leaf.astype(dtype) if parameter_name(path).endswith("kernel") else leaf

    return nnx.merge(graph, jax.tree.map_with_path(cast, state))


def jit_method(model: Model, function: Callable[..., Any], *static: str) -> Callable[..., Any]:
    """Jits `function(model, ...)` for a model that no longer changes. Cheaper to call than `nnx.jit`.

    Models of one architecture share their compiled programs. `static` names arguments that are no arrays.
    """
    graph, state = nnx.split(model)
    leaves, structure = jax.tree.flatten(state)
    return functools.partial(_jitted(function, graph, structure, static), leaves)


@functools.lru_cache(maxsize=32)
def _jitted(
    function: Callable[..., Any], graph: Any, structure: Any, static: tuple[str, ...]
) -> Callable[..., Any]:
    @functools.wraps(function, assigned=("__name__",))
    def pure(leaves: list[jax.Array], *args: Any, **kwargs: Any) -> Any:
        return function(nnx.merge(graph, jax.tree.unflatten(structure, leaves)), *args, **kwargs)

    return jax.jit(pure, static_argnames=static)


def save_parameters(model: nnx.Module, path: Path) -> None:
    arrays = {name: np.ascontiguousarray(value) for name, value in named_arrays(model).items()}
    safetensors.numpy.save_file(arrays, path)


def load_parameters(make: Callable[..., Model], path: Path) -> Model:
    with safetensors.safe_open(path, "numpy") as file:
        return assemble(make, lambda name, _: jax.device_put(file.get_tensor(name)))
