"""Kills `codedsi train` after a checkpoint, on all devices, and compares its end with an unbroken run's."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

from codedsi_jax.corpus.records import as_line, as_row
from scripts.accelerator.inputs import documents
from scripts.accelerator.rows import FAILED, PASSED, Row

_STEPS = 60
_MOST_OFF = 0.1  # Of the distance that training moves the weights.


def check(folder: Path) -> Iterator[Row]:
    """This process leaves the devices alone: a TPU serves one at a time."""
    corpus = folder / "corpus.jsonl"
    corpus.write_text("".join(as_line(as_row(each)) for each in documents(200)))
    settings = {
        "steps": _STEPS,
        "batch_size": 32,
        "checkpoint_every": 20,
        "validations": 1,
        "attention_dropout": 0,
    }
    command = [sys.executable, "-m", "codedsi_jax", "train", f"--config.model={folder / 'shallow-bert'}"]
    command += [
        f"--config.data.train={corpus}",
        "--config.contrastive.objective=simcse",  # It exports its last step, where others may keep the start.
        "--config.encoder.query_length=4",
    ]
    command += [f"--config.train.{name}={value}" for name, value in settings.items()]
    environment = os.environ | {"XLA_FLAGS": f"{os.getenv('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true"}

    def start(name: str) -> subprocess.Popen[str]:
        arguments = [*command, "--workdir", str(folder / name)]
        return subprocess.Popen(
            arguments, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    with start("broken") as process:
        while process.poll() is None and not list(folder.glob("broken/checkpoints/*0")):
            time.sleep(0.01)
        process.kill()
    said = _finish(start("broken"))
    _finish(start("unbroken"))
    first = _weights(folder / "shallow-bert")
    broken = _weights(folder / "broken" / "model")
    unbroken = _weights(folder / "unbroken" / "model")
    error = np.linalg.norm(broken - unbroken) / np.linalg.norm(unbroken - first)
    resumed = next((line for line in said.splitlines() if line.startswith("resuming")), "")
    ending = "equal bit for bit" if error == 0 else f"{error:.2%} off"
    beginning = resumed if resumed else "it did not resume"
    yield Row(
        "A killed run, against an unbroken one",
        f"{beginning} of {_STEPS}; the weights are {ending}",
        f"at most {_MOST_OFF:.0%} of what training changes",
        PASSED if resumed and error <= _MOST_OFF else FAILED,
    )


def _finish(process: subprocess.Popen[str]) -> str:
    said = process.communicate()[1]
    if process.returncode:
        raise SystemExit(said)
    return said


def _weights(folder: Path) -> np.ndarray:
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    return np.concatenate([tensors[key].ravel() for key in sorted(tensors)])
