"""Make a benchmark of a repository: a corpus, and its docs as training, validation and test queries."""

import argparse
from pathlib import Path

from codedsi_jax import storage
from codedsi_jax.cli.options import add_patterns, pattern_settings
from codedsi_jax.cli.outputs import check_new_folder
from codedsi_jax.cli.terminal import one_line
from codedsi_jax.corpus.benchmark import make_benchmark
from codedsi_jax.corpus.reading import documents_of, files_read, listing_of
from codedsi_jax.corpus.records import as_line, as_row
from codedsi_jax.corpus.settings import CorpusSettings
from codedsi_jax.corpus.source.extract import extract_folder
from codedsi_jax.settings.groups import read
from codedsi_jax.storage import access


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a folder of code, or a corpus with docstrings")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="the benchmark's new folder")
    parser.add_argument("--seed", metavar="N", type=int, default=0, help="of the splits (default: 0)")
    add_patterns(parser)


def run(options: argparse.Namespace) -> None:
    check_new_folder(options.out)
    settings = read(CorpusSettings, pattern_settings(options) | {"corpus.strip_docs": True})
    listing = listing_of(options.source, settings)
    documents = documents_of(extract_folder(listing) if listing else options.source, settings)
    benchmark = make_benchmark(list(documents), options.seed)
    files = {"corpus.jsonl": list(map(as_row, benchmark.documents))}
    for split, queries in benchmark.queries.items():
        files[f"{split}.jsonl"] = [
            {"id": each.id, "text": each.text, "relevant": each.relevant} for each in queries
        ]

    def write_into(folder: Path) -> None:
        for name, rows in files.items():
            storage.write(folder / name, "".join(map(as_line, rows)).encode())

    with access.no_more_readable(options.out, files_read(options.source, listing)):
        storage.write_folder(options.out, write_into)
    for name, rows in files.items():
        print(f"{one_line(str(options.out / name))}\t{len(rows)}")
