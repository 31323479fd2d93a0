"""Turns a preset's name, a config file or a `ConfigDict`, with overrides, into checked values."""

import difflib
import logging
import os
import runpy
import sys
import traceback
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from codedsi_jax.errors import InputError
from codedsi_jax.settings.common import METHODS
from codedsi_jax.settings.declare import checked
from codedsi_jax.settings.presets import PRESETS
from codedsi_jax.settings.schema import Values, as_config, declared, default_values, flatten

if TYPE_CHECKING:
    from ml_collections import ConfigDict

log = logging.getLogger(__name__)

ConfigSource: TypeAlias = Union[str, os.PathLike[str], "ConfigDict"]


def load_config(source: ConfigSource = "tree", overrides: Mapping[str, Any] | None = None) -> "ConfigDict":
    """A locked config from a preset's name, a Python file that defines `get_config()`, or another config.

    `overrides` maps dotted keys to values, as in `{"train.steps": 500}`.
    """
    return as_config(load_values(source, overrides))


def load_values(source: ConfigSource = "tree", overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    given = _values_from(source)  # First, since a file may register extensions that have settings.
    return default_values() | given | checked_values(overrides or {})


def values_for(
    method: str | None, source: ConfigSource | None, overrides: Mapping[str, Any] | None
) -> dict[str, Any]:
    """What `--method`, `--config` and `--config.a.b` ask for together."""
    changes = dict(overrides or {})
    if method:
        if str(changes.get("method", method)).lower() != method:
            raise InputError(f"the method is given twice, as {method} and as {changes['method']}")
        changes["method"] = method
    if source is None:
        source = changes["method"] if changes.get("method") in METHODS else "tree"
    return load_values(source, changes)


def checked_values(given: Mapping[str, Any]) -> dict[str, Any]:
    """Settings that are nested or dotted, as values of their own types. Any wrong one is refused."""
    settings = declared()
    values = {}
    for key, value in flatten(given).items():
        if key not in settings:
            similar = difflib.get_close_matches(key, settings, n=1)
            hint = f"; did you mean {similar[0]}?" if similar else ""
            raise InputError(f"unknown config key {key!r}{hint}")
        values[key] = checked(key, settings[key], value)
    return values


def changed_values(values: Values) -> dict[str, Any]:
    """What they change from the preset of their method."""
    before = load_values(values["method"] if values["method"] in PRESETS else "tree")
    return {key: value for key, value in values.items() if value != before[key]}


def warn_of_ignored(keys: Iterable[str], used: Values, reader: str) -> None:
    if ignored := [f"config.{key}" for key in dict.fromkeys(keys) if key not in used]:
        log.warning("with these settings, %s ignores %s", reader, ", ".join(ignored))


def set_by_user(values: Values, named: Collection[str]) -> list[str]:
    """The keys that differ from both their preset and their default, and those that the user has `named`."""
    defaults = default_values()
    return [*(key for key, value in changed_values(values).items() if value != defaults[key]), *named]


def _values_from(source: ConfigSource) -> dict[str, Any]:
    if not isinstance(source, str | os.PathLike):
        return checked_values(source.to_dict())
    if source in PRESETS:
        return checked_values(PRESETS[str(source)])
    config = _run_file(Path(source))
    try:
        return checked_values(config.to_dict())
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _run_file(path: Path) -> "ConfigDict":
    """Like a script, the file can import the modules that lie beside it."""
    from ml_collections import ConfigDict

    if not path.is_file():
        raise InputError(f"config {str(path)!r} is neither a file nor a preset ({', '.join(PRESETS)})")
    folder = str(path.resolve().parent)
    sys.path.append(folder)
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        config = get_config() if get_config else None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}:{lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(folder)
    if not isinstance(config, ConfigDict):
        raise InputError(f"{path}: a config file must define get_config(), returning a ConfigDict")
    return config
