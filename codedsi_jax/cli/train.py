"""Train a dual encoder on pairs of docstring and code."""

import argparse
import json
from pathlib import Path

from codedsi_jax.cli.options import add_config
from codedsi_jax.errors import InputError
from codedsi_jax.presets.load import load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workdir", metavar="DIR", type=Path, required=True, help="for checkpoints and the model"
    )
    add_config(parser)


def run(options: argparse.Namespace) -> None:
    config = load_config(options.config or "dense", options.overrides)
    if config.method not in ("dense", "hybrid"):
        raise InputError(f"this config is for the method {config.method}; give it to `codedsi index` instead")
    from codedsi_jax.dense.train import MODEL, train_encoder  # Imports JAX, which not all commands need.

    print(json.dumps({"model": str(options.workdir / MODEL)} | train_encoder(config, options.workdir)))
