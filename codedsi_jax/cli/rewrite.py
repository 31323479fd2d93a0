"""Summarise and rewrite each function of a corpus with a language model (ReCo)."""

import argparse
from pathlib import Path

from codedsi_jax import storage
from codedsi_jax.cli.hosts import add_hosts
from codedsi_jax.cli.options import add_config
from codedsi_jax.cli.outputs import REWRITTEN, check_output
from codedsi_jax.corpus.reading import files_of, read_documents
from codedsi_jax.corpus.records import as_line, as_row
from codedsi_jax.errors import InputError
from codedsi_jax.generation.reco import Writer
from codedsi_jax.generation.settings import RecoSettings
from codedsi_jax.parallel import hosts
from codedsi_jax.settings.groups import read
from codedsi_jax.settings.load import values_for
from codedsi_jax.storage import access


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a corpus file, a data set or a folder of code")
    parser.add_argument(
        "--out", metavar="FILE", required=True, help="the corpus file to write, for `codedsi index`"
    )
    parser.add_argument(
        "--exemplars", action="store_true", help="also write code from docstrings, for `codedsi train`"
    )
    add_config(parser)
    add_hosts(parser)


def run(options: argparse.Namespace) -> None:
    settings = read(RecoSettings, values_for(None, options.config, options.overrides))
    out = storage.place(options.out)
    if out.is_dir() or out.suffix.lower() != ".jsonl":
        raise InputError(f"{out}: --out names a file that ends in .jsonl")
    if not storage.is_bucket(out):
        check_output(Path(out), REWRITTEN, options.source, settings.examples)
    documents = list(read_documents(options.source, as_pairs=options.exemplars))
    writer = Writer(settings)
    documents = writer.rewritten(documents)
    if options.exemplars:
        documents = writer.with_training_exemplars(documents)
    rows = "".join(as_line(as_row(each)) for each in documents)
    with access.no_more_readable(Path(out), files_of(options.source)):
        hosts.once(lambda: storage.write(out, rows.encode()))
