"""How a setting is declared. Its checks and its row on the settings page both come from this."""

import dataclasses
import math
import os
import re
from collections.abc import Callable
from typing import Any, Literal

from codedsi_jax.errors import InputError
from codedsi_jax.settings import extensions
from codedsi_jax.settings.extensions import Kind

DTYPES = ("bfloat16", "float32")  # No float16: T5's activations overflow in it.
LARGEST_INT = 2**31 - 1

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


@dataclasses.dataclass(frozen=True)
class Setting:
    """One setting of a config: its type, its default, and what it means.

    `kind` is `bool`, `int`, `float` or `str`. A default of `None` means that the setting may be left unset.
    A number must lie from `least` to `most`, and a text must be one of `choices`, if there are any.
    `at_search` says that searching reads it, so that it can be changed after the index is built.
    """

    kind: type
    default: Any
    meaning: str
    _: dataclasses.KW_ONLY
    least: float = -math.inf
    most: float = math.inf
    choices: tuple[str, ...] = ()
    at_search: bool = False

    def __post_init__(self) -> None:
        if self.kind not in _TYPE_NAMES:
            raise InputError(f"a setting is a bool, int, float or str, not {self.kind!r}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Declaration(Setting):
    """A setting, with what the package must know to check it and to resume a run."""

    affects_training: bool = True  # If not, it says how a run is carried out, and may change on resuming.
    names: Literal["model", "source"] | None = None  # Its value leads to files.
    extended_by: Kind | None = (
        None  # It names one of `choices` or a registered part; with no choices, several.
    )
    check: Callable[[str, Any], None] | None = None  # Gets the key and the value.


def checked(key: str, setting: Declaration, given: Any) -> Any:
    """The value, in the setting's type. It may be given as a command line spells it."""
    if given is None and setting.default is None:
        return None
    try:
        value = _converted(given, setting.kind)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"config.{key} must be {_TYPE_NAMES[setting.kind]}, not {given!r}") from None
    if setting.kind in (int, float) and not (math.isfinite(value) and setting.least <= value <= setting.most):
        raise InputError(f"config.{key} is {value}; it must be {_allowed_range(setting)}")
    if setting.choices:
        _check_choice(key, setting, value)
    elif setting.extended_by:
        for name in listed(value):
            extensions.find(setting.extended_by, name)
    if setting.check:
        setting.check(key, value)
    return value


def listed(text: str) -> list[str]:
    """The distinct names in a setting that has several, joined by commas."""
    return list(dict.fromkeys(re.findall(r"[^\s,;]+", text)))


def _check_choice(key: str, setting: Declaration, value: str) -> None:
    names = list(setting.choices)
    advice = ""
    if setting.extended_by:
        names += extensions.registered(setting.extended_by)
        advice = f"; for an extension, {extensions.HOW_TO_LOAD}"
    if value not in names:
        raise InputError(f"config.{key} is {value!r}; use one of: {', '.join(names)}{advice}")


def _allowed_range(setting: Setting) -> str:
    if setting.most < math.inf:
        return f"from {setting.least} to {setting.most}"
    if setting.least > -math.inf:
        return f"a number of at least {setting.least}"
    return "a finite number"


def _converted(value: Any, kind: type) -> Any:
    if kind is str:
        return os.fspath(value)
    if kind is bool:
        return _TRUTHS[str(value).lower()]
    number = float(str(value))
    if kind is int and not number.is_integer():
        raise ValueError(value)
    return kind(number)
