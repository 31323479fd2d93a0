"""Writes docs/settings.md from the declarations of the settings and the presets."""

import ast
import inspect
import itertools
import math
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from codedsi_jax.settings.declare import Declaration
from codedsi_jax.settings.presets import PRESETS
from codedsi_jax.settings.schema import built_in, by_heading, declared_in

PAGE = Path(__file__).with_name("settings.md")

_TYPES = {bool: "true or false", int: "whole number", float: "number", str: "text"}

_OPENING = """\
<!-- scripts/docs generates this page. Edit a setting's declaration or docs/settings_page.py. -->

# Settings

These are all the settings, as the code declares them. [Configs](usage.md#configs) explains how to give them,
and [Terms](tutorial.md#terms) explains the words. A [preset](#presets) replaces some of the defaults, and
every command starts from a preset. A setting with "yes" under "At search" can be
[changed for a search](searching.md#changing-settings-for-a-search), with no new build."""

_PRESETS = """\
## Presets

Each preset sets these values, and leaves the other settings at their defaults."""


def page() -> str:
    parts = [_OPENING]
    headings = by_heading()
    meanings = dict(_meanings())
    if missing := [key for key in built_in() if not meanings.get(key)]:
        raise ValueError(f"no docstring below the field of {', '.join(missing)}")
    for heading, settings in headings.items():
        rows = [_row(key, setting, meanings[key]) for key, setting in settings.items()]
        parts.append(f"## {heading}")
        parts.append(_table(["Setting", "Type", "Default", "Allowed", "At search", "Meaning"], rows))
    parts.append(_PRESETS)
    for name, values in PRESETS.items():
        rows = [[f"`{key}`", _value(value), _value(built_in()[key].default)] for key, value in values.items()]
        parts.append(f"### The preset `{name}`")
        parts.append(_table(["Setting", "Value", "In place of"], rows))
    return "\n\n".join(parts) + "\n"


def _meanings() -> Iterator[tuple[str, str]]:
    """Each setting's key with the docstring below its field, which Python keeps only in the source."""
    for module in list(declared_in):
        source = ast.parse(inspect.getsource(sys.modules[module]))
        groups = [node for node in source.body if isinstance(node, ast.ClassDef)]
        for group in groups:
            for pair in itertools.pairwise(group.body):
                match pair:
                    case (
                        ast.AnnAssign(value=ast.Call(func=ast.Name("setting"), args=[ast.Constant(key), *_])),
                        ast.Expr(ast.Constant(str(text))),
                    ):
                        yield key, " ".join(text.split())


def _row(key: str, setting: Declaration, meaning: str) -> list[str]:
    at_search = "yes" if setting.at_search else ""
    default = _value(setting.default)
    return [f"`{key}`", _TYPES[setting.kind], default, _allowed(setting), at_search, meaning]


def _value(value: Any) -> str:
    if value is None:
        return "unset"
    if value == "":
        return "empty"
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return f"`{value}`"


def _allowed(setting: Declaration) -> str:
    allowed = [f"`{choice}`" for choice in setting.choices]
    if setting.extended_by:
        allowed.append(f"any registered {setting.extended_by}")
    if setting.least > -math.inf and setting.most < math.inf:
        allowed.append(f"{setting.least} to {setting.most}")
    elif setting.least > -math.inf:
        allowed.append(f"at least {setting.least}")
    elif setting.most < math.inf:
        allowed.append(f"at most {setting.most}")
    return ", ".join(allowed)


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(map(_line, [headings, ["---"] * len(headings), *rows]))


def _line(cells: list[str]) -> str:
    escaped = [cell.replace("|", r"\|") for cell in cells]
    return f"| {' | '.join(escaped)} |"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
