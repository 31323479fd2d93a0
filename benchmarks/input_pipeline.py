"""The input pipeline at CodeSearchNet's size: the time to the first step, a host's memory, and its speed."""

import argparse
import contextlib
import os
import resource
import time
import unittest.mock
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["TOKENIZERS_PARALLELISM"] = "false"

from benchmarks.common import measure  # noqa: F401  # isort: skip  Sets the process up before JAX is imported.
import numpy as np

from codedsi_jax import load_config, read_corpus, train_encoder
from codedsi_jax.corpus.datasets import builders
from codedsi_jax.corpus.records import as_row
from codedsi_jax.training.trainer import Trainer

CONFIG = Path(__file__).parents[1] / "configs" / "pod" / "contrastive.py"
HOSTS = 4  # Of a v5e-16.
CHIPS = 16
STEPS = 20
# At 40% of 197 TFLOPS on each of four chips, and 6 FLOPs a token for each of CodeBERT's 85M layer weights.
TOKENS_A_HOST_CONSUMES = 4 * 0.4 * 197e12 / (6 * 85e6)


def write(source: str, count: int, out: Path) -> None:
    """Real pairs, repeated under new ids and with a new word in each query."""
    rows = [as_row(document) for document in read_corpus(source) if document.docstring]

    def repeated() -> Iterator[dict[str, Any]]:
        for number in range(count):
            row = rows[number % len(rows)]
            yield row | {"id": f"{row['id']}/{number}", "docstring": f"{row['docstring']} {number}"}

    class Repeated(builders.CodedsiCorpus):
        def splits(self) -> dict[str, Any]:
            return {"train": repeated()}

    builders.prepare(Repeated, source, out)


class FirstStep(Exception):
    """Ends the run when its first batch is due. The step itself is the accelerator's work."""


def read(data: Path, model: str) -> None:
    """`codedsi train` as one host of a v5e-16 runs it, but with all of the tokenizing to do."""
    config = load_config(CONFIG, {"model": model, "data.train": f"tfds:{data}", "mesh.fsdp": 1})
    workdir = data.with_name(f"{data.name}-run")
    kind = "restart" if workdir.exists() else "first start"
    start = time.perf_counter()
    with (
        unittest.mock.patch.object(Trainer, "step", autospec=True, side_effect=FirstStep) as first_step,
        unittest.mock.patch("codedsi_jax.contrastive.train.batch_shards", return_value=CHIPS),
        contextlib.suppress(FirstStep),
    ):
        train_encoder(config, workdir)
    print(f"{kind}: the first step is due after {time.perf_counter() - start:.0f} s")
    trainer = first_step.call_args.args[0]
    task = trainer._task
    start = time.process_time()
    examples = STEPS * config.train.batch_size / HOSTS
    batches = (task.batch(step, lambda count: np.arange(count // HOSTS)) for step in range(STEPS))
    tokens = sum(token.size for batch in batches for token, _ in batch.groups)
    made = examples / (time.process_time() - start)
    consumed = TOKENS_A_HOST_CONSUMES * examples / tokens
    print(f"{made:.0f} examples/s on one core; a v5e host takes {consumed:.0f}: {made / consumed:.1f}x")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"peak memory, with the model: {peak:.2f} GiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a corpus file with docstrings, such as one of CodeSearchNet's")
    parser.add_argument("--examples", type=int, default=2_000_000)
    parser.add_argument("--data", type=Path, default=Path("runs/input"), help="written at the first run")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    options = parser.parse_args()
    if options.data.exists():
        read(options.data, options.model)
    else:
        write(options.source, options.examples, options.data)
        print("the data set is written; run this again for a first start, and once more for a restart")


if __name__ == "__main__":
    main()
