"""Keeps a run's documents in its work folder, as they were read, so a restart need not read them again."""

import contextlib
import hashlib
import io
import json
import logging
import zipfile
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from codedsi_jax import storage, version
from codedsi_jax.corpus.digests import json_digest
from codedsi_jax.corpus.records import Document, from_line
from codedsi_jax.corpus.shelf import Shelf
from codedsi_jax.errors import InputError
from codedsi_jax.parallel import hosts
from codedsi_jax.storage import Place

log = logging.getLogger(__name__)

VERSION = 3  # Raise it when a reader's results change: what was kept is then read again.

_RECORD = "documents.json"
_DAMAGE = (OSError, EOFError, ValueError, KeyError, TypeError, RecursionError, zipfile.BadZipFile)


class Input(NamedTuple):
    shelves: dict[str, Shelf[Document]]
    facts: dict[str, Any]  # JSON values that it takes a pass over the documents to learn.


def input_key(*origin: Any) -> str:
    """`origin` is the JSON values that decide what is read: the sources' digests, and the settings."""
    return json_digest([VERSION, version.VERSION, *origin])


class KeptInput:
    """With no `key`, a source cannot be recognised. It is then read each time, and nothing is kept."""

    def __init__(self, folder: Place, key: str | None) -> None:
        self._folder = folder
        self._key = key
        self._fresh: Input | None = None

    def get(self, read: Callable[[], Input]) -> Input:
        """Writes nothing, as the work folder may turn out to be another run's."""
        if self._key:
            with contextlib.suppress(*_DAMAGE):
                return self._load()
        self._fresh = read()
        return self._fresh

    def keep(self) -> None:
        """For when the folder is this run's."""
        if not self._key or not hosts.is_leader():
            return
        if self._fresh is None:
            log.info("the documents were not read again: they are kept in %s", self._folder)
            return
        if (self._folder / _RECORD).is_file():
            log.info("the documents in %s were from other data or damaged, so were read again", self._folder)
        (self._folder / _RECORD).unlink(missing_ok=True)
        digests = {name: self._write(name, shelf) for name, shelf in self._fresh.shelves.items()}
        record = {"version": VERSION, "key": self._key, "digests": digests, "facts": self._fresh.facts}
        storage.write(self._folder / _RECORD, json.dumps(record).encode())

    def _write(self, name: str, shelf: Shelf[Document]) -> str:
        total = hashlib.sha256()
        starts = [0]
        with storage.writing(self._folder / f"{name}.jsonl") as file:
            for line in shelf.lines():
                file.write(line)
                total.update(line)
                starts.append(starts[-1] + len(line))
        buffer = io.BytesIO()
        np.savez(buffer, starts=starts)  # A zip file checks its own content.
        storage.write(self._folder / f"{name}.npz", buffer.getvalue())
        return total.hexdigest()

    def _load(self) -> Input:
        record = json.loads((self._folder / _RECORD).read_bytes())
        if record["key"] != self._key:
            raise ValueError(record["key"])
        shelves = {name: self._shelf(name, digest) for name, digest in record["digests"].items()}
        return Input(shelves, record["facts"])

    def _shelf(self, name: str, digest: str) -> Shelf[Document]:
        """From a bucket the lines come only if they are needed. With its tokens, a run can start without."""
        starts = np.load(io.BytesIO((self._folder / f"{name}.npz").read_bytes()))["starts"]
        path = self._folder / f"{name}.jsonl"
        if storage.is_bucket(path):
            return Shelf.stored(lambda: _opened(path, digest), starts, from_line)
        file = _opened(path, digest)
        return Shelf.stored(lambda: file, starts, from_line)


def _opened(path: Place, digest: str) -> IO[bytes]:
    file = (storage.local(path.parent, [path.name]) / path.name).open("rb")
    if hashlib.file_digest(file, "sha256").hexdigest() != digest:
        file.close()
        raise InputError(f"{path}: this copy of the documents is damaged; remove its folder, and run again")
    return file
