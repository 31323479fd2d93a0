"""Table 1 of CodeDSI: Hits@1 on seen and on held-out queries, beside the paper's figures.

With the defaults it uses the paper's models. A stopped run resumes.
"""

import argparse
import functools
import shutil
import sys
from pathlib import Path
from typing import Any

from benchmarks.common import measure  # noqa: F401  # isort: skip  Sets the process up before JAX is imported.
from ml_collections import ConfigDict

from benchmarks.common import vector_cache
from benchmarks.common.corpora import hold_out, multilingual_pool, queries_of, write_corpus
from benchmarks.common.results import Results
from codedsi_jax import Document, Index, build_index, evaluate, load_config, open_index, train_encoder
from codedsi_jax.cli.options import split_overrides
from codedsi_jax.corpus.seen import query_key
from codedsi_jax.evaluation.tables import Table

CONFIGS = Path(__file__).parents[1] / "configs" / "codedsi"
SIZES = (1000, 10_000, 50_000)
PAPER = {
    "tfidf": (5.87, 4.71, 3.00),
    "dual_encoder": (92.14, 89.80, 66.84),
    "naive_int": (94.27, 89.28, 73.26),
    "naive_char": (93.65, 86.97, 60.58),
    "cluster_int": (94.79, 90.44, 72.44),
    "cluster_char": (93.85, 84.32, 71.37),
}
MOST_QUERIES = 1000  # Of each kind.
ALONE = {"dsi.lexical_weight": 0}


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("source", help="codesearchnet:FOLDER@train, or what experiments.six_languages writes")
    parser.add_argument("--model", help="the T5, in place of the paper's")
    parser.add_argument("--encoder", help="for the dual encoder and for clustering, in place of CodeBERT")
    parser.add_argument("--out", type=Path, default=Path("runs/table1"), help="keeps figures, to resume from")
    rest, overrides = split_overrides(sys.argv[1:])
    return parser.parse_args(rest, argparse.Namespace(overrides=overrides))


def for_training(pool: list[Document]) -> list[Document]:
    """Every function is indexed, and every fifth without its query."""
    return [hold_out([each])[0] if n % 5 == 4 else each for n, each in enumerate(pool)]


def config_of(row: str, options: argparse.Namespace) -> ConfigDict:
    path = CONFIGS / f"{row}.py"
    config = load_config(path if path.exists() else row, options.overrides)
    is_t5 = config.method in ("codedsi", "generative")
    models = {
        "model": options.model if is_t5 else options.encoder,
        "docids.encoder": options.encoder,
    }
    return load_config(config, {name: model for name, model in models.items() if model})


def label(options: argparse.Namespace, *parts: object) -> str:
    """Tells results of other models and settings apart."""
    settings = (options.source, options.model, options.encoder, sorted(options.overrides.items()))
    return "-".join([*map(str, parts), query_key(repr(settings))[:8]])


def cell(row: str, size: int, options: argparse.Namespace) -> dict[str, Any]:
    pool = multilingual_pool(options.source, size)
    config = config_of(row, options)
    work = options.out / label(options, row, size)
    documents = for_training(pool)
    work.mkdir(parents=True, exist_ok=True)
    if row == "dual_encoder":
        # Training needs queries to validate on. These few count as seen, and are not asked below.
        train = write_corpus(work / "train.jsonl", documents)
        valid = write_corpus(work / "valid.jsonl", documents[-3:-1])
        model = train_encoder(config, work / "run", overrides={"data": {"train": train, "valid": valid}})
        config = load_config(config, {"model": model})
    index = build_index(documents, work / "index", config=config)
    kinds = {
        "seen": [each for each in documents[:-3] if each.docstring] if row == "dual_encoder" else documents,
        "held_out": [each for each, given in zip(pool, documents, strict=True) if not given.docstring],
    }

    def ask(asked: Index) -> dict[str, Any]:
        return {name: evaluate(asked, queries_of(each)[:MOST_QUERIES], k=10) for name, each in kinds.items()}

    result = ask(index)
    if result["held_out"]["seen_queries"]:
        raise SystemExit("some queries were not held out")
    if config.method == "generative":
        result["alone"] = ask(open_index(work / "index", overrides=ALONE))
    shutil.rmtree(work)
    return result | {"report": index.report}


def paper_figure(row: str, size: int) -> str:
    if row not in PAPER or size not in SIZES:
        return ""
    return f"{PAPER[row][SIZES.index(size)]:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="--config.a.b=VALUE changes a setting.")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--rows", nargs="+", default=list(PAPER), help="presets, or files of configs/codedsi")
    options = parse(parser)
    results = Results(options.out)
    options.out.mkdir(parents=True, exist_ok=True)
    vector_cache.install(options.out / "vectors.sqlite")
    cells = {}
    for size in options.sizes:
        for row in options.rows:
            job = functools.partial(cell, row, size, options)
            cells[row, size] = results.get(label(options, row, size), job)
            if "alone" in cells[row, size]:
                cells[f"{row}, alone", size] = cells[row, size]["alone"]
    heads = ["pool", "method", "paper", "seen", "95% interval", "held out", "95% interval", "its MRR@10"]
    rows = []
    by_language = []
    for (row, size), found in cells.items():
        line = [size, row, paper_figure(row, size)]
        for kind in ("seen", "held_out"):
            low, high = found[kind]["intervals"]["hits@1"]
            line += [100 * found[kind]["hits@1"], f"{100 * low:.1f} to {100 * high:.1f}"]
            languages = found[kind]["languages"]
            figures = [100 * each["hits@1"] for each in languages.values()]
            by_language.append([size, row, kind.replace("_", " "), *figures])
        rows.append([*line, 100 * found["held_out"]["mrr"]])
    print(Table(heads, rows).markdown())
    print(Table(["pool", "method", "queries", *languages], by_language).markdown())


if __name__ == "__main__":
    main()
