"""Tells whether two spellings of a path, perhaps typed in different folders, name the same place."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from codedsi_jax import storage
from codedsi_jax.settings.declare import SourceSetting
from codedsi_jax.settings.schema import declared
from codedsi_jax.storage import Place, access

# As in `mbpp:FOLDER@test`.
_DATA_SET = re.compile(r"(?P<kind>[\w-]+:)(?P<path>.+?)(?P<split>@[^/@]*)?")


def seen_from(workdir: Place, spelling: str) -> str:
    """One spelling for a source or a model, whatever the current folder. A name on the hub stays as it is.

    A path is given from `workdir`, so that the two can be moved together.
    """
    own = _from_workdir(workdir, spelling)
    if own is not None:
        return own
    data_set = _DATA_SET.fullmatch(spelling)
    path = _from_workdir(workdir, data_set["path"]) if data_set else None
    if data_set is None or path is None:
        return spelling
    return data_set["kind"].lower() + path + (data_set["split"] or "")


def _from_workdir(workdir: Place, spelling: str) -> str | None:
    """None if nothing on this machine has that path."""
    path = os.path.expanduser(spelling)  # noqa: PTH111  Path raises for a user who does not exist.
    if not os.path.exists(path):  # noqa: PTH110  Path raises for a name that is too long.
        return None
    resolved = Path(path).resolve()
    if storage.is_bucket(workdir):
        return str(resolved)
    return "./" + Path(os.path.relpath(resolved, Path(workdir).resolve())).as_posix()


def files_of(source: str) -> Iterator[Path]:
    """What a corpus file, a data set or a folder has on this machine."""
    data_set = _DATA_SET.fullmatch(source)
    for spelling in [source, data_set["path"]] if data_set else [source]:
        if os.path.exists(path := os.path.expanduser(spelling)):  # noqa: PTH110, PTH111
            yield from access.tree(Path(path).resolve())


def local_files(values: Mapping[str, Any]) -> Iterator[Path]:
    """Of all the settings that name a source."""
    settings = declared()
    for key, value in values.items():
        if value and isinstance(settings.get(key), SourceSetting):
            yield from files_of(value)
