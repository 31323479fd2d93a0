"""What a run writes for those who watch it: JSON Lines, TensorBoard curves and a profiler trace."""

import contextlib
import json
import statistics
import tempfile
import time
from pathlib import Path

import jax
import tensorboardX

from codedsi_jax import storage
from codedsi_jax.parallel import hosts
from codedsi_jax.storage import Place
from codedsi_jax.training.workdir import LOGS

METRICS = "metrics.jsonl"

_SECONDS_BETWEEN_UPLOADS = 60


def _lines_up_to(path: Place, step: int) -> bytes:
    if not step or not path.is_file():
        return b""
    whole_lines = path.read_bytes().split(b"\n")[:-1]
    return b"".join(line + b"\n" for line in whole_lines if json.loads(line)["step"] <= step)


class Logs(contextlib.AbstractContextManager["Logs"]):
    """Only the leader's are kept. What was logged after step `done` is dropped, as those steps run again."""

    def __init__(self, workdir: Place, done: int) -> None:
        self._exits = contextlib.ExitStack()
        self._trace = contextlib.ExitStack()
        self._target = workdir / LOGS
        self._uploaded = time.monotonic()
        if hosts.is_leader() and not storage.is_bucket(workdir):
            self._folder = Path(self._target)
        else:  # A file in a bucket cannot grow, so it is written here and uploaded now and then.
            self._folder = Path(self._exits.enter_context(tempfile.TemporaryDirectory()))
        self._exits.callback(self._upload)
        storage.write(self._folder / METRICS, _lines_up_to(self._target / METRICS, done))
        self._lines = self._exits.enter_context((self._folder / METRICS).open("a", 1, "ascii"))
        curves = tensorboardX.SummaryWriter(str(self._folder), purge_step=done + 1, flush_secs=10)
        self._curves = self._exits.enter_context(curves)

    def __exit__(self, *_: object) -> None:
        with self._exits:
            self.stop_trace()

    def write(self, step: int, figures: dict[str, float | None]) -> None:
        self._lines.write(json.dumps({"step": step} | figures) + "\n")
        for name, value in figures.items():
            if value is not None:
                self._curves.add_scalar(name, value, step)
        if time.monotonic() - self._uploaded > _SECONDS_BETWEEN_UPLOADS:
            self._upload()

    def start_trace(self) -> None:
        if hosts.is_leader():
            self._trace.enter_context(jax.profiler.trace(self._folder))

    def stop_trace(self) -> None:
        self._trace.close()

    def _upload(self) -> None:
        if hosts.is_leader() and storage.is_bucket(self._target):
            for name in storage.files(self._folder):
                if "/" not in name or not (self._target / name).exists():  # A trace never changes.
                    storage.copy(self._folder / name, self._target / name)
        self._uploaded = time.monotonic()


class Meter:
    """`seconds_at_peak` is how long a step's model FLOPs would take the devices at their best."""

    def __init__(self, seconds_at_peak: float | None) -> None:
        self._seconds_at_peak = seconds_at_peak
        self._restart()

    def _restart(self) -> None:
        self._start = time.perf_counter()
        self._tokens = 0
        self.seconds_waited = 0.0
        self._losses: list[float] = []

    def add(self, loss: float, tokens: int) -> None:
        self._losses.append(loss)
        self._tokens += tokens

    def take(self) -> dict[str, float | None]:
        seconds = time.perf_counter() - self._start
        steps = len(self._losses)
        figures = {
            "loss": statistics.fmean(self._losses),
            "seconds_per_step": seconds / steps,
            "tokens_per_second": self._tokens / seconds,
            "mfu": None if self._seconds_at_peak is None else steps * self._seconds_at_peak / seconds,
            "input_wait_seconds": self.seconds_waited,
        }
        self._restart()
        return figures
