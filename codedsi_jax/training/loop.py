"""The training loop. A task supplies batches and a loss; everything else is written here, once."""

import functools
import logging
import math
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax.sharding import Mesh
from ml_collections import ConfigDict

from codedsi_jax.errors import TrainingError
from codedsi_jax.models.state import Model
from codedsi_jax.progress import progress
from codedsi_jax.training.checkpoints import Checkpoints
from codedsi_jax.training.mesh import by_rows, replicated
from codedsi_jax.training.optimizer import make_optimizer

log = logging.getLogger(__name__)


class Task(Protocol):
    steps: int

    def batch(self, step: int) -> Any:
        """Arrays whose first axis is split over the devices. A pure function of the step."""

    def loss(self, model: Any, batch: Any, key: jax.Array) -> jax.Array:
        """The mean loss over the whole batch, on all devices."""


class TrainState(NamedTuple):
    parameters: nnx.State  # The float32 master weights.
    optimizer: optax.OptState


class Trainer:
    """A task's jitted step, and the state that it advances. Takes over the model's arrays."""

    def __init__(self, model: nnx.Module, task: Task, config: ConfigDict, mesh: Mesh) -> None:
        self._graph, parameters = nnx.split(model)
        self._task, self._mesh = task, mesh
        self._optimizer = make_optimizer(config.train, task.steps)
        self._seed, self._clip_norm = config.seed, config.train.clip_norm
        place = functools.partial(jax.jit, out_shardings=replicated(mesh), donate_argnums=0)
        self._update = place(self._pure_step)
        parameters = jax.device_put(parameters, replicated(mesh))
        self.state = TrainState(
            parameters, jax.jit(self._optimizer.init, out_shardings=replicated(mesh))(parameters)
        )

    @property
    def model(self) -> Any:
        return nnx.merge(self._graph, self.state.parameters)

    def step(self, step: int) -> jax.Array:
        """Starts one step. Its result is the loss, or NaN if a gradient is not finite."""
        batch = jax.device_put(self._task.batch(step), by_rows(self._mesh))
        with jax.set_mesh(self._mesh):
            self.state, loss = self._update(self.state, batch, step)
        return loss

    def restore(self, checkpoints: Checkpoints) -> None:
        like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), self.state)
        del self.state
        self.state = checkpoints.restore(like)

    def _pure_step(self, state: TrainState, batch: Any, step: jax.Array) -> tuple[TrainState, jax.Array]:
        key = jax.random.fold_in(jax.random.key(self._seed), step)
        loss, gradients = jax.value_and_grad(
            lambda p: self._task.loss(nnx.merge(self._graph, p), batch, key)
        )(state.parameters)
        norm = optax.tree.norm(gradients)
        gradients = optax.tree.scale(self._clip_norm / jnp.maximum(norm, self._clip_norm), gradients)
        updates, optimizer = self._optimizer.update(gradients, state.optimizer, state.parameters)
        state = TrainState(optax.apply_updates(state.parameters, updates), optimizer)
        return state, jnp.where(jnp.isfinite(norm), loss, jnp.nan)


def train(model: Model, task: Task, config: ConfigDict, mesh: Mesh, workdir: Path) -> Model:
    """Trains to `task.steps`, from the last checkpoint in `workdir` if there is one."""
    trainer = Trainer(model, task, config, mesh)
    with Checkpoints(workdir / "checkpoints") as checkpoints:
        done = checkpoints.last_step or 0
        if done:
            log.info("resuming from step %d", done)
            trainer.restore(checkpoints)
        with progress("training", task.steps, done) as advance:
            running: list[tuple[int, jax.Array]] = []
            for step in range(done + 1, task.steps + 1):
                running.append((step, trainer.step(step - 1)))
                saves = step % config.train.checkpoint_every == 0
                # Reading losses one step late keeps the device busy; but nothing unchecked is saved.
                while len(running) > (0 if saves or step == task.steps else 1):
                    advance(1, f"loss {_finite(*running.pop(0)):.3f}")
                if saves:
                    checkpoints.save(step, trainer.state)
    return trainer.model


def _finite(step: int, loss: jax.Array) -> float:
    if not math.isfinite(value := float(loss)):
        raise TrainingError(f"the loss or a gradient is not finite at step {step}; try a lower learning rate")
    return value
