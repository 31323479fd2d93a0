"""One training step as a pure function, jitted over the mesh. It needs shapes alone, and no devices."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.sharding import Mesh

from codedsi_jax.models.layers import Dropout, Embedding, PartialEmbedding, Stack
from codedsi_jax.parallel import chips
from codedsi_jax.parallel.mesh import Mine, replicated
from codedsi_jax.parallel.sharding import placed_shapes
from codedsi_jax.training.flops import product_flops
from codedsi_jax.training.optimizer import make_optimizer, rounded_kernels
from codedsi_jax.training.settings import TrainSettings


class Task(Protocol):
    steps: int
    vocabulary: np.ndarray  # The tokens that its batches can hold.
    accumulates: bool  # Its loss joins the rows of a batch, so it applies `train.accumulation` itself.

    def batch(self, step: int, mine: Mine = np.arange) -> Any:
        """This host's rows of arrays that are split over the devices. A pure function of the step."""

    def tokens(self, step: int) -> int:
        """How many the whole batch holds, without padding."""

    def loss(self, model: Any, batch: Any, key: jax.Array) -> jax.Array:
        """The mean loss over the whole batch, on all devices."""


def dropout_of(train: TrainSettings) -> Callable[..., Dropout]:
    """Makes one with those rates, from a key and perhaps the rows' numbers."""
    return functools.partial(Dropout, train.dropout, attention_rate=train.attention_dropout)


def in_parts(batch: Any, parts: int) -> Any:
    """Gives each array a first axis of `parts`. Each takes every n-th row, so has some on each device."""
    return jax.tree.map(lambda x: x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1), batch)


class TrainState(NamedTuple):
    parameters: nnx.State  # The float32 master weights.
    optimizer: optax.OptState


class Outcome(NamedTuple):
    loss: Any  # NaN if a gradient is not finite.
    stops: jax.Array  # Some host was asked to stop.


class Step:
    """Changes `model` for training: of a token embedding, named `embed`, only the task's rows are trained."""

    def __init__(self, model: nnx.Module, task: Task, train: TrainSettings, mesh: Mesh) -> None:
        for owner in embedding_owners(model, Embedding):
            if isinstance(owner.embed.table, nnx.Param):  # Adapters leave it frozen.
                owner.embed = PartialEmbedding(owner.embed, task.vocabulary)
        chip = chips.chip_of(mesh.devices.flat)
        model.set_attributes(Stack, chip=chip, remat=train.remat, raise_if_not_found=False)
        self._is_rounded = chip.activations(train.dtype) == "bfloat16"
        self.graph: Any = nnx.graphdef(model)
        parameters, frozen = trained_and_frozen(model)
        self._task = task
        self._seed = train.seed
        self._clip_norm = train.clip_norm
        self._parts = 1 if task.accumulates else train.accumulation
        self.optimizer = make_optimizer(train, task.steps)
        state = TrainState(parameters, jax.eval_shape(self.optimizer.init, parameters))
        self.state_shapes = placed_shapes(state, mesh)
        self.frozen_shapes = placed_shapes(frozen, mesh)
        placed = jax.tree.map(lambda shape: shape.sharding, self.state_shapes)
        self.run = jax.jit(
            self._pure,
            out_shardings=(placed, replicated(mesh)),
            donate_argnums=0,
            compiler_options=chip.compiler_options,
        )

    def flops(self, batch: Any) -> int:
        """Of the matrix products: the forward pass's, and twice that for the backward. Remat adds none."""
        inputs = (self.state_shapes.parameters, self.frozen_shapes, batch)
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), inputs)
        return 3 * product_flops(jax.make_jaxpr(self._loss)(*shapes, jax.random.key(0)).jaxpr)

    def _loss(self, parameters: nnx.State, frozen: nnx.State, batch: Any, key: jax.Array) -> jax.Array:
        if self._is_rounded:
            parameters = rounded_kernels(parameters)
        return self._task.loss(nnx.merge(self.graph, parameters, frozen), batch, key)

    def _gradients(self, parameters: nnx.State, frozen: nnx.State, batch: Any, key: jax.Array) -> Any:
        differentiate = jax.value_and_grad(self._loss)
        if self._parts == 1:
            return differentiate(parameters, frozen, batch, key)

        def add(total: Any, part: tuple[Any, jax.Array]) -> tuple[Any, None]:
            return optax.tree.add(total, differentiate(parameters, frozen, *part)), None

        batches = in_parts(batch, self._parts)
        keys = jax.random.split(key, self._parts)
        zeros = (jnp.zeros(()), optax.tree.zeros_like(parameters))
        total, _ = jax.lax.scan(add, zeros, (batches, keys))
        return optax.tree.scale(1 / self._parts, total)

    def _pure(
        self, state: TrainState, frozen: nnx.State, batch: Any, stop_B: jax.Array, step: jax.Array
    ) -> tuple[TrainState, Outcome]:
        key = jax.random.fold_in(jax.random.key(self._seed), step)
        loss, gradients = self._gradients(state.parameters, frozen, batch, key)
        norm = optax.tree.norm(gradients)
        gradients = optax.tree.scale(self._clip_norm / jnp.maximum(norm, self._clip_norm), gradients)
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, state.parameters)
        state = TrainState(optax.apply_updates(state.parameters, updates), optimizer)
        return state, Outcome(jnp.where(jnp.isfinite(norm), loss, jnp.nan), stop_B.any())


def trained_and_frozen(model: nnx.Module) -> tuple[nnx.State, nnx.State]:
    return nnx.state(model, nnx.Param), nnx.state(model, nnx.Not(nnx.Param))


def embedding_owners(model: nnx.Module, kind: type) -> list[Any]:
    modules = (module for _, module in nnx.iter_modules(model))
    return [module for module in modules if isinstance(getattr(module, "embed", None), kind)]
