"""Writes an index folder so that a reader sees the old index or the new one, whole."""

import contextlib
import dataclasses
import logging
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from codedsi_jax.errors import InputError
from codedsi_jax.index.manifest import MANIFEST, DamagedIndexError, Manifest, read_manifest

log = logging.getLogger(__name__)

_LOCK = ".codedsi-lock"
_WORK = ".codedsi-work"
_DATA = re.compile(r"data-[0-9a-f]{16}")


@dataclasses.dataclass(frozen=True)
class Draft:
    """An index being written. Nothing in it is visible before `publish`."""

    folder: Path
    staging: Path  # Becomes the data folder.

    def workdir(self, job: str) -> Path:
        """Kept if the build does not finish, for the next try at the same `job`."""
        path = self.folder / _WORK / f"job-{job[:16]}"
        path.mkdir(exist_ok=True)
        if any(other != path for other in path.parent.glob("job-*")):
            log.info("the unfinished build here had another corpus or config, so this one does not resume it")
        return path

    def publish(self, manifest: Manifest) -> None:
        draft_manifest = self.folder / _WORK / MANIFEST
        draft_manifest.write_text(manifest.to_json(), encoding="ascii")
        # File by file: a rebuild with the same result has the same data folder, which readers may be using.
        for name in manifest.files:
            target = self.folder / manifest.data_folder / name
            target.parent.mkdir(parents=True, exist_ok=True)
            _move(self.staging / name, target)
        _move(draft_manifest, self.folder / MANIFEST)
        for entry in self.folder.iterdir():
            if entry.name == _WORK or (_DATA.fullmatch(entry.name) and entry.name != manifest.data_folder):
                shutil.rmtree(entry)


@contextlib.contextmanager
def draft(folder: Path) -> Iterator[Draft]:
    """Locks `folder` for one build."""
    check_writable(folder)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        log.info("waiting for another build of %s", folder)
        lock.acquire()
    work = folder / _WORK
    try:
        shutil.rmtree(work / "staging", ignore_errors=True)
        (work / "staging").mkdir(parents=True)
        yield Draft(folder, work / "staging")
    finally:
        shutil.rmtree(work / "staging", ignore_errors=True)
        with contextlib.suppress(OSError):  # What an unfinished build leaves goes only if it is empty.
            for path in (*work.glob("job-*"), work):
                path.rmdir()
            if is_new:
                (folder / _LOCK).unlink(missing_ok=True)
                folder.rmdir()
        lock.release()


def check_writable(folder: Path) -> None:
    """Refuses a place that holds anything but an index of this version or its unfinished build."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder}: is a file; an index needs a folder")
    names = {entry.name for entry in folder.iterdir()}
    ours = {name for name in names if name in (_LOCK, _WORK) or _DATA.fullmatch(name)}
    if MANIFEST in names:
        try:
            read_manifest(folder)
            return
        except DamagedIndexError:
            if ours:
                return
    if names - ours and _LOCK not in names:
        raise InputError(f"{folder}: the folder is not empty and is not an index; choose another")


def _move(source: Path, target: Path) -> None:
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    source.replace(target)
