"""What InfoNCE on some of a package's docstrings does for its other functions, which are held out."""

import argparse

from benchmarks.common import measure  # isort: skip  Sets the process up before JAX is imported.
from benchmarks.common.corpora import TEST_PACKAGES, package, sample, write_corpus
from codedsi_jax.contrastive.pairs import load_pairs
from codedsi_jax.contrastive.settings import DualEncoderSettings
from codedsi_jax.contrastive.train import train_dual_encoder
from codedsi_jax.encoding.embedder import load_embedder
from codedsi_jax.settings.groups import read
from codedsi_jax.settings.load import load_values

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
    values = load_values("dense", SETTINGS | {"data": files})
    settings = read(DualEncoderSettings, values)
    before = load_pairs(settings.data).test.mrr(load_embedder(settings.model, settings=settings.encoder))
    report = train_dual_encoder(values, measure.SCRATCH / "run")
    test = report["test"]
    print(f"{report['pairs']} pairs; {test['queries']} held-out queries, pool {test['documents']}:", end=" ")
    print(f"MRR {100 * before:.1f} zero-shot, {100 * test['mrr']:.1f} after training")


if __name__ == "__main__":
    main()
