"""Kills a training run, in and between saves, resumes it each time, and compares it with an unbroken run."""

import argparse
import json
import multiprocessing
import os
import random
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

from codedsi_jax.cli.main import main as codedsi

TINY = {"vocab_size": 512, "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}
STEPS_A_SAVE = 40


def weights_digest(index: Path) -> str:
    return json.loads((index / "manifest.json").read_bytes())["files"]["model.safetensors"]


def run(arguments: list[str], log: Path) -> None:
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), sys.stderr.fileno())
    sys.exit(codedsi(arguments))


class Run:
    """Each start is a new process, forked from one that has only imported the package."""

    def __init__(self, arguments: list[str], out: Path) -> None:
        self._arguments = [*arguments, "--out", str(out)]
        self._out = out
        self.log = out.with_suffix(".log")

    def start(self) -> None:
        self._process = multiprocessing.Process(target=run, args=(self._arguments, self.log))
        self._process.start()

    def last_saved(self) -> int:
        return max((int(path.name) for path in self._checkpoints() if path.name.isdecimal()), default=0)

    def is_saving(self) -> bool:
        return any("tmp" in path.name for path in self._checkpoints())

    def _checkpoints(self) -> list[Path]:
        return list(self._out.glob(".codedsi-work/job-*/checkpoints/*"))

    def wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if not self._process.is_alive():
                raise SystemExit(self.log.read_text())
            time.sleep(0.003)

    def kill(self, *, in_a_save: bool, delay: float) -> None:
        """Once it has saved one more step."""
        saved = self.last_saved()
        self.wait_until(lambda: self.last_saved() > saved)
        if in_a_save:
            self.wait_until(self.is_saving)
        time.sleep(delay)
        self._process.kill()
        self._process.join()

    def finish(self) -> str:
        self._process.join()
        if self._process.exitcode:
            raise SystemExit(self.log.read_text())
        return weights_digest(self._out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    kills = parser.parse_args().kills
    # Each process imports this file, and needs none of these.
    from benchmarks.common import measure
    from benchmarks.common.corpora import standard_library, write_corpus
    from benchmarks.common.random_models import write_codet5

    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(["codedsi_jax.methods.codedsi.index.build"])
    documents = standard_library(100)
    model = measure.SCRATCH / "model"
    write_codet5(model, [each.code for each in documents], **TINY)
    corpus = write_corpus(measure.SCRATCH / "corpus", documents)
    steps = (3 * kills // 2 + 4) * STEPS_A_SAVE
    settings = {"steps": steps, "checkpoint_every": STEPS_A_SAVE, "dropout": 0.1, "batch_size": 4}
    arguments = ["index", str(corpus), "--config=codedsi", f"--config.model={model}"]
    arguments += [f"--config.train.{name}={value}" for name, value in settings.items()]

    rng = random.Random(0)
    broken = Run(arguments, measure.SCRATCH / "broken")
    resumed = 0
    during_save = 0
    broken.start()
    for number in range(kills):
        broken.kill(in_a_save=number % 2 == 0, delay=rng.uniform(0, 0.03))
        during_save += broken.is_saving()
        saved = broken.last_saved()
        broken.log.unlink()
        broken.start()
        broken.wait_until(lambda: broken.log.is_file() and "resuming" in broken.log.read_text())
        resumed += re.findall(r"resuming from step (\d+)", broken.log.read_text()) == [str(saved)]
    weights = broken.finish()
    unbroken = Run(arguments, measure.SCRATCH / "unbroken")
    unbroken.start()
    are_same = weights == unbroken.finish()
    print(f"{kills} kills, {during_save} during a save; {resumed} resumed; same weights: {are_same}")
    sys.exit(0 if resumed == kills and are_same else 1)


if __name__ == "__main__":
    main()
