"""Builds and searches a `generative` index of synthetic documents on eight simulated devices.

Each size runs in a process of its own, through the public API. The encoder is a table of random word vectors
of MiniLM's width, so that the time is that of all but the encoding. A simulated device's arrays lie in the
process's memory, so they are counted and taken off.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import jax
import numpy as np
import safetensors.numpy
import tokenizers

from codedsi_jax import Document, build_index

DEVICES = 8
WIDTH = 384
TOPICS = 4096
QUERIES = 256
WORDS = ["".join(letters) for letters in itertools.product("bcfghjkmnpqrvwxz", repeat=4)][:16384]


def write_encoder(folder: Path) -> None:
    folder.mkdir()
    vocabulary = {word: number for number, word in enumerate(["[UNK]", *WORDS])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    table_VxD = np.random.default_rng(0).standard_normal((len(vocabulary), WIDTH), np.float32)
    safetensors.numpy.save_file({"embedding.weight": table_VxD}, folder / "model.safetensors")
    modules = [{"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.StaticEmbedding"}]
    (folder / "modules.json").write_text(json.dumps(modules))


def documents(count: int) -> Iterator[Document]:
    """Half of a document's words are its topic's. Every tenth has a query, of five of its words."""
    rng = np.random.default_rng(0)
    topic_words = rng.integers(len(WORDS), size=(TOPICS, 4))
    for number in range(count):
        words = [WORDS[word] for word in (*topic_words[number % TOPICS], *rng.integers(len(WORDS), size=4))]
        query = " ".join(words[:2:-1]) if number % 10 == 0 else None
        yield Document(str(number), " ".join(words), docstring=query)


def device_bytes() -> int:
    """Arrays may share a buffer, which counts once."""
    sizes = {}
    for array in jax.live_arrays():
        try:
            sizes |= {
                shard.data.unsafe_buffer_pointer(): shard.data.nbytes for shard in array.addressable_shards
            }
        except RuntimeError:  # It has just been deleted.
            continue
    return sum(sizes.values())


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def run(count: int) -> dict[str, float]:
    jax.config.update("jax_num_cpu_devices", DEVICES)
    samples: list[tuple[int, int]] = []
    is_done = threading.Event()

    def watch() -> None:
        while not is_done.wait(0.25):
            before = device_bytes()
            samples.append((resident_bytes(), max(before, device_bytes())))

    write_encoder(measure.SCRATCH / "encoder")
    settings = {
        "model": measure.SCRATCH / "encoder",
        "dsi.query_weight": 0,
        "dsi.fit_queries": False,
        "mesh.fsdp": DEVICES,
        "train.steps": 20,
        "train.validations": 1,
        "train.dtype": "float32",
    }
    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    index = build_index(documents(count), measure.SCRATCH / "index", config="generative", overrides=settings)
    asked = list(itertools.islice(documents(count), QUERIES))
    found = index.search_many([" ".join(each.code.split()[2:7]) for each in asked], 10)
    seconds = time.perf_counter() - start
    is_done.set()
    return {
        "seconds": seconds,
        "process": max(resident for resident, _ in samples) / 2**30,
        "host": max(resident - on_devices for resident, on_devices in samples) / 2**30,
        "first": np.mean([hits[0].document.id == each.id for hits, each in zip(found, asked, strict=True)]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--run", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run:
        print(json.dumps(run(options.run)))
        return
    print(
        "| Documents | Seconds | Against the first | Peak GiB | Beyond the devices' arrays | Answers first |"
    )
    results = []
    for size in options.sizes:
        results.append(
            json.loads(subprocess.check_output([sys.executable, "-m", __spec__.name, f"--run={size}"]))
        )
        last = results[-1]
        ratio = last["seconds"] / results[0]["seconds"]
        cells = f"{last['seconds']:.0f} | {ratio:.1f}x | {last['process']:.2f} | {last['host']:.2f}"
        print(f"| {size:,} | {cells} | {last['first']:.0%} |", flush=True)


if __name__ == "__main__":
    main()
