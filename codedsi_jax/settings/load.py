"""Turns a preset name, a config file or a ConfigDict, with overrides, into a checked config."""

import difflib
import logging
import os
import runpy
import sys
import traceback
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from codedsi_jax.errors import InputError
from codedsi_jax.settings.declare import checked
from codedsi_jax.settings.presets import PRESETS
from codedsi_jax.settings.schema import DECODERS, METHODS, declared
from codedsi_jax.settings.values import as_config, default_values, flatten, method_name, values_of

log = logging.getLogger(__name__)

ConfigSource: TypeAlias = str | os.PathLike[str] | ConfigDict


def load_config(source: ConfigSource = "dsi", overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """A locked config from a preset's name, a Python file that defines `get_config()`, or another config.

    `overrides` maps dotted keys to values, as in `{"train.steps": 500}`.
    """
    given = _values_from(source)  # First, since a file may register extensions that have settings.
    return as_config(default_values() | given | checked_values(overrides or {}))


def config_for(
    method: str | None, source: ConfigSource | None, overrides: Mapping[str, Any] | None
) -> ConfigDict:
    """The config that `--method`, `--config` and `--config.a.b` ask for together."""
    changes = dict(overrides or {})
    if method:
        if str(changes.get("method", method)).lower() != method:
            raise InputError(f"the method is given twice, as {method} and as {changes['method']}")
        changes["method"] = method
    if source is None:
        source = changes["method"] if changes.get("method") in METHODS else "dsi"
    return load_config(source, changes)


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
    if values.get("method") in DECODERS:
        values["dsi.decoder"] = DECODERS[values["method"]]
        values["method"] = "dsi"
    return values


def changed_values(config: ConfigDict) -> dict[str, Any]:
    """What a config changes from the preset of its method."""
    name = method_name(config)
    before = values_of(load_config(name if name in PRESETS else "dsi"))
    return {key: value for key, value in values_of(config).items() if value != before[key]}


def warn_of_ignored(config: ConfigDict, read: ConfigDict, reader: str, named: Collection[str] = ()) -> None:
    """Names what the user has set in `config`, and that is not in the part of it that is `read`."""
    defaults = default_values()
    changed = [key for key, value in changed_values(config).items() if value != defaults[key]]
    is_read = values_of(read).keys()
    ignored = [f"config.{key}" for key in dict.fromkeys([*changed, *named]) if key not in is_read]
    if ignored:
        log.warning("with these settings, %s ignores %s", reader, ", ".join(ignored))


def _values_from(source: ConfigSource) -> dict[str, Any]:
    if isinstance(source, ConfigDict):
        return checked_values(source.to_dict())
    if source in PRESETS:
        return checked_values(PRESETS[str(source)])
    config = _run_file(Path(source))
    try:
        return checked_values(config.to_dict())
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _run_file(path: Path) -> ConfigDict:
    """Like a script, the file can import the modules that lie beside it."""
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
