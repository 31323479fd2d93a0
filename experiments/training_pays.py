"""What training adds: the presets `trained` and `generative` against methods that train on nothing.

Every method reads the code alone, with no name. The queries are held out.
"""

import dataclasses
import functools
import sys
import time
from typing import Any

from benchmarks.common.corpora import hold_out, multilingual_pool, package, queries_of, sample
from benchmarks.common.trials import Trials, parser
from codedsi_jax import Document, build_index, evaluate, open_index
from codedsi_jax.cli.options import split_overrides
from codedsi_jax.storage.digests import json_digest

PACKAGES = ("textual==0.89.1", "django==5.1.4")
DEPTH = 10
MOST_QUERIES = 1000
ALONE = {"dsi.lexical_weight": 0}
# Each row's preset, whether its build is given the docstrings that are not held out, and its search settings.
ROWS: dict[str, tuple[str, bool, dict[str, Any]]] = {
    "bm25": ("bm25", False, {}),
    "dense": ("dense", False, {}),
    "hybrid": ("hybrid", False, {}),
    "tree": ("tree", False, {}),
    "tree, alone": ("tree", False, ALONE),
    "tree, with docstrings": ("tree", True, {}),
    "trained": ("trained", True, {}),
    "generative": ("generative", True, {}),
    "generative, alone": ("generative", True, ALONE),
}


def measure(
    trials: Trials, documents: list[Document], documented: int, row: str, overrides: dict[str, Any]
) -> dict[str, Any]:
    preset, is_given_docstrings, at_search = ROWS[row]
    given = documented if is_given_docstrings else 0
    settings = overrides if preset in ("trained", "generative") else {}
    name = json_digest([[each.id for each in documents], given, preset, settings])[:16]
    folder = trials.indexes / name
    start = time.perf_counter()
    build_index(documents[:given] + hold_out(documents[given:]), folder, config=preset, overrides=settings)
    seconds = time.perf_counter() - start
    index = open_index(folder, overrides=at_search)
    result = evaluate(index, queries_of(documents[documented:])[:MOST_QUERIES], k=DEPTH)
    held_out = result["held_out"] if result["seen_queries"] else result
    return {
        "mrr": 100 * held_out["mrr"],
        "queries": held_out["queries"],
        "seconds": seconds,
        "report": index.report,
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--packages", nargs="+", default=PACKAGES, metavar="NAME==VERSION")
    arguments.add_argument("--corpus", help="in place of the packages: what experiments.six_languages writes")
    arguments.add_argument("--size", type=int, default=1000, help="how many functions are indexed")
    arguments.add_argument("--documented", type=int, default=0, help="how many of them give their docstring")
    arguments.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    rest, overrides = split_overrides(sys.argv[1:])
    options = arguments.parse_args(rest)
    trials = Trials(options.out)
    print(f"| Package | Row | MRR@{DEPTH}, pool {options.size} | Held-out queries | Build, vectors reused |")
    if options.corpus:
        pools = {options.corpus: multilingual_pool(options.corpus, options.size)}
    else:
        pools = {name: sample(package(name)) for name in options.packages}
    for name, pool in pools.items():
        documents = [dataclasses.replace(each, name=None) for each in pool[: options.size]]
        if len(documents) < options.size:
            raise SystemExit(f"{name} has only {len(documents)} documented functions")
        for row in options.rows:
            label = f"{row} on {name}, {options.documented} of {options.size}, {sorted(overrides.items())}"
            result = trials.get(
                label, functools.partial(measure, trials, documents, options.documented, row, overrides)
            )
            cells = name, row, f"{result['mrr']:.1f}", result["queries"], f"{result['seconds']:.0f} s"
            print("|", *(f"{cell} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
