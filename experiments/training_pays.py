"""What training adds: the presets `trained` and `generative` against methods that train on nothing.

Every method reads the code alone, with no name. The queries are held out, but in the rows that say so.
"""

import dataclasses
import functools
import sys
import time
from pathlib import Path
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
NARROW = {"search.beams": 10}
T5 = str(Path(__file__).parents[1] / "configs" / "generative" / "t5.py")


@dataclasses.dataclass(frozen=True)
class Row:
    config: str
    has_docstrings: bool = False  # Its build is given those that are not held out.
    at_search: dict[str, Any] = dataclasses.field(default_factory=dict)
    at_build: dict[str, Any] = dataclasses.field(default_factory=dict)
    asks_seen: bool = False  # It is asked those docstrings, in place of the others.


ROWS = {
    "bm25": Row("bm25"),
    "dense": Row("dense"),
    "hybrid": Row("hybrid"),
    "tree": Row("tree"),
    "tree, alone": Row("tree", False, ALONE),
    "tree, with docstrings": Row("tree", True),
    "tree, asked its docstrings": Row("tree", True, asks_seen=True),
    "trained": Row("trained", True),
    "generative, no real query": Row("generative"),
    "generative, no real query, alone": Row("generative", False, ALONE),
    "generative": Row("generative", True),
    "generative, alone": Row("generative", True, ALONE),
    "generative, alone, beam 10": Row("generative", True, ALONE | NARROW),
    "generative, asked its docstrings": Row("generative", True, asks_seen=True),
}


def measure(
    trials: Trials, documents: list[Document], documented: int, row: Row, overrides: dict[str, Any]
) -> dict[str, Any]:
    """Rows that differ only in their search share a build. `overrides` are for `generative`."""
    given = documented if row.has_docstrings else 0
    settings = (overrides if row.config in ("generative", T5) else {}) | row.at_build
    name = json_digest([[each.id for each in documents], given, Path(row.config).name, settings])[:16]
    folder = trials.indexes / name
    start = time.perf_counter()
    build_index(
        documents[:given] + hold_out(documents[given:]), folder, config=row.config, overrides=settings
    )
    seconds = time.perf_counter() - start
    index = open_index(folder, overrides=row.at_search)
    asked = documents[:documented] if row.asks_seen else documents[documented:]
    result = evaluate(index, queries_of(asked)[:MOST_QUERIES], k=DEPTH)
    if result["seen_queries"] and not row.asks_seen:
        result = result["held_out"]
    return {
        "mrr": 100 * result["mrr"],
        "hits@1": 100 * result["hits@1"],
        "queries": result["queries"],
        "seconds": seconds,
        "report": index.report,
    }


def without_names(pool: list[Document]) -> list[Document]:
    return [dataclasses.replace(each, name=None) for each in pool]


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
    print(f"| Package | Row | MRR@{DEPTH}, pool {options.size} | Hits@1 | Queries | Build, vectors reused |")
    if options.corpus:
        pools = {options.corpus: multilingual_pool(options.corpus, options.size)}
    else:
        pools = {name: sample(package(name)) for name in options.packages}
    for name, pool in pools.items():
        documents = without_names(pool[: options.size])
        if len(documents) < options.size:
            raise SystemExit(f"{name} has only {len(documents)} documented functions")
        for row in options.rows:
            if ROWS[row].has_docstrings and not options.documented:
                continue
            label = f"{row} on {name}, {options.documented} of {options.size}, {sorted(overrides.items())}"
            result = trials.get(
                label, functools.partial(measure, trials, documents, options.documented, ROWS[row], overrides)
            )
            figures = (f"{result[metric]:.1f}" for metric in ("mrr", "hits@1"))
            cells = name, row, *figures, result["queries"], f"{result['seconds']:.0f} s"
            print("|", *(f"{cell} |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
