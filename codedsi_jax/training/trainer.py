"""The state of a run on its devices, and feeding the step that advances it."""

import functools
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.sharding import Mesh

from codedsi_jax.models.layers import PartialEmbedding, Stack
from codedsi_jax.parallel.chips import CPU
from codedsi_jax.parallel.mesh import batch_shards, deferred, from_own_rows, own_rows, put
from codedsi_jax.training.checkpoints import Checkpoints
from codedsi_jax.training.settings import TrainSettings
from codedsi_jax.training.step import Outcome, Step, Task, TrainState, embedding_owners, trained_and_frozen


class Trainer:
    """Takes the model over. No device ever holds more than its share of the weights or the optimiser."""

    def __init__(self, model: nnx.Module, task: Task, train: TrainSettings, mesh: Mesh) -> None:
        self._step = Step(model, task, train, mesh)
        self._task = task
        self._mesh = mesh
        self._mine = functools.partial(own_rows, mesh)
        parameters, frozen = trained_and_frozen(model)
        parameters = _put_like(parameters, self._step.state_shapes.parameters)
        self._frozen = _put_like(frozen, self._step.frozen_shapes)
        nnx.update(model, parameters, self._frozen)  # Frees any copy on the host.
        placed = jax.tree.map(lambda shape: shape.sharding, self._step.state_shapes.optimizer)
        start_optimizer = jax.jit(self._step.optimizer.init, out_shardings=placed)
        self.state = TrainState(parameters, start_optimizer(parameters))

    def gather_model(self) -> Any:
        """The model as it is now. Its weights stay on the devices, and hold until the next step."""
        model = nnx.merge(self._step.graph, *jax.tree.map(deferred, (self.state.parameters, self._frozen)))
        for owner in embedding_owners(model, PartialEmbedding):
            owner.embed = owner.embed.merged()
        model.set_attributes(Stack, chip=CPU, remat=False, raise_if_not_found=False)
        return model

    def batch(self, step: int) -> Any:
        return self._from_own_rows(self._task.batch(step, self._mine))

    def step(self, step: int, batch: Any = None, *, stops: bool = False) -> Outcome:
        """Starts one step. `stops` rides along, so that all hosts learn of it at the same step."""
        batch = self.batch(step) if batch is None else batch
        own_shards = self._mine(batch_shards(self._mesh))
        stop_B = self._from_own_rows(np.full(len(own_shards), stops))
        with jax.set_mesh(self._mesh):
            self.state, outcome = self._step.run(self.state, self._frozen, batch, stop_B, np.int32(step))
        return outcome

    def flops(self, batch: Any) -> int:
        return self._step.flops(batch)

    def restore(self, checkpoints: Checkpoints) -> None:
        del self.state
        self.state = checkpoints.restore(self._step.state_shapes)

    def restore_parameters(self, checkpoints: Checkpoints) -> None:
        self.state = self.state._replace(parameters=checkpoints.restore(self._step.state_shapes.parameters))

    def _from_own_rows(self, arrays: Any) -> Any:
        return jax.tree.map(functools.partial(from_own_rows, self._mesh), arrays)


def _put_like(arrays: nnx.State, shapes: nnx.State) -> nnx.State:
    return jax.tree.map(lambda array, shape: put(array, shape.sharding), arrays, shapes)
