"""Fails or interrupts a command, or takes what a kill would leave, at each change that it makes to a folder.

Python's audit events show each opening for writing, rename and removal. What a library's compiled code
writes by itself lies between two of them.
"""

import contextlib
import dataclasses
import errno
import functools
import io
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from codedsi_jax import storage
from codedsi_jax.cli.main import main

_CHANGES = ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir")
_ERRORS: dict[str, Callable[[], BaseException]] = {
    "failed": lambda: OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
    "interrupted": KeyboardInterrupt,
}
_MET = "killed, and met by a second command,"

_watchers: list[Callable[[str, tuple[Any, ...]], None]] = []


@dataclasses.dataclass(frozen=True)
class Job:
    arguments: Sequence[object]
    folder: Path  # What the command writes. It may hold an old state, or not exist.
    state: Callable[[], object]  # What a user would find there.
    second: Sequence[object] = ()  # Another command on that folder, which must leave its checkpoints alone.


def run(job: Job) -> int:
    """A traceback is an exception here."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return main(list(map(str, job.arguments)))


@functools.cache
def _listen() -> None:
    def hook(event: str, given: tuple[Any, ...]) -> None:
        if _watchers and event in _CHANGES:
            _watchers[0](event, given)

    sys.addaudithook(hook)


@contextlib.contextmanager
def _before_each_change(folder: Path, act: Callable[[], None]) -> Iterator[None]:
    lock = threading.RLock()
    is_acting = False

    def watch(event: str, given: tuple[Any, ...]) -> None:
        nonlocal is_acting
        if isinstance(given[0], int) or (event == "open" and not given[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        path = Path(os.fsdecode(given[0]))
        if event in ("os.remove", "os.rmdir") and given[1] not in (None, -1):  # Within an open folder.
            path = Path(f"/proc/self/fd/{given[1]}").resolve() / path
        if not path.is_relative_to(folder) or (event == "os.mkdir" and path.exists()):
            return
        with lock:
            if is_acting:
                return
            is_acting = True
            try:
                act()
            finally:
                is_acting = False

    _listen()
    _watchers.append(watch)
    try:
        yield
    finally:
        _watchers.clear()


def _copy(source: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    if source.exists():
        with contextlib.suppress(shutil.Error):  # A library's own thread renamed one of its drafts.
            shutil.copytree(source, target)


def _run_failing(job: Job, number: int, error: BaseException) -> None:
    changes = 0

    def fail_once() -> None:
        nonlocal changes
        changes += 1
        if changes == number + 1:
            raise error

    with _before_each_change(job.folder, fail_once):
        run(job)


def _checkpoints(folder: Path) -> set[Path]:
    """The whole ones, apart from any that were being removed."""
    marks = folder.rglob("commit_success.txt")
    return {path for path in marks if storage.DRAFT not in str(path)}


def _fault_of_second(job: Job) -> str:
    before = _checkpoints(job.folder)
    run(dataclasses.replace(job, arguments=job.second))
    return "" if before <= _checkpoints(job.folder) else "the second command removes checkpoints"


def sweep(job: Job, scratch: Path, choose: Callable[[int], Sequence[int]] = range) -> tuple[int, list[str]]:
    """How many changes the job makes, and what went wrong at those that `choose` picks of so many."""
    old = job.state()
    _copy(job.folder, scratch / "start")
    killed: list[Path] = []

    def keep() -> None:
        killed.append(scratch / str(len(killed)))
        _copy(job.folder, killed[-1])

    with _before_each_change(job.folder, keep):
        if status := run(job):
            raise SystemExit(f"{job.arguments} ends with status {status}")
    new = job.state()

    def fault_after(number: int, mishap: str) -> str:
        _copy(scratch / "start" if mishap in _ERRORS else killed[number], job.folder)
        if mishap in _ERRORS:
            _run_failing(job, number, _ERRORS[mishap]())
        if mishap == _MET:
            return _fault_of_second(job)
        if job.state() not in (old, new):
            return "neither the old state nor the new"
        if status := run(job):
            return f"the rerun ends with status {status}"
        if job.state() != new:
            return "the rerun gives another result"
        return "old data stays" if len(list(job.folder.glob("data-*"))) > 1 else ""

    faults = []
    mishaps = [*_ERRORS, "killed", _MET] if job.second else [*_ERRORS, "killed"]
    for number in choose(len(killed)):
        for mishap in mishaps:
            try:
                fault = fault_after(number, mishap)
            except Exception as error:
                fault = f"a traceback: {error!r}"
            if fault:
                faults.append(f"{mishap} at change {number}: {fault}")
    return len(killed), faults
