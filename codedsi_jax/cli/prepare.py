"""Convert a corpus, or CodeSearchNet, to a TFDS data set that `index` and `train` can stream."""

import argparse
import contextlib
import sys
from pathlib import Path

from codedsi_jax.cli.outputs import check_new_folder
from codedsi_jax.cli.terminal import one_line
from codedsi_jax.corpus.datasets.tfds import PREFIX
from codedsi_jax.corpus.reading import files_of
from codedsi_jax.storage import access


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a JSON Lines corpus or a folder of source code")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="the data set's new folder")
    parser.add_argument("--codesearchnet", action="store_true", help="SOURCE is CodeSearchNet, unzipped")


def run(options: argparse.Namespace) -> None:
    check_new_folder(options.out)
    from codedsi_jax.corpus.datasets import builders  # TFDS is an extra, and slow to import.

    make = builders.CodeSearchNet if options.codesearchnet else builders.CodedsiCorpus
    with (
        contextlib.redirect_stdout(sys.stderr),
        access.no_more_readable(options.out, files_of(options.source)),
    ):
        sizes = builders.prepare(make, options.source, options.out)
    for split, size in sizes.items():
        source = one_line(f"{PREFIX}{options.out}@{split}")
        print(f"{source}\t{size}")
