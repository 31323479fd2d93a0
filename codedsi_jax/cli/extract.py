"""Print the functions of a folder as a JSON Lines corpus."""

import argparse
import sys

from codedsi_jax.corpus.documents import read_corpus
from codedsi_jax.corpus.records import as_line, as_row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a folder of source code, or one file")
    parser.add_argument("--strip-docs", action="store_true", help="remove docstrings from the code")
    parser.add_argument("--strip-comments", action="store_true", help="remove comments from the code")


def run(options: argparse.Namespace) -> None:
    documents = read_corpus(
        options.source, strip_docs=options.strip_docs, strip_comments=options.strip_comments
    )
    sys.stdout.writelines(as_line(as_row(document)) for document in documents)
