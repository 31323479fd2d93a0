"""Held-out retrieval figures on 1,000 functions of CodeSearchNet's Ruby."""

import argparse
from pathlib import Path

import measure
from corpora import hold_out, queries_of, ruby_1k

from codedsi_jax import build_index, evaluate

E5 = "intfloat/e5-small-v2"
ROWS = {
    "TF-IDF": ("tfidf", {}),
    "TF-IDF, case kept": ("tfidf", {"tfidf.keep_case": True}),
    "BM25": ("bm25", {}),
    "Dense, MiniLM": ("dense", {}),
    "Hybrid, MiniLM": ("hybrid", {}),
    "Dense, e5": ("dense", {"model": E5}),
    "Hybrid, e5": ("hybrid", {"model": E5}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path, help="Ruby's test.jsonl, or valid.jsonl to choose settings on")
    documents = ruby_1k(parser.parse_args().split)
    print("| Method | Hits@1 | Hits@10 | MRR |\n|---|---|---|---|")
    for name, (preset, overrides) in ROWS.items():
        index = build_index(
            hold_out(documents), measure.SCRATCH / "index", config=preset, overrides=overrides
        )
        result = evaluate(index, queries_of(documents))
        print(f"| {name} |", *(f"{100 * result[key]:.1f} |" for key in ("hits@1", "hits@10", "mrr")))


if __name__ == "__main__":
    main()
