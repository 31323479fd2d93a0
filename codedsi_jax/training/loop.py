"""The training loop. A task supplies batches and a loss; everything else is written here, once."""

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from codedsi_jax.errors import TrainingError
from codedsi_jax.models.state import Model
from codedsi_jax.progress import progress
from codedsi_jax.training.checkpoints import Checkpoints
from codedsi_jax.training.trainer import Task, Trainer

log = logging.getLogger(__name__)

Validate = Callable[[Any, int], float]  # The score of a model after some steps. Higher is better.


def train(
    model: Model, task: Task, config: ConfigDict, mesh: Mesh, workdir: Path, validate: Validate | None = None
) -> Model:
    """Trains to `task.steps`, from the last checkpoint in `workdir` if there is one.

    Returns the last model or, with `validate`, the best of `config.train.validations` evenly spaced ones.
    """
    trainer = Trainer(model, task, config, mesh)
    count = config.train.validations if validate else 0
    validated = {math.ceil(task.steps * part / count) for part in range(1, count + 1)}
    with Checkpoints(workdir / "checkpoints") as latest, Checkpoints(workdir / "best") as best:
        done = latest.last_step or 0
        if done:
            log.info("resuming from step %d", done)
            trainer.restore(latest)
        best_score = best.score()
        with progress("training", task.steps, done) as advance:
            running: list[tuple[int, jax.Array]] = []
            for step in range(done + 1, task.steps + 1):
                running.append((step, trainer.step(step - 1)))
                saves = step % config.train.checkpoint_every == 0
                # Reading losses one step late keeps the device busy; but nothing unchecked is saved.
                while len(running) > (0 if saves or step in validated or step == task.steps else 1):
                    advance(1, f"loss {_finite(*running.pop(0)):.3f}")
                if validate and step in validated and (score := validate(trainer.model, step)) > best_score:
                    best_score = score
                    best.save(step, trainer.state.parameters, score)
                    best.wait()  # A run that resumes after this step must find it.
                if saves:
                    latest.save(step, trainer.state)
        if best.last_step is not None:
            trainer.restore_parameters(best)
    return trainer.model


def _finite(step: int, loss: jax.Array) -> float:
    if not math.isfinite(value := float(loss)):
        raise TrainingError(f"the loss or a gradient is not finite at step {step}; try a lower learning rate")
    return value
