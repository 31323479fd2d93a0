"""What the benchmarks share: their options, timing against a peer, and peak memory.

Importing it sets the process up as the command does, which may start the process again. Import it before JAX.
"""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from codedsi_jax.cli.main import restart_with_huge_pages, set_up_process

restart_with_huge_pages()  # As the command does. The peer runs in this process, and gains as well.

# Before JAX is imported. PyTorch needs its share of a GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
set_up_process()

_scratch = tempfile.TemporaryDirectory(prefix="codedsi-benchmark-")
SCRATCH = Path(_scratch.name)


def parser(description: str | None, model: str) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument(
        "--model", default=model, help="a hub name, a folder, or random-base (needs no network)"
    )
    return result


def add_dtypes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dtypes", nargs="+", default=["float32", "bfloat16"], help="to try; we train in the last of them"
    )


def model_path(model: str, texts: list[str], architecture: str = "codet5") -> Path:
    """For `random-base`, CodeT5-base, CodeBERT or SmolLM2-135M, with a tokenizer learnt from `texts`."""
    from codedsi_jax.models.weights.files import model_folder

    if model != "random-base":
        return model_folder(model)
    from benchmarks.common import random_models as made

    write, size = {
        "codet5": (made.write_codet5, made.CODET5_BASE),
        "codebert": (made.write_codebert, made.CODEBERT_BASE),
        "llama": (made.write_llama, made.SMOLLM_135M),
    }[architecture]
    write(SCRATCH / architecture, texts, **size)
    return SCRATCH / architecture


def torch_device() -> str:
    """The device that JAX uses, by PyTorch's name. Prints the conditions of the run."""
    import jax
    import torch

    device = jax.devices()[0]
    if device.platform != "cpu" and not torch.cuda.is_available():
        raise SystemExit(
            f"JAX runs on a {device.device_kind}, and this PyTorch cannot: no ratio would be fair"
        )
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "torch", "transformers"))
    print(f"{device.device_kind} ({platform.machine()}, {os.cpu_count()} cores); {versions}")
    return "cpu" if device.platform == "cpu" else "cuda"


def race(runners: Mapping[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """Each runner's median seconds, after one run to warm up. They take turns, so that drift hits all alike.

    A runner must wait for its device.
    """
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds + 1):
        for name, run in runners.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(values[1:]) for name, values in seconds.items()}


def round_of(step: Callable[[], Any], count: int) -> Callable[[], float]:
    """A runner that takes `count` training steps, and waits for the loss of the last."""

    def run() -> float:
        losses = [step() for _ in range(count)]
        return losses[-1].item()

    return run


# A process inherits its parent's peak memory, so a small one stands between the benchmark and the command.
_GO_BETWEEN = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run_alone(*arguments: object, python: str = sys.executable) -> tuple[float, float]:
    """Seconds and peak host memory, in GiB, of `python ARGUMENTS` in a process of its own."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-S", "-c", _GO_BETWEEN, python, *map(str, arguments)])
    seconds = time.perf_counter() - start
    units_in_a_gib = 2**30 if sys.platform == "darwin" else 2**20
    return seconds, int(peak) / units_in_a_gib


def run_codedsi(*arguments: object) -> tuple[float, float]:
    """`run_alone` for `codedsi ARGUMENTS`."""
    return run_alone("-m", "codedsi_jax", *arguments)
