"""Trains a CodeDSI on functions of Python's standard library, and searches them."""

import logging
import tempfile

from corpora import hold_out, queries_of, standard_library

from codedsi_jax import build_index, evaluate
from codedsi_jax.cli.process import restart_with_huge_pages, set_up_process
from codedsi_jax.cli.search import format_hit


def main() -> None:
    restart_with_huge_pages()
    set_up_process()
    documents = standard_library(120)
    seen, unseen = documents[:100], documents[100:]
    with tempfile.TemporaryDirectory() as folder:
        index = build_index(seen + hold_out(unseen), folder, overrides={"train.steps": 200})
    logging.disable(logging.INFO)
    for kind, queries in (("seen in training", queries_of(seen)), ("held out", queries_of(unseen))):
        for query in queries[:2]:
            print(f"\nQuery ({kind}): {query.text}\nAnswer: {query.relevant[0]}\n")
            print("\n".join(format_hit(rank, hit) for rank, hit in enumerate(index.search(query.text, 3), 1)))
        hits = evaluate(index, queries, k=10)["hits@1"]
        print(f"\nHits@1 on {len(queries)} queries {kind}, among {len(index)} functions: {hits:.0%}")


if __name__ == "__main__":
    main()
