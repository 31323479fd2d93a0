"""The training loop. A task supplies batches and a loss; everything else is written here, once."""

import contextlib
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from jax.sharding import Mesh

from codedsi_jax.errors import InputError, PreemptedError, TrainingError
from codedsi_jax.models.state import Model
from codedsi_jax.parallel import hosts
from codedsi_jax.progress import Advance, progress
from codedsi_jax.storage import Place
from codedsi_jax.training.checkpoints import Checkpoints
from codedsi_jax.training.flops import peak_flops
from codedsi_jax.training.logs import Logs, Meter
from codedsi_jax.training.settings import TrainSettings
from codedsi_jax.training.step import Outcome, Task
from codedsi_jax.training.trainer import Trainer
from codedsi_jax.training.workdir import BEST, CHECKPOINTS, is_snapshot

log = logging.getLogger(__name__)

Validate = Callable[[Any, int], float]  # The MRR of a model after some steps.

_TRACED = range(3, 8)  # Steps from the start of this process, after those that compile.


def train(
    model: Model,
    task: Task,
    settings: TrainSettings,
    mesh: Mesh,
    workdir: Place,
    validate: Validate | None = None,
) -> Model:
    """Trains to `task.steps`, from the last checkpoint in `workdir` if there is one.

    Returns the last model or, with `validate`, the best of `settings.validations` evenly spaced ones.
    """
    trainer = Trainer(model, task, settings, mesh)
    count = settings.validations if validate else 0
    validated = {math.ceil(task.steps * part / count) for part in range(1, count + 1)}
    with (
        Checkpoints(workdir / CHECKPOINTS, settings.keep_checkpoints or 1) as latest,
        Checkpoints(workdir / BEST) as best,
    ):
        if hosts.once(lambda: is_snapshot(workdir)):
            return _snapshot(trainer, latest, best)
        done = latest.last_step or 0
        check_length(workdir, done, task.steps)
        if done:
            log.info("resuming from step %d", done)
            trainer.restore(latest)
        best_score = best.score()
        meter = Meter(_seconds_at_peak(trainer, mesh))
        with (
            Logs(workdir, done) as logs,
            progress("training", task.steps, done) as advance,
            _sigterm() as asked,
        ):
            running = _Running(task, meter, logs, settings.log_every, advance)
            for step in range(done + 1, task.steps + 1):
                if settings.profile and step - done == _TRACED.start:
                    logs.start_trace()
                running.start(trainer, step, stops=asked.is_set())
                # Reading outcomes one step late keeps the device busy; but nothing unchecked is saved.
                stops = running.finish(leave=1)
                if not stops and step == task.steps:
                    stops = any(hosts.gather(asked.is_set()))
                is_kept_end = step == task.steps and settings.keep_checkpoints is not None
                saves = is_kept_end or step % settings.checkpoint_every == 0
                if stops or saves or step in validated or step == task.steps:
                    stops |= running.finish()
                if step - done == _TRACED.stop:
                    logs.stop_trace()
                if validate and step in validated:
                    score = validate(trainer.gather_model(), step)
                    logs.write(step, {"validation_mrr": score})
                    if score > best_score:
                        best_score = score
                        best.save(step, trainer.state.parameters, score)
                        best.wait()  # A run that resumes after this step must find it.
                if saves or stops:
                    latest.save(step, trainer.state)
                latest.check()
                if stops:
                    latest.wait()
                    hosts.gather()  # The first to exit ends the others.
                    raise PreemptedError(
                        f"stopped by SIGTERM; step {step} is saved, and the same command resumes"
                    )
        if best.last_step is not None:
            trainer.restore_parameters(best)
    return trainer.gather_model()


def best_of(workdir: Place) -> dict[str, Any]:
    """For a report: the step that `train` chose, and its MRR. Empty if no step was validated."""
    with Checkpoints(workdir / BEST) as best:
        if best.last_step is None:
            return {}
        return {"best_step": best.last_step, "validation_mrr": best.score()}


def check_length(workdir: Place, done: int, steps: int) -> None:
    if done > steps:
        raise InputError(
            f"{workdir}: its run has taken {done} steps, and this config has only {steps}; "
            "ask for more, or choose another folder"
        )


def _snapshot(trainer: Trainer, latest: Checkpoints, best: Checkpoints) -> Any:
    """What the run would return if it ended here."""
    if best.last_step is None:
        trainer.restore(latest)
    else:
        trainer.restore_parameters(best)
    return trainer.gather_model()


def _seconds_at_peak(trainer: Trainer, mesh: Mesh) -> float | None:
    """For a step's FLOPs. None on a chip whose peak is not known."""
    peak = peak_flops(mesh.devices.flat[0].device_kind)
    if peak is None:
        return None
    return trainer.flops(trainer.batch(0)) / (peak * mesh.size)


class _Running:
    """Steps that the devices have been given, and whose outcomes are not yet read."""

    def __init__(self, task: Task, meter: Meter, logs: Logs, log_every: int, advance: Advance) -> None:
        self._task = task
        self._meter = meter
        self._logs = logs
        self._log_every = log_every
        self._advance = advance
        self._steps: list[tuple[int, Outcome]] = []

    def start(self, trainer: Trainer, step: int, *, stops: bool) -> None:
        start = time.perf_counter()
        batch = trainer.batch(step - 1)
        if all(outcome.loss.is_ready() for _, outcome in self._steps):  # The devices ran out of work.
            self._meter.seconds_waited += time.perf_counter() - start
        self._steps.append((step, trainer.step(step - 1, batch, stops=stops)))

    def finish(self, leave: int = 0) -> bool:
        """Waits for all but the last `leave`. Returns whether a host was asked to stop."""
        stops = False
        while len(self._steps) > leave:
            step, outcome = self._steps.pop(0)
            loss = float(outcome.loss)
            if not math.isfinite(loss):
                raise TrainingError(
                    f"the loss or a gradient is not finite at step {step}; try a lower learning rate"
                )
            stops |= bool(outcome.stops)
            self._meter.add(loss, self._task.tokens(step - 1))
            self._advance(1, f"loss {loss:.3f}")
            if step % self._log_every == 0 or step == self._task.steps:
                self._logs.write(step, self._meter.take())
        return stops


@contextlib.contextmanager
def _sigterm() -> Iterator[threading.Event]:
    """Turns the signal into an event. Python allows that on the main thread alone."""
    asked = threading.Event()
    with contextlib.ExitStack() as exits:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: asked.set())
            exits.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield asked
