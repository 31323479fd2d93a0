"""Run MTEB's retrieval tasks, such as CoIR's, on one of the methods."""

import argparse
import importlib.util
import json
from pathlib import Path

from codedsi_jax.cli.options import add_config, add_method
from codedsi_jax.errors import InputError
from codedsi_jax.settings.load import values_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", metavar="TASK", nargs="+", help="a task or a benchmark, as in CosQA or CoIR")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="for MTEB's results")
    add_method(parser)
    add_config(parser)


def run(options: argparse.Namespace) -> None:
    values = values_for(options.method, options.config, options.overrides)
    if not importlib.util.find_spec("mteb"):
        raise InputError("MTEB is not installed: pip install 'codedsi-jax[mteb]'")
    from codedsi_jax.evaluation.mteb import run_tasks  # Not all commands need an index built.

    print(json.dumps(run_tasks(options.tasks, values, options.out)))
