"""Do clustered docids forget less than naive ones? Hits@1 on seen queries, before and after an update.

The update trains on the new documents alone, unless --config.dsi.replay=True.
"""

import argparse
import functools
import shutil
import statistics
from typing import Any

from experiments.table1 import config_of, label, parse  # isort: skip  Sets the process up.
from benchmarks.common.corpora import multilingual_pool, queries_of
from benchmarks.common.results import Results
from codedsi_jax import Document, Index, build_index, evaluate, load_config, update_index
from codedsi_jax.evaluation.tables import Table


def hits(index: Index, documents: list[Document]) -> float:
    return 100 * evaluate(index, queries_of(documents), k=10)["hits@1"]


def trial(kind: str, seed: int, options: argparse.Namespace) -> dict[str, Any]:
    pool = multilingual_pool(options.source, options.old + options.new)
    work = options.out / label(options, kind, seed)
    old = pool[: options.old]
    new = pool[options.old :]
    config = load_config(config_of(f"forgetting_{kind}", options), {"seed": seed})
    before = hits(build_index(old, work, config=config, force=True), old)
    index = update_index(pool, work)
    shutil.rmtree(work)
    return {"old, before": before, "old, after": hits(index, old), "new, after": hits(index, new)}


def spread(values: list[float]) -> str:
    return f"{statistics.fmean(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=int, default=1000)
    parser.add_argument("--new", type=int, default=200)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--kinds", nargs="+", default=["naive", "clustered"])
    options = parse(parser)
    results = Results(options.out)
    rows = []
    for kind in options.kinds:
        found = []
        for seed in options.seeds:
            name = label(options, kind, seed, options.old, options.new)
            found.append(results.get(name, functools.partial(trial, kind, seed, options)))
        columns = {name: [each[name] for each in found] for name in found[0]}
        rows.append([kind, *map(spread, columns.values())])
    print(Table(["docids", *columns], rows).markdown())


if __name__ == "__main__":
    main()
