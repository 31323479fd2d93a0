"""Writes an index folder so that a reader sees the old index or the new one, whole."""

import contextlib
import dataclasses
import logging
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import safetensors
from ml_collections import ConfigDict

from codedsi_jax import storage
from codedsi_jax.corpus.digests import json_digest
from codedsi_jax.errors import InputError
from codedsi_jax.index.manifest import MANIFEST, DamagedIndexError, Manifest, checksums, read_manifest
from codedsi_jax.index.opening import DEFAULT_INDEX, WORDS, WORK
from codedsi_jax.index.origin import ORIGIN, record_origin
from codedsi_jax.index.settings import stored_values
from codedsi_jax.parallel import hosts
from codedsi_jax.settings.values import as_config
from codedsi_jax.storage import Place, access
from codedsi_jax.training import workdir as runs
from codedsi_jax.training.snapshot import is_snapshot, take_snapshot

log = logging.getLogger(__name__)

_LOCK = ".codedsi-lock"
_GITIGNORE = ".gitignore"
REPLACES = "replaces"  # In a job: the fingerprint of the index that the user let it replace.
_DATA = re.compile(r"data-[0-9a-f]{16}")


@dataclasses.dataclass(frozen=True)
class Draft:
    """An index being written. Nothing in it is visible before `publish`."""

    folder: Place
    staging: Path  # Becomes the data folder. The leader alone fills it.
    permitted: int  # The permission bits that its sources allow.

    def workdir(self, config: ConfigDict, data: str, *, force: bool = False) -> Place:
        """Kept if the build does not finish, for the next try with the same config and digest of the data."""
        settings = runs.run_settings(config, data)
        path = self.folder / WORK / hosts.once(lambda: _start_job(self.folder, settings, force))
        hosts.check_shared(path)
        return path

    def take_snapshot(self, run: Place, workdir: Place, config: ConfigDict, data: str) -> int:
        """Fills `workdir` from the unfinished build in the folder `run`. Returns its last saved step."""
        settings = runs.run_settings(config, data)

        def take() -> int:
            if not (run / WORK).is_dir() or not jobs(run):
                raise InputError(f"{run}: no build is in progress here")
            nearest = min(jobs(run), key=lambda job: len(runs.changed(job, settings)))
            return take_snapshot(nearest, workdir, settings)

        return hosts.once(take)

    def hide_from_git(self) -> None:
        if not (self.folder / _GITIGNORE).exists():
            storage.write(self.folder / _GITIGNORE, b"*\n")

    def publish(
        self,
        config: ConfigDict,
        report: dict[str, Any],
        workdir: Place | None,
        origin: str | None = None,
        *,
        keeps_workdir: bool = False,
    ) -> None:
        """Then removes the unfinished work here, but for the checkpoints of other builds."""

        def publish() -> None:
            manifest = self.publish_alone(config, report)
            _clear_work(self.folder, workdir, keeps_workdir)
            record_origin(self.folder, origin, manifest)

        hosts.gather()  # No host reads the work folder any more.
        hosts.once(publish)

    def publish_alone(self, config: ConfigDict, report: dict[str, Any]) -> Manifest:
        """For the leader, without the other hosts."""
        settings = as_config(stored_values(config)).to_dict()
        manifest = Manifest(config.method, settings, report, checksums(self.staging))
        # As the umask has it. Some libraries write for the owner.
        mode = self.staging.stat().st_mode & 0o666 & self.permitted
        # File by file: a rebuild with the same result has the same data folder, which readers may be using.
        for name in manifest.files:
            (self.staging / name).chmod(mode)
            storage.move(self.staging / name, self.folder / manifest.data_folder / name)
        storage.write(self.folder / MANIFEST, manifest.to_json().encode())
        remove_leftovers(self.folder, manifest)
        return manifest


def _clear_work(folder: Place, own: Place | None, keeps_own: bool) -> None:
    storage.remove(folder / WORDS)
    for job in jobs(folder):
        if job != own and runs.has_checkpoints(job) and not is_snapshot(job):
            log.info("%s has the checkpoints of another build, which stay until you remove them", job)
            continue
        for name in storage.files(job):
            parts = name.split("/")
            if runs.LOGS in parts:
                parts.remove(runs.LOGS)
                storage.copy(job / name, folder.joinpath(runs.LOGS, job.name, *parts))
        if job != own or not keeps_own:
            storage.remove(job)
    if not keeps_own:
        storage.remove(input_folder(folder) if jobs(folder) else folder / WORK)


def remove_leftovers(folder: Place, manifest: Manifest) -> None:
    """Old data, and the drafts of a process that was killed. The folder must be locked."""
    for entry in list(folder.iterdir()):
        is_old_data = _DATA.fullmatch(entry.name) and entry.name != manifest.data_folder
        if is_old_data or (entry.name.endswith(storage.DRAFT) and entry.is_dir()):
            storage.remove(entry)
        elif entry.name.endswith(storage.DRAFT):
            entry.unlink()


