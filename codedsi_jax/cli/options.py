"""Argument parsing that the commands share."""

import argparse
from typing import NoReturn

from codedsi_jax.errors import InputError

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


def split_overrides(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """Takes `--config.a.b=VALUE` and `--config.a.b VALUE` out of a command line."""
    rest, overrides = [], {}
    pending = iter(arguments)
    for argument in pending:
        if argument == "--":
            rest += [argument, *pending]
        elif argument.startswith(_OVERRIDE):
            key, equals, value = argument.removeprefix(_OVERRIDE).partition("=")
            if not equals and (value := next(pending, "--")).startswith("--"):
                raise InputError(f"{argument} needs a value")
            overrides[key] = value
        else:
            rest.append(argument)
    return rest, overrides
