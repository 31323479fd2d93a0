"""The default preset as the corpus grows: build time, memory, and MRR against scoring every document."""

import functools
import random
from typing import Any

from benchmarks.common.corpora import TEST_PACKAGES, VALIDATION_PACKAGES, package, sample
from benchmarks.common.trials import Trials, parser
from codedsi_jax import Document

PACKAGES = (
    *TEST_PACKAGES,
    "reflex==0.6.7",
    "marimo==0.10.7",
    "llama-index-core==0.12.8",
    "keras==3.7.0",
    "gradio==5.9.1",
    "prefect==3.1.10",
    "dagster==1.9.6",
    "ibis-framework==9.5.0",
)
QUERIES = 1000


def functions() -> list[Document]:
    """First those that are asked for, which no validation package gives; then the rest. No code repeats."""
    found = [document for name in PACKAGES for document in package(name)]
    asked = sample(list({each.code: each for each in found}.values()), QUERIES)
    found += [document for name in VALIDATION_PACKAGES for document in package(name)]
    taken = {each.code for each in asked}
    rest = list({each.code: each for each in found if each.code not in taken}.values())
    return asked + random.Random(0).sample(rest, len(rest))


def quality(trials: Trials, documents: list[Document]) -> dict[str, Any]:
    asked = documents[:QUERIES]
    figures = {}
    for preset in ("dense", "hybrid", "tree"):
        trials.build(documents, preset)
        figures[preset] = trials.scores(asked)["mrr"]
    return figures | {"every document scored": trials.exhaustive_mrr(asked)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sizes", nargs="*", type=int, default=[1000, 10_000, 50_000])
    arguments.add_argument("--timed", nargs="*", type=int, default=[1000, 50_000], help="sizes to time")
    options = arguments.parse_args()
    trials = Trials(options.out)
    documents = functions()
    if max(options.sizes + options.timed) > len(documents):
        raise SystemExit(f"the packages have only {len(documents)} functions")
    for preset, size in [("dense", QUERIES), *(("tree", size) for size in options.timed)]:
        build = functools.partial(trials.timed, documents[:size], preset)
        cost = trials.get(f"{preset} build of {size}", build)
        print(f"{preset}, {size} functions: {cost['seconds']:.0f} s, {cost['gib']:.2f} GiB")
    for size in options.sizes:
        figures = trials.get(f"MRR at {size}", functools.partial(quality, trials, documents[:size]))
        print(f"held-out MRR, pool {size}:", ", ".join(f"{name} {mrr:.1f}" for name, mrr in figures.items()))


if __name__ == "__main__":
    main()
