"""The method `codedsi` from the shell: Hits@1 on seen and held-out queries, peak memory, and recompiling."""

import os

from benchmarks.common import measure
from benchmarks.common.corpora import hold_out, queries_of, standard_library, write_corpus
from codedsi_jax import build_index, evaluate, open_index


def main() -> None:
    options, settings = measure.parser(__doc__, "google-t5/t5-small").parse_known_args()
    documents = standard_library(200)
    seen = documents[:160]
    unseen = documents[160:]
    corpus = measure.SCRATCH / "corpus.jsonl"
    out = measure.SCRATCH / "index"
    cache = measure.SCRATCH / "compiled"
    write_corpus(corpus, seen + hold_out(unseen))
    model = measure.model_path(options.model, [document.code for document in documents])

    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache)
    arguments = ["index", corpus, "--out", out, "--config=codedsi", f"--config.model={model}", *settings]
    seconds, peak = measure.run_codedsi(*arguments)
    print(f"index: {seconds:.0f} s, {peak:.2f} GiB")
    for query in ("parse a date", "return the number of lines in a file that start with the given prefix"):
        before = len(list(cache.iterdir()))
        seconds, peak = measure.run_codedsi("search", query, "--index", out)
        compiled = len(list(cache.iterdir())) - before
        print(f"search: {seconds:.1f} s, {peak:.2f} GiB, {compiled} compiled")

    bm25 = build_index(documents, measure.SCRATCH / "bm25", method="bm25")
    index = open_index(out)
    for kind, queries in (("seen", queries_of(seen)), ("held-out", queries_of(unseen))):
        ours = evaluate(index, queries, k=10)["hits@1"]
        peer = evaluate(bm25, queries, k=10)["hits@1"]
        print(f"Hits@1, {len(queries)} {kind} queries, pool {len(index)}: {ours:.1%}; BM25: {peer:.1%}")


if __name__ == "__main__":
    main()
