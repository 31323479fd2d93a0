"""Build an index of a corpus file or a folder of source code."""

import argparse
from pathlib import Path

from codedsi_jax.cli.options import add_config
from codedsi_jax.index.build import write_index
from codedsi_jax.presets.check import METHODS
from codedsi_jax.presets.load import config_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a JSON Lines corpus or a folder of source code")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="the index folder to write")
    parser.add_argument("--method", type=str.lower, choices=METHODS, help="default: dsi, or the config's")
    add_config(parser)


def run(options: argparse.Namespace) -> None:
    write_index(options.source, options.out, config_for(options.method, options.config, options.overrides))
