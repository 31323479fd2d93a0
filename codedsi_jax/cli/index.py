"""Build an index of a corpus file or a folder of source code."""

import argparse

from codedsi_jax.cli.hosts import add_hosts
from codedsi_jax.cli.options import add_config, add_method, add_patterns, add_snapshot, pattern_settings
from codedsi_jax.index.build import write_index
from codedsi_jax.index.opening import DEFAULT_INDEX
from codedsi_jax.settings.load import values_for
from codedsi_jax.storage import place


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a JSON Lines corpus, a folder of source code, or tfds:FOLDER (default: this folder)"
    parser.add_argument("source", metavar="SOURCE", nargs="?", help=text)
    parser.add_argument(
        "--out", metavar="DIR", help=f"the index folder to write; or gs:// (default: {DEFAULT_INDEX})"
    )
    add_method(parser)
    parser.add_argument(
        "--strip-docs", action="store_true", help="remove docs from the code, and keep them as queries"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="say what would be indexed, and how long it would take"
    )
    parser.add_argument("--force", action="store_true", help="allow replacing an index that was trained")
    add_snapshot(parser)
    add_patterns(parser)
    add_config(parser)
    add_hosts(parser)


def run(options: argparse.Namespace) -> None:
    overrides = options.overrides | pattern_settings(options)
    if options.strip_docs:
        overrides["corpus.strip_docs"] = True
    values = values_for(options.method, options.config, overrides)
    snapshot_of = place(options.snapshot_of) if options.snapshot_of else None
    source = "." if options.source is None else options.source
    out = DEFAULT_INDEX if options.out is None else options.out
    write_index(
        source,
        place(out),
        values,
        overrides,
        force=options.force,
        is_dry=options.dry_run,
        snapshot_of=snapshot_of,
    )
