"""The search of `generative` against that of `codedsi`, with the same T5, functions and queries."""

import functools

from benchmarks.common import measure
from benchmarks.common.corpora import hold_out, standard_library
from codedsi_jax import build_index

BATCH = 32
BEAMS = 10


def main() -> None:
    options = measure.parser(__doc__, "google-t5/t5-small").parse_args()
    documents = standard_library(1000)
    model = measure.model_path(options.model, [document.code for document in documents])
    queries = [document.docstring for document in documents[:BATCH]]
    # What the weights have learnt does not change the work of a search.
    settings = {"model": model, "train.steps": 1, "pseudo.count": 1, "search.beams": BEAMS}
    searches = {}
    for preset in ("codedsi", "generative"):
        index = build_index(hold_out(documents), measure.SCRATCH / preset, config=preset, overrides=settings)
        searches[preset] = functools.partial(index.search_many, queries, BEAMS)
    seconds = measure.race(searches, 9)
    for preset, each in seconds.items():
        print(f"{preset}: {BATCH / each:.1f} queries a second")
    print(f"generative is {seconds['codedsi'] / seconds['generative']:.2f}x as fast")


if __name__ == "__main__":
    main()
