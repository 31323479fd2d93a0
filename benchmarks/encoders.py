"""Each rotary family at a real model's size, with random weights: its encoding, and its training step."""

import argparse
import functools
import json
import logging
import shutil
import subprocess
import unittest.mock
from pathlib import Path
from typing import Any

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
import jax

from benchmarks.common.corpora import standard_library
from benchmarks.common.random_models import SMOLLM_135M, write_encoder
from benchmarks.common.results import Results
from codedsi_jax.encoding.embedder import load_embedder
from codedsi_jax.parallel import chips
from codedsi_jax.plan.workloads import workloads
from codedsi_jax.settings.load import load_values

PEER_BATCH = 8  # Of so few texts, its default of 32 would be mostly padding.
TRAINING = {
    "encoder.query_length": 64,
    "encoder.code_length": 1024,
    "train.batch_size": 32,
    "train.remat": True,
    "train.attention_dropout": 0.0,
}


def size(vocabulary: int, width: int, hidden: int, layers: int, heads: int, **more: Any) -> dict[str, Any]:
    sizes = {"vocab_size": vocabulary, "hidden_size": width, "intermediate_size": hidden}
    return sizes | {"num_hidden_layers": layers, "num_attention_heads": heads} | more


GEMMA = {"head_dim": 256, "sliding_window": 512, "use_bidirectional_attention": True}
# Each family's pooling, and the size of gte-modernbert-base, CodeRankEmbed, SmolLM2-135M, EmbeddingGemma,
# Qwen2.5-0.5B and Qwen3-Embedding-0.6B.
FAMILIES = {
    "modernbert": ("cls", size(50368, 768, 1152, 22, 12)),
    "nomic_bert": ("cls", size(30528, 768, 3072, 12, 12)),
    "llama": ("lasttoken", SMOLLM_135M),
    "gemma3_text": ("mean", size(262144, 768, 1152, 24, 3, num_key_value_heads=1, **GEMMA)),
    "qwen2": ("lasttoken", size(151936, 896, 4864, 24, 14, num_key_value_heads=2)),
    "qwen3": ("lasttoken", size(151669, 1024, 3072, 28, 16, num_key_value_heads=8, head_dim=128)),
}


def encoding(folder: Path, texts: list[str], rounds: int) -> str:
    from sentence_transformers import SentenceTransformer

    ours = load_embedder(str(folder))
    peer = SentenceTransformer(str(folder), device=measure.torch_device())
    runners = {
        "ours": lambda: ours.embed(texts, "code"),
        "peer": lambda: peer.encode(texts, batch_size=PEER_BATCH),
    }
    seconds = measure.race(runners, rounds)
    ratio = seconds["peer"] / seconds["ours"]
    return f"{len(texts) / seconds['ours']:.1f} | {len(texts) / seconds['peer']:.1f} | {ratio:.2f}x"


def for_a_tpu(folder: Path) -> str:
    values = load_values("dense", TRAINING | {"model": str(folder)})
    with unittest.mock.patch.object(chips, "chip_of", return_value=chips.TPU):
        step = workloads(values, 1000, jax.devices())[0]
        program = step.trace().lower(lowering_platforms=("tpu",)).as_text()
    return "fused" if "tpu_custom_call" in program else "unfused"


def for_an_h100(folder: Path, python: str) -> str:
    command = [python, "-m", "codedsi_jax", "plan", "--json", "--config=dense", "--topology=h100-1"]
    flags = [f"--config.{name}={value}" for name, value in (TRAINING | {"model": folder}).items()]
    step = json.loads(subprocess.check_output([*command, *flags]))["programs"][0]
    return f"{step['gib']:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--texts", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3, help="of timing; with 0, encoding is left out")
    parser.add_argument(
        "--gpus", metavar="PYTHON", help="compile for an H100, with a Python that has the extra cuda"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("runs/encoders"), help="keeps figures, to resume from"
    )
    options = parser.parse_args()
    code = [document.code for document in standard_library(2048)]
    logging.disable(logging.WARNING)
    results = Results(options.out)
    for name in options.families:
        folder = measure.SCRATCH / name
        pooling, sizes = FAMILIES[name]
        write_encoder(folder, code, name, pooling, **sizes)
        jobs = {"tpu": functools.partial(for_a_tpu, folder)}
        if options.rounds:
            jobs["encoding"] = functools.partial(encoding, folder, code[: options.texts], options.rounds)
        if options.gpus:
            jobs["h100"] = functools.partial(for_an_h100, folder, options.gpus)
        for part, job in jobs.items():
            print(f"{name}, {part}: {results.get(f'{name} {part}', job)}", flush=True)
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
