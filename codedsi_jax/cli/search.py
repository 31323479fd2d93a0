"""Search an index for one query, or for a file of them."""

import argparse
import json
import logging
import textwrap
from pathlib import Path

from codedsi_jax.cli.terminal import one_line, printable
from codedsi_jax.corpus.queries import read_queries
from codedsi_jax.corpus.records import as_row
from codedsi_jax.errors import InputError
from codedsi_jax.evaluation.metrics import DEPTH
from codedsi_jax.evaluation.trec import write_run
from codedsi_jax.index.search import Hit, open_index

log = logging.getLogger(__name__)

_LINES_SHOWN = 4
_COLUMNS_SHOWN = 160


def add_arguments(parser: argparse.ArgumentParser) -> None:
    asked = parser.add_mutually_exclusive_group(required=True)
    asked.add_argument("query", metavar="QUERY", nargs="?", help="what to look for, in plain language")
    asked.add_argument("--queries", metavar="FILE", type=Path, help="a JSON Lines file of queries")
    parser.add_argument("--index", metavar="DIR", required=True, help="the index folder")
    parser.add_argument(
        "-k", metavar="N", type=int, help=f"results a query (default: 10, or {DEPTH} in a run)"
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--run", metavar="FILE", type=Path, help="the TREC run to write for --queries")
    output.add_argument("--json", action="store_true", help="print one JSON array")


def run(options: argparse.Namespace) -> None:
    if (options.queries is None) != (options.run is None):
        raise InputError("--queries and --run go together")
    if options.queries:
        _search_file(options.queries, options.index, options.run, DEPTH if options.k is None else options.k)
        return
    hits = open_index(options.index).search(options.query, 10 if options.k is None else options.k)
    if options.json:
        print(
            json.dumps([{"id": hit.document.id, "score": hit.score} | as_row(hit.document) for hit in hits])
        )
    elif hits:
        print("\n\n".join(format_hit(rank, hit) for rank, hit in enumerate(hits, 1)))
    else:
        log.info("no document shares a word with the query")


def _search_file(path: Path, folder: str, run_path: Path, k: int) -> None:
    queries = read_queries(path)
    if run_path.exists() and run_path.samefile(path):
        raise InputError(f"{run_path}: the run would overwrite the queries")
    index = open_index(folder)
    write_run(run_path, queries, index.search_many([query.text for query in queries], k), index.method)


def format_hit(rank: int, hit: Hit) -> str:
    document = hit.document
    place = f"{document.path}:{document.start_line}" if document.path and document.start_line else document.id
    heading = "  ".join(filter(None, (f"{rank}. {place}", document.name, f"({hit.score:.3f})")))
    lines = [line for line in document.code.replace("\r\n", "\n").split("\n") if line.strip()]
    lines[1:] = _outdented(lines)
    shown = [line[:_COLUMNS_SHOWN] for line in lines[:_LINES_SHOWN]] + ["..."] * (len(lines) > _LINES_SHOWN)
    return "\n    ".join([one_line(heading), *map(printable, shown)])


def _outdented(lines: list[str]) -> list[str]:
    """The lines after the first, which lacks the indent that they have in their file."""
    rest = textwrap.dedent("\n".join(lines[1:])).split("\n")[: len(lines) - 1]
    return rest if lines[0].startswith("@") else [f"    {line}" for line in rest]
