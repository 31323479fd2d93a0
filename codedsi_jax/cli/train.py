"""Train a dual encoder on pairs of docstring and code."""

import argparse
import json

from codedsi_jax.cli.hosts import add_hosts
from codedsi_jax.cli.options import add_config, add_snapshot
from codedsi_jax.index.rankers import open_ranker
from codedsi_jax.settings.load import load_config
from codedsi_jax.storage import place


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workdir", metavar="DIR", required=True, help="for checkpoints, logs and the model; or gs://"
    )
    add_snapshot(parser)
    add_config(parser)
    add_hosts(parser)


def run(options: argparse.Namespace) -> None:
    config = load_config(options.config or "dense", options.overrides)
    from codedsi_jax.contrastive.train import MODEL, train_from_config  # Not all commands need JAX.

    workdir = place(options.workdir)
    snapshot_of = place(options.snapshot_of) if options.snapshot_of else None
    report = train_from_config(config, workdir, open_ranker, snapshot_of, options.overrides)
    print(json.dumps({"model": str(workdir / MODEL)} | report))
