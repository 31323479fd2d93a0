"""One jitted, sharded training step, and the state that it advances."""

import math
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.sharding import Mesh
from ml_collections import ConfigDict

from codedsi_jax.models.layers import Embedding, Frozen, PartialEmbedding
from codedsi_jax.training.checkpoints import Checkpoints
from codedsi_jax.training.mesh import by_rows, replicated
from codedsi_jax.training.optimizer import make_optimizer


class Task(Protocol):
    steps: int
    vocabulary: np.ndarray  # The tokens that its batches can hold.

    def batch(self, step: int) -> Any:
        """Arrays whose first axis is split over the devices. A pure function of the step."""

    def loss(self, model: Any, batch: Any, key: jax.Array) -> jax.Array:
        """The mean loss over the whole batch, on all devices."""


def step_count(train: ConfigDict, examples: int) -> int:
    scaled = max(train.min_steps, math.ceil(train.epochs * examples / train.batch_size))
    return scaled if train.steps is None else train.steps


class TrainState(NamedTuple):
    parameters: nnx.State  # The float32 master weights.
    optimizer: optax.OptState


class Trainer:
    """Takes over the model's arrays. Of a token embedding, named `embed`, it trains the task's rows alone."""

    def __init__(self, model: nnx.Module, task: Task, config: ConfigDict, mesh: Mesh) -> None:
        model = nnx.merge(*nnx.split(model))
        for owner in _embedding_owners(model, Embedding):
            owner.embed = PartialEmbedding(owner.embed, task.vocabulary)
        self._graph = nnx.graphdef(model)
        parameters, frozen = nnx.state(model, nnx.Param), nnx.state(model, Frozen)
        self._task, self._mesh = task, mesh
        self._optimizer = make_optimizer(config.train, task.steps)
        self._key, self._clip_norm = jax.random.key(config.seed), config.train.clip_norm
        self._update = jax.jit(self._pure_step, out_shardings=replicated(mesh), donate_argnums=0)
        parameters, self._frozen = jax.device_put((parameters, frozen), replicated(mesh))
        optimizer = jax.jit(self._optimizer.init, out_shardings=replicated(mesh))(parameters)
        self.state = TrainState(parameters, optimizer)

    @property
    def model(self) -> Any:
        """Shares its arrays with the state, so the next step spoils it."""
        model = nnx.merge(self._graph, self.state.parameters, self._frozen)
        for owner in _embedding_owners(model, PartialEmbedding):
            owner.embed = owner.embed.merged()
        return model

    def step(self, step: int) -> jax.Array:
        """Starts one step. Its result is the loss, or NaN if a gradient is not finite."""
        batch = jax.device_put(self._task.batch(step), by_rows(self._mesh))
        with jax.set_mesh(self._mesh):
            self.state, loss = self._update(self.state, self._frozen, batch, self._key, step)
        return loss

    def restore(self, checkpoints: Checkpoints) -> None:
        like = _shapes(self.state)
        del self.state
        self.state = checkpoints.restore(like)

    def restore_parameters(self, checkpoints: Checkpoints) -> None:
        self.state = self.state._replace(parameters=checkpoints.restore(_shapes(self.state.parameters)))

    def _pure_step(
        self, state: TrainState, frozen: nnx.State, batch: Any, key: jax.Array, step: jax.Array
    ) -> tuple[TrainState, jax.Array]:
        def loss_of(parameters: nnx.State) -> jax.Array:
            return self._task.loss(
                nnx.merge(self._graph, parameters, frozen), batch, jax.random.fold_in(key, step)
            )

        loss, gradients = jax.value_and_grad(loss_of)(state.parameters)
        norm = optax.tree.norm(gradients)
        gradients = optax.tree.scale(self._clip_norm / jnp.maximum(norm, self._clip_norm), gradients)
        updates, optimizer = self._optimizer.update(gradients, state.optimizer, state.parameters)
        state = TrainState(optax.apply_updates(state.parameters, updates), optimizer)
        return state, jnp.where(jnp.isfinite(norm), loss, jnp.nan)


def _embedding_owners(model: nnx.Module, kind: type) -> list[Any]:
    return [
        module for _, module in nnx.iter_modules(model) if isinstance(getattr(module, "embed", None), kind)
    ]


def _shapes(state: Any) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), state)
