"""The runs of a sweep, and what the sweep asks of a launcher."""

import dataclasses
import hashlib
import os
import shlex
from collections.abc import Iterable, Sequence
from typing import Protocol

NOT_STARTED = "NOT_STARTED"
SUCCEEDED = "SUCCEEDED"
PREEMPTED_STATUS = 143


@dataclasses.dataclass(frozen=True)
class Run:
    name: str  # As in `codedsi/seed-0`.
    folder: str
    arguments: list[str]  # As tpu/launch takes them.
    version: str  # Changes with the arguments and with the config's values.


@dataclasses.dataclass(frozen=True)
class Job:
    """The latest attempt at a run's folder, as the launcher knows it."""

    state: str = NOT_STARTED
    id: str = ""
    version: str = ""
    is_active: bool = False


class Launcher(Protocol):
    """Queues runs, starts them again after a preemption, and frees their machines."""

    def check(self) -> None:
        """Raises `InputError` if the launcher cannot be used from this machine."""

    def describe(self, runs: Sequence[Run]) -> str:
        """What `submit` would hand over."""

    def submit(self, runs: Sequence[Run]) -> None: ...

    def jobs(self, runs: Sequence[Run]) -> list[Job]: ...


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def for_bash(words: Iterable[str]) -> str:
    """The words as one line of ASCII, which no launcher's handling of lines or encodings can change."""
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    if word.isascii() and word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
