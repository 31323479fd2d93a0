"""What an engineer waits for: the first answer, one search, and a search after an edit."""

import argparse
import statistics
import subprocess
import sys
import time
import unittest.mock
import zipfile
from pathlib import Path
from typing import Any

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import numpy as np

from benchmarks.common.corpora import VALIDATION_PACKAGES, wheel
from benchmarks.scale import PACKAGES
from codedsi_jax import build_index
from codedsi_jax.corpus.source.extract import extract_file
from codedsi_jax.corpus.source.files import list_files
from codedsi_jax.encoding.embedder import Embedder
from codedsi_jax.encoding.tokenizer import Tokens
from codedsi_jax.index.opening import has_only_words

QUERY = "retry a request with backoff"
ROUNDS = 7


def write_repository(packages: list[str], size: int) -> Path:
    """Files of some packages, until they hold so many functions."""
    everything = measure.SCRATCH / "all"
    for name in packages:
        with zipfile.ZipFile(wheel(name)) as archive:
            archive.extractall(everything, [each for each in archive.namelist() if each.endswith(".py")])
    listing = list_files(everything)
    root = measure.SCRATCH / str(size)
    count = 0
    for name, file in sorted(listing.files.items(), key=lambda item: item[1].digest):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(file.path.read_bytes())
        count += len(extract_file(listing, name))
        if count >= size:
            return root
    raise SystemExit(f"the packages have only {count} functions")


def first_answer(root: Path, index: Path) -> float:
    """The seconds from the start of a default build until a search has ended. The build is then stopped."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "codedsi_jax", "index", root, "--out", index]) as build:
        while not has_only_words(index) and build.poll() is None:
            time.sleep(0.1)
        measure.run_codedsi("search", QUERY, "--index", index)
        build.kill()
    return time.perf_counter() - start


def random_vectors(embedder: Embedder, tokens: Tokens, *_: Any) -> np.ndarray:
    shape = (len(tokens), embedder.encoder.width)
    vector_NxD = np.random.default_rng(tokens.flat[:64].tolist()).standard_normal(shape, np.float32)
    return vector_NxD / np.linalg.norm(vector_NxD, axis=1, keepdims=True)


def one_search(index: Path) -> str:
    peer = []
    ours = []
    for _ in range(ROUNDS):
        peer.append(measure.run_alone("-c", "import numpy, tokenizers")[0])
        ours.append(measure.run_codedsi("search", QUERY, "--index", index))
    seconds = statistics.median(seconds for seconds, _ in ours)
    mib = 1024 * max(gib for _, gib in ours)
    return f"{seconds:.2f} s, {seconds / statistics.median(peer):.1f}x the imports, {mib:.0f} MiB"


def after_an_edit(root: Path, index: Path) -> float:
    """The second time, when the encoder's program is in the cache."""
    for name in ("first", "second"):
        with max(root.rglob("*.py")).open("a") as file:
            file.write(f"\n\ndef {name}_addition(request):\n    return retry(request)\n")
        seconds, _ = measure.run_codedsi("search", QUERY, "--index", index, "--fresh")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 50_000], help="in functions")
    parser.add_argument(
        "--packages", nargs="+", default=[*PACKAGES, *VALIDATION_PACKAGES], metavar="NAME==VERSION"
    )
    parser.add_argument(
        "--random-vectors", action="store_true", help="for the documents, to spare their encoding"
    )
    options = parser.parse_args()
    embed_tokens = random_vectors if options.random_vectors else Embedder.embed_tokens
    for size in options.sizes:
        root = write_repository(options.packages, size)
        index = measure.SCRATCH / f"index-{size}"
        words, _ = measure.run_codedsi(
            "index", root, "--out", measure.SCRATCH / f"words-{size}", "--method=bm25"
        )
        print(f"{size} functions. A build of bm25: {words:.1f} s")
        first = first_answer(root, index)
        print(f"The first answer: {first:.1f} s, {first / words:.2f}x that build")
        with unittest.mock.patch.object(Embedder, "embed_tokens", embed_tokens):
            documents = len(build_index(root, index))
        print(f"One search among {documents} documents: {one_search(index)}")
        fresh = after_an_edit(root, index)
        print(
            f"A search with --fresh after an edit: {fresh:.1f} s, {fresh / words:.2f}x that build", flush=True
        )


if __name__ == "__main__":
    main()
