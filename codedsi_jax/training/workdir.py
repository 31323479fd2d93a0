"""A folder that belongs to one training run."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from ml_collections import ConfigDict

from codedsi_jax import storage
from codedsi_jax.errors import InputError
from codedsi_jax.parallel import hosts
from codedsi_jax.settings.declare import ModelSetting, SourceSetting
from codedsi_jax.settings.schema import declared
from codedsi_jax.settings.values import default_values, training_settings, values_of
from codedsi_jax.storage import Place, access
from codedsi_jax.training.places import local_files, seen_from
from codedsi_jax.training.settings import LENGTH

VERSION = 1
DATA = "the data"
_LOSS = "the loss"
LOGS = "logs"
CHECKPOINTS = "checkpoints"
BEST = "best"
INPUT = ".codedsi-input"  # Documents, tokens and vectors that make a restart quick. It can be removed.

RUN = "run.json"
_LOCK = ".codedsi-lock"
_OURS = (CHECKPOINTS, BEST, "estimator", "model", "report.json", "stages")


@contextlib.contextmanager
def claim(
    workdir: Place, config: ConfigDict, data: str, loss: Sequence[float] = (), *, may_grow: bool = False
) -> Iterator[None]:
    """Locks `workdir`, and refuses it if it holds the results of anything but this config on this data.

    `data` is a digest, and `loss` the signature of a registered loss.
    With `may_grow`, the run's length may differ. A bucket has no locks, so there nothing stops a second run.
    """
    settings = run_settings(config, data, loss)
    with contextlib.ExitStack() as exits:
        hosts.once(lambda: _take(workdir, settings, exits, may_grow))
        hosts.check_shared(workdir)
        yield


def run_settings(config: ConfigDict, data: str, loss: Sequence[float] = ()) -> dict[str, Any]:
    """What makes a run the same one. Refuses hosts that were given different settings or data."""
    hosts.check_same(values_of(config) | {DATA: data})
    settings = training_settings(config) | {DATA: data}
    if loss:
        settings[_LOSS] = list(loss)
    return settings


def record(workdir: Place, settings: dict[str, Any]) -> None:
    stored = {"version": VERSION, "settings": settings, "places": _places(workdir, settings)}
    storage.write(workdir / RUN, json.dumps(stored, indent=1).encode())


def has_checkpoints(workdir: Place) -> bool:
    folders = (name.split("/")[:-1] for name in storage.files(workdir))
    return any(CHECKPOINTS in each or BEST in each for each in folders)


def changed(workdir: Place, settings: dict[str, Any]) -> list[str]:
    """The settings that differ from the recorded ones. One newer than the run had its default there."""
    path = workdir / RUN
    if not path.is_file():
        return list(settings)
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] <= VERSION:
            return _differences(workdir, stored, settings)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path}: not the record of a codedsi run; choose another folder") from None
    raise InputError(f"{path}: the run has format version {stored['version']}, from a newer codedsi")


def changed_but_for_length(workdir: Place, settings: dict[str, Any]) -> list[str]:
    return [key for key in changed(workdir, settings) if key not in LENGTH]


def _differences(workdir: Place, stored: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    before = default_values() | stored["settings"]
    places = _places(workdir, settings)
    # A record may have no places. Its spellings are then read from the current folder.
    places_before = _places(workdir, before) | stored.get("places", {})

    def is_same(key: str) -> bool:
        if key == _LOSS and len(before.get(key, ())) == len(settings[key]):
            return np.allclose(before[key], settings[key], rtol=1e-4, atol=1e-6, equal_nan=True)
        if key in places and places_before.get(key) == places[key]:
            return True
        return before.get(key) == settings[key]

    return [key for key in settings if not is_same(key)]


def _places(workdir: Place, settings: dict[str, Any]) -> dict[str, str]:
    """What the settings that name a model or a source point to."""
    declarations = declared()
    return {
        key: seen_from(workdir, value)
        for key, value in settings.items()
        if value and isinstance(declarations.get(key), ModelSetting | SourceSetting)
    }


def _take(workdir: Place, settings: dict[str, Any], exits: contextlib.ExitStack, may_grow: bool) -> None:
    if workdir.is_file():
        raise InputError(f"{workdir}: is a file; a run needs a folder")
    results = [name for name in _OURS if (workdir / name).exists()]
    if results and not (workdir / RUN).is_file():
        raise InputError(
            f"{workdir}: holds a {results[0]} that no run of codedsi wrote; choose another folder"
        )
    if not storage.is_bucket(workdir):
        access.refuse_links(Path(workdir, name) for name in (*_OURS, RUN, LOGS, INPUT, _LOCK))
        workdir.mkdir(parents=True, exist_ok=True)
        access.restrict([Path(workdir).resolve()], access.permitted(local_files(settings), Path(workdir)))
        try:
            exits.enter_context(filelock.FileLock(Path(workdir / _LOCK), blocking=False))
        except filelock.Timeout:
            raise InputError(f"{workdir}: another run is using this folder") from None
    differing = changed_but_for_length(workdir, settings) if may_grow else changed(workdir, settings)
    if differing and results:
        raise InputError(f"{workdir}: its run differs in {', '.join(differing)}; choose another folder")
    record(workdir, settings)