def jobs(folder: Place) -> list[Place]:
    return list((folder / WORK).glob("job-*"))


def input_folder(folder: Place) -> Place:
    """Where an unfinished build keeps its documents."""
    return folder / WORK / "input"


def _start_job(folder: Place, settings: dict[str, Any], force: bool) -> str:
    """The name of the job with these settings.

    One that has trained on this data with other settings stands in the way: a flag was probably forgotten.
    """
    differences = {job: runs.changed_but_for_length(job, settings) for job in jobs(folder)}
    # A job that an earlier release began is named after the settings that there were then.
    same = [job for job, differing in differences.items() if not differing]
    path = same[0] if same else folder / WORK / f"job-{json_digest(settings)[:16]}"
    for other, differing in differences.items():
        if other == path or (same and runs.has_checkpoints(path)):
            continue
        if (
            runs.has_checkpoints(other)
            and runs.DATA not in differing
            and not is_snapshot(other)
            and not force
        ):
            raise InputError(
                f"{other}: the build that left these checkpoints differs in {', '.join(differing)}; "
                "resume it with its own settings, choose another folder, or pass --force"
            )
        log.info("the unfinished build here had another corpus or config, so this one does not resume it")
    if is_snapshot(path):  # One that was interrupted.
        storage.remove(path)
    runs.record(path, settings)
    return path.name


@contextlib.contextmanager
def draft(folder: Place, sources: Iterable[Path] = ()) -> Iterator[Draft]:
    """Locks `folder` for one build, unless it is in a bucket. `sources` are the files that it will copy."""
    check_writable(folder)
    is_local = hosts.is_leader() and not storage.is_bucket(folder)
    try:
        with _locked(Path(folder)) if is_local else tempfile.TemporaryDirectory(prefix="codedsi-") as staging:
            yield Draft(folder, Path(staging), restrict(folder, sources))
    except safetensors.SafetensorError as error:  # It has no OSError for a full disk.
        raise OSError(f"{folder}: {error}") from None


def restrict(folder: Place, sources: Iterable[Path]) -> int:
    """Closes the index to whoever cannot read all of `sources`. Returns the permission bits that are left."""
    if not hosts.is_leader() or storage.is_bucket(folder):
        return access.ANYONE
    path = Path(folder).resolve()
    permitted = access.permitted(sources, path)
    access.restrict([path, *path.glob("data-*/**/*")], permitted)
    return permitted


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[Path]:
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        log.info("waiting for another build of %s", folder)
        lock.acquire()
    work = folder / WORK
    try:
        shutil.rmtree(work / "staging", ignore_errors=True)
        (work / "staging").mkdir(parents=True)
        yield work / "staging"
    finally:
        shutil.rmtree(work / "staging", ignore_errors=True)
        with contextlib.suppress(OSError):  # What an unfinished build leaves goes only if it is empty.
            for job in jobs(folder):
                if set(storage.files(job)) <= {runs.RUN, REPLACES}:
                    storage.remove(job)
            if not jobs(folder):
                storage.remove(input_folder(folder))
                storage.remove(folder / WORDS)
            work.rmdir()
            if is_new:
                (folder / _LOCK).unlink(missing_ok=True)
                if not (folder / MANIFEST).exists():
                    (folder / _GITIGNORE).unlink(missing_ok=True)
                folder.rmdir()
        lock.release()


def is_busy(folder: Path) -> bool:
    """Whether a build or an update is writing there."""
    _refuse_links(folder)
    try:
        with filelock.FileLock(folder / _LOCK, blocking=False):
            return False
    except filelock.Timeout:
        return True


def check_writable(folder: Place) -> None:
    """Refuses a place that holds anything but an index of this version or its unfinished build."""
    if not storage.is_bucket(folder):
        _refuse_links(Path(folder))
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder}: is a file; an index needs a folder")
    names = {entry.name for entry in folder.iterdir()}
    if runs.RUN in names and MANIFEST not in names:
        raise InputError(f"{folder}: is the work folder of a training run, and not an index; choose another")
    ours = set(filter(_is_ours, names))
    if MANIFEST in names:
        try:
            read_manifest(folder)
            return
        except DamagedIndexError:
            if ours - {_GITIGNORE}:
                return
    if names - ours and not names & {_LOCK, WORK}:
        raise InputError(f"{folder}: the folder is not empty and is not an index; choose another")


def _is_ours(name: str) -> bool:
    return (
        name in (_LOCK, WORK, ORIGIN, _GITIGNORE)
        or bool(_DATA.fullmatch(name))
        or name.endswith(storage.DRAFT)
    )


def _refuse_links(folder: Path) -> None:
    """The folder itself may be a link if the user chose its name."""
    if folder.name == DEFAULT_INDEX and folder.is_symlink():
        raise InputError(f"{folder}: is a link, which could lead to other files; name the folder itself")
    if folder.is_dir():
        written = (
            each for each in folder.iterdir() if _is_ours(each.name) or each.name in (MANIFEST, runs.LOGS)
        )
        access.refuse_links(written)
