"""The accelerator's arithmetic, on a CPU with real weights, against float32: MRR, and 50 steps' losses."""

import argparse
import contextlib
import tempfile
import unittest.mock
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import numpy as np

from benchmarks import dense as dense_benchmark
from benchmarks import training as training_benchmark
from benchmarks.common.corpora import hold_out, queries_of, ruby_1k, standard_library
from codedsi_jax import Document, build_index, evaluate
from codedsi_jax.corpus.records import Corpus
from codedsi_jax.models.weights.files import model_folder
from codedsi_jax.parallel.chips import Chip
from codedsi_jax.settings.common import MINILM

STEPS = 50
CHIP_OF = "codedsi_jax.parallel.chips.chip_of"


def on_both(run: Callable[[str], object]) -> list[np.ndarray]:
    """In float32, and with bfloat16 activations. A fused kernel rounds no more than the plain path does."""
    chip = Chip(has_bfloat16=True, attention_kernel=None)
    paths = {"float32": contextlib.nullcontext(), "bfloat16": unittest.mock.patch(CHIP_OF, return_value=chip)}
    results = []
    for dtype, path in paths.items():
        with path:
            results.append(np.array(run(dtype)))
    return results


def mrr(documents: list[Document], method: str) -> None:
    def run(dtype: str) -> float:
        out = Path(tempfile.mkdtemp(dir=measure.SCRATCH))
        index = build_index(hold_out(documents), out, method=method, overrides={"search.dtype": dtype})
        return 100 * evaluate(index, queries_of(documents))["mrr"]

    exact, rounded = on_both(run)
    on_a_cpu = run("bfloat16")  # The products alone are rounded.
    figures = f"{exact:.2f} in float32, {rounded:.2f} in an accelerator's bfloat16, {on_a_cpu:.2f} in a CPU's"
    print(f"{method}: held-out MRR, pool {len(documents)}: {figures}", flush=True)


def losses(name: str, make_step: Callable[[str], Callable[[], float]]) -> None:
    def run(dtype: str) -> list[float]:
        step = make_step(dtype)
        return [step() for _ in range(STEPS)]

    exact, rounded = on_both(run)
    off = np.abs(rounded / exact - 1)
    print(f"{name}: the loss goes from {exact[:5].mean():.3f} to {exact[-5:].mean():.3f}")
    print(f"  in bfloat16, a step's is {off.mean():.2%} off on average, and {off.max():.2%} at most")
    print(f"  the mean of all steps is {rounded.mean() / exact.mean() - 1:+.2%} off", flush=True)


def compare_training() -> None:
    documents = standard_library(1000)
    short = {"train.batch_size": 16, "encoder.query_length": 24, "encoder.code_length": 48}
    short |= {"train.steps": STEPS, "contrastive.similarity": "cosine", "contrastive.temperature": 0.05}
    losses("MiniLM with InfoNCE", lambda dtype: dense_benchmark.our_step(MINILM, documents, dtype, **short))

    def t5_step(dtype: str) -> Callable[[], float]:
        folder = model_folder("google-t5/t5-small")
        trainer, _ = training_benchmark.both(folder, Corpus.of(documents[:200]), 16, dtype)
        steps = iter(range(STEPS))
        return lambda: float(trainer.step(next(steps)).loss)

    losses("t5-small's DSI", t5_step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ruby", type=Path, help="CodeSearchNet's Ruby folder")
    parser.add_argument("--only-mrr", action="store_true", help="leave the training out")
    options = parser.parse_args()
    ruby = ruby_1k(options.ruby / "test.jsonl")
    if not options.only_mrr:
        compare_training()
    for method in ("dense", "tree"):
        mrr(ruby, method)


if __name__ == "__main__":
    main()
