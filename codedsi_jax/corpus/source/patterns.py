"""Patterns that choose files, as users type them."""

import re
from collections.abc import Iterable

import pathspec

from codedsi_jax.errors import InputError


def patterns(lines: Iterable[str]) -> pathspec.GitIgnoreSpec:
    """As in a `.gitignore`. A leading `./` means the top folder."""
    cleaned = [line.removeprefix(".") if line.startswith("./") else line for line in map(str.strip, lines)]
    rules = ["*" if line in (".", "/") else line for line in cleaned if line]
    try:
        return pathspec.GitIgnoreSpec.from_lines(rules)
    except ValueError as error:
        raise InputError(str(error)) from None
    except re.error as error:
        raise InputError(
            f"{' '.join(rules)[:200]!r} is not a pattern that can be read: {error.msg}"
        ) from None
