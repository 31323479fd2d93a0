"""Argument parsing that the commands share."""

import argparse
import os
from pathlib import Path
from typing import NoReturn

from codedsi_jax.errors import InputError
from codedsi_jax.evaluation.metrics import DEPTH
from codedsi_jax.settings.load import load_config
from codedsi_jax.settings.schema import METHODS

INDEX = ".codedsi"

_OVERRIDE = "--config."


class Parser(argparse.ArgumentParser):
    """Reports a wrong argument in one line, as for any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="NAME_OR_FILE",
        help="a preset or a config file; change one setting with --config.a.b=VALUE",
    )


def load_extensions(options: argparse.Namespace) -> None:
    """For a command that takes its settings from an index, and `--config` only for what that registers."""
    if options.overrides:
        raise InputError(f"codedsi {options.command} takes no --config settings")
    if options.config:
        load_config(options.config)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_queries(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--queries", metavar="FILE", required=True, help="JSON Lines, or a data set such as cosqa:FOLDER"
    )
    parser.add_argument("--qrels", metavar="FILE", help="TREC or BEIR judgements, in place of `relevant`")
    parser.add_argument("-k", metavar="N", type=int, default=DEPTH, help=f"the cut-off (default: {DEPTH})")
    parser.add_argument(
        "--ignore-identical-ids", action="store_true", help="drop a hit that has its query's id, as BEIR does"
    )


def add_index(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--index", metavar="DIR", help=f"the index folder (default: the nearest {INDEX})")


def index_of(options: argparse.Namespace) -> str:
    if options.index is not None:
        return options.index
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / INDEX).is_dir():
            return os.path.relpath(folder / INDEX)
    raise InputError(f"no {INDEX} here or above: pass --index, or run `codedsi index`")


def add_method(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        type=str.lower,
        metavar="NAME",
        help=f"{', '.join(METHODS)} or a registered one (default: tree, or the config's)",
    )


def add_snapshot(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--snapshot-of",
        metavar="DIR",
        help="train nothing, and take the model that the run in DIR has so far",
    )


def add_patterns(parser: argparse.ArgumentParser) -> None:
    for name, effect in (("include", "take only"), ("exclude", "leave out")):
        text = f"{effect} files that match, as in a .gitignore; may be repeated"
        parser.add_argument(f"--{name}", metavar="PATTERN", action="append", default=[], help=text)


def pattern_settings(options: argparse.Namespace) -> dict[str, str]:
    patterns = {"corpus.include": options.include, "corpus.exclude": options.exclude}
    return {key: "\n".join(given) for key, given in patterns.items() if given}


def split_overrides(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """Takes `--config.a.b=VALUE` and `--config.a.b VALUE` out of a command line."""
    rest = []
    overrides = {}
    pending = iter(arguments)
    for argument in pending:
        if argument == "--":
            rest += [argument, *pending]
        elif argument.startswith(_OVERRIDE):
            key, equals, value = argument.removeprefix(_OVERRIDE).partition("=")
            if not equals:
                value = next(pending, "--")
                if value.startswith("--"):
                    raise InputError(f"{argument} needs a value")
            overrides[key] = value
        else:
            rest.append(argument)
    return rest, overrides
