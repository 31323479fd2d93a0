"""Print the functions of a folder as a JSON Lines corpus."""

import argparse
import sys

from codedsi_jax.cli.options import add_patterns, pattern_settings
from codedsi_jax.cli.terminal import one_line
from codedsi_jax.corpus.reading import listing_of, read_documents
from codedsi_jax.corpus.records import spool
from codedsi_jax.corpus.settings import CorpusSettings
from codedsi_jax.corpus.source.extract import extract_file, extract_folder
from codedsi_jax.corpus.source.files import Listing
from codedsi_jax.corpus.source.strip import stripped
from codedsi_jax.errors import InputError
from codedsi_jax.settings.groups import read


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a folder of source code, or one file")
    parser.add_argument("--strip-docs", action="store_true", help="remove docs from the code")
    parser.add_argument("--strip-comments", action="store_true", help="remove comments from the code")
    parser.add_argument(
        "--everything", action="store_true", help="also types, constants and all other code and text"
    )
    parser.add_argument(
        "--skipped", action="store_true", help="print instead what an index leaves out or masks, and why"
    )
    add_patterns(parser)


def run(options: argparse.Namespace) -> None:
    unit = "everything" if options.everything or options.skipped else "functions"
    listing = listing_of(
        options.source, read(CorpusSettings, pattern_settings(options) | {"corpus.unit": unit})
    )
    if options.skipped:
        if listing is None:
            raise InputError(f"{options.source}: --skipped needs a folder or a file of code")
        _print_skipped(listing)
        return
    documents = extract_folder(listing) if listing else read_documents(options.source)
    spooled = spool(stripped(documents, docs=options.strip_docs, comments=options.strip_comments))
    sys.stdout.writelines(line.decode() for line in spooled.lines())  # Only once all of it has been read.


def _print_skipped(listing: Listing) -> None:
    for name in listing.files:
        extract_file(listing, name)  # It adds to what is skipped.
    for reason, names in sorted(listing.skipped.items()):
        for name in sorted(names):
            print(f"{one_line(name)}\t{reason}")
