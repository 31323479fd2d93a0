"""A host's memory while it loads a Llama onto eight simulated devices, and while it exports it again."""

import argparse
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path

os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import jax
from flax import nnx

from codedsi_jax.models.llama.checkpoint import export_llama, load_llama
from codedsi_jax.models.weights.files import model_folder
from codedsi_jax.parallel.mesh import deferred, make_mesh, put
from codedsi_jax.parallel.sharding import shardings
from codedsi_jax.settings.common import MeshSettings
from codedsi_jax.training.settings import TrainSettings


def mib(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def growth(work: Callable[[], object]) -> float:
    """How far the peak rose above the start, in MiB."""
    Path("/proc/self/clear_refs").write_text("5")  # Linux then forgets the peak so far.
    start = mib("VmRSS")
    work()
    return mib("VmHWM") - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    folder = model_folder(parser.parse_args().model)
    mesh = make_mesh(TrainSettings(mesh=MeshSettings(fsdp=8)))
    model = load_llama(folder)
    state = nnx.state(model)
    loading = growth(lambda: nnx.update(model, jax.tree.map(put, state, shardings(state, mesh))))
    arrays = jax.tree.leaves(nnx.state(model))
    shards = sum(shard.data.nbytes for array in arrays for shard in array.addressable_shards) / 2**20
    largest = max(array.nbytes for array in arrays) / 2**20
    print(f"the shards take {shards:.0f} MiB, and the largest tensor {largest:.0f}")
    beyond_shards = (loading - shards) / largest
    print(f"loading adds {loading:.0f} MiB: the shards, and {beyond_shards:.2f} of that tensor")
    nnx.update(model, jax.tree.map(deferred, nnx.state(model)))  # As training leaves it.
    exporting = growth(functools.partial(export_llama, model, folder, measure.SCRATCH))
    print(f"exporting adds {exporting:.0f} MiB: {exporting / largest:.2f} of that tensor")


if __name__ == "__main__":
    main()
