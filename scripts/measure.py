"""What the benchmarks share: their options, timing against a peer, and peak memory."""

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from codedsi_jax.cli.main import set_up_process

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


def t5_folder(model: str, texts: list[str]) -> Path:
    from codedsi_jax.models.files import model_folder

    if model != "random-base":
        return model_folder(model)
    from random_models import CODET5_BASE, write_codet5

    write_codet5(SCRATCH / "codet5", texts, **CODET5_BASE)
    return SCRATCH / "codet5"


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


def race(runners: dict[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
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


def run_alone(*arguments: object) -> tuple[float, float]:
    """Seconds and peak host memory, in GiB, of `python ARGUMENTS` in a process of its own."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
