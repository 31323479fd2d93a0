"""What InfoNCE on some of a package's docstrings does for its other functions, which are held out."""

import argparse

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
from benchmarks.common.corpora import TEST_PACKAGES, package, sample, write_corpus
from codedsi_jax import load_config
from codedsi_jax.api.encoders import train_encoder
from codedsi_jax.contrastive.pairs import load_pairs
from codedsi_jax.encoding.embedder import configured_embedder

SETTINGS = {
    "train": {"epochs": 1, "batch_size": 32, "learning_rate": 1e-4, "validations": 1, "dtype": "float32"},
    "contrastive": {"similarity": "cosine", "temperature": 0.05},
    "encoder": {"query_length": 32, "code_length": 64},
}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    documents = sample(package(TEST_PACKAGES[0]))
    splits = {"test": documents[:600], "valid": documents[600:700], "train": documents[700:]}
    files = {name: write_corpus(measure.SCRATCH / f"{name}.jsonl", each) for name, each in splits.items()}
    config = load_config("dense", SETTINGS | {"data": files})
    before = load_pairs(config).test.mrr(configured_embedder(config.model, config, "float32"))
    report = train_encoder(config, measure.SCRATCH / "run")
    test = report["test"]
    print(f"{report['pairs']} pairs; {test['queries']} held-out queries, pool {test['documents']}:", end=" ")
    print(f"MRR {100 * before:.1f} zero-shot, {100 * test['mrr']:.1f} after training")


if __name__ == "__main__":
    main()
