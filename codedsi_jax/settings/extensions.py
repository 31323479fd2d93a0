"""The parts that users' own modules have registered.

A module is run because a config file imports it, or because it is installed with an entry point. An index
holds only names, which are looked up here: nothing that it says is ever imported.
"""

import dataclasses
import enum
import importlib.metadata
import logging
from collections.abc import Mapping
from typing import Any

from codedsi_jax.errors import InputError

log = logging.getLogger(__name__)

ENTRY_POINTS = "codedsi_jax.extensions"
HOW_TO_LOAD = "install its package, or give its file as --config"


class Kind(enum.StrEnum):
    DATASET = "data set"
    DOCIDS = "docid scheme"
    DSI_LOSS = "DSI loss"
    ENCODER = "encoder family"
    LOSS = "loss"
    METHOD = "method"
    STAGE = "stage"


@dataclasses.dataclass(frozen=True)
class Extension:
    kind: Kind
    name: str
    part: Any
    settings: Mapping[str, Any]  # Their declarations, under dotted keys in the section `section_of(name)`.


_registered: dict[str, Extension] = {}


def section_of(name: str) -> str:
    """The section of a config that holds an extension's settings. A model type may have a hyphen."""
    return name.replace("-", "_")


def add(extension: Extension) -> None:
    """A config file may be run twice, so a part replaces an earlier one of its name."""
    section = section_of(extension.name)
    earlier = _registered.get(section)
    if earlier and earlier.kind != extension.kind:
        raise InputError(f"the name {extension.name!r} is taken: it is a registered {earlier.kind}")
    _registered[section] = extension


def registered(kind: Kind | None = None) -> dict[str, Extension]:
    """By name: those of one kind, or all."""
    _load_installed()
    return {each.name: each for each in _registered.values() if kind in (None, each.kind)}


def find(kind: Kind, name: str) -> Any:
    extension = registered(kind).get(name)
    if extension is None:
        raise InputError(f"the {kind} {name!r} comes from an extension that is not loaded; {HOW_TO_LOAD}")
    return extension.part


_has_started_loading = False


def _load_installed() -> None:
    """Runs once. An extension may load a config while it is imported, which leads back here."""
    global _has_started_loading
    if _has_started_loading:
        return
    _has_started_loading = True
    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:  # One broken package must not stop the commands that do without it.
            log.warning("the extension %s cannot be loaded: %s: %s", entry.name, type(error).__name__, error)
