"""A folder that belongs to one training run."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from codedsi_jax.errors import InputError
from codedsi_jax.presets.defaults import defaults
from codedsi_jax.presets.load import training_settings

VERSION = 1

_RUN, _LOCK = "run.json", ".codedsi-lock"
_OURS = ("checkpoints", "best", "estimator", "model", "report.json")


@contextlib.contextmanager
def claim(workdir: Path, config: ConfigDict, data: Any) -> Iterator[None]:
    """Locks `workdir`, and refuses it if it holds the results of anything but this config on this data."""
    if workdir.is_file():
        raise InputError(f"{workdir}: is a file; a run needs a folder")
    results = [name for name in _OURS if (workdir / name).exists()]
    if results and not (workdir / _RUN).is_file():
        raise InputError(
            f"{workdir}: holds a {results[0]} that no run of codedsi wrote; choose another folder"
        )
    workdir.mkdir(parents=True, exist_ok=True)
    settings = training_settings(config) | {"the data": hashlib.sha256(json.dumps(data).encode()).hexdigest()}
    lock = filelock.FileLock(workdir / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{workdir}: another run is using this folder") from None
    try:
        before = _read_settings(workdir / _RUN) if (workdir / _RUN).exists() else {}
        if results and (changed := [key for key, value in settings.items() if before.get(key) != value]):
            raise InputError(f"{workdir}: its run differs in {', '.join(changed)}; choose another folder")
        (workdir / f".{_RUN}").write_text(json.dumps({"version": VERSION, "settings": settings}, indent=1))
        (workdir / f".{_RUN}").replace(workdir / _RUN)
        yield
    finally:
        lock.release()


def _read_settings(path: Path) -> dict[str, Any]:
    """A setting that is newer than the run had its default there."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] <= VERSION:
            return training_settings(defaults()) | stored["settings"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path}: not the record of a codedsi run; choose another folder") from None
    raise InputError(f"{path}: the run has format version {stored['version']}, from a newer codedsi")
