"""Keeps every generation on disk, by model, prompt, settings and sample number."""

import contextlib
import dataclasses
import json
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from codedsi_jax.errors import InputError
from codedsi_jax.generation.requests import TOO_LONG, Generation, Generator, Request, Sampling
from codedsi_jax.generation.settings import GeneratorSettings
from codedsi_jax.parallel import hosts
from codedsi_jax.progress import progress
from codedsi_jax.storage import cache_folder
from codedsi_jax.storage.digests import digest_of

log = logging.getLogger(__name__)

_FILE = "generations-v1.sqlite"
_REQUESTS_AT_ONCE = 4096


class CachedGenerator:
    """With several hosts, the leader's cache serves all."""

    def __init__(self, generator: Generator, folder: Path) -> None:
        self._generator = generator
        self._path = folder / _FILE

    def __call__(self, requests: Sequence[Request], sampling: Sampling, label: str) -> list[Generation]:
        results: list[Generation] = []
        all_keys = [sampling.key(request, self._generator.identity) for request in requests]
        hosts.check_same({"the prompts or the generator": digest_of(all_keys)})
        with progress(label, len(requests)) as advance, self._opened() as database:
            for start in range(0, len(requests), _REQUESTS_AT_ONCE):
                part = requests[start : start + _REQUESTS_AT_ONCE]
                keys = all_keys[start : start + _REQUESTS_AT_ONCE]
                found = _read(database, keys)
                missing = {key: each for key, each in zip(keys, part, strict=True) if key not in found}
                advance(len(part) - len(missing), "")
                for key, generation in self._generated(missing, sampling):
                    found[key] = generation
                    if generation.fault != TOO_LONG:  # A server may come back with a longer context.
                        _write(database, key, generation)
                    advance(1, "")
                results += [found[key] for key in keys]
        return results

    def _generated(
        self, requests: dict[bytes, Request], sampling: Sampling
    ) -> Iterator[tuple[bytes, Generation]]:
        """Each generation with its request's key. With no requests, no model is loaded."""
        if not requests:
            return
        keys = list(requests)
        for place, generation in self._generator.generate(list(requests.values()), sampling):
            yield keys[place], generation

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """Each row is committed as it is written."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch(0o600)  # Replies quote the user's code.
        name = self._path if hosts.is_leader() else ":memory:"
        try:
            with contextlib.closing(sqlite3.connect(name, timeout=60, isolation_level=None)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS kept (key BLOB PRIMARY KEY, generation TEXT)")
                yield database
        except sqlite3.Error as error:
            raise InputError(f"{self._path}: the cache of generations cannot be used: {error}") from None


def _write(database: sqlite3.Connection, key: bytes, generation: Generation) -> None:
    stored = json.dumps(dataclasses.astuple(generation))
    database.execute("INSERT OR REPLACE INTO kept VALUES (?, ?)", (key, stored))


def _read(database: sqlite3.Connection, keys: list[bytes]) -> dict[bytes, Generation]:
    query = "SELECT generation FROM kept WHERE key = ?"
    rows = hosts.once(lambda: [database.execute(query, (key,)).fetchone() for key in keys])
    stored = {key: json.loads(row[0]) for key, row in zip(keys, rows, strict=True) if row}
    return {key: Generation(text, tuple(logprobs), fault) for key, (text, logprobs, fault) in stored.items()}


def open_generator(settings: GeneratorSettings) -> CachedGenerator:
    """Text goes to a server only if the settings name one."""
    folder = Path(settings.cache).expanduser() if settings.cache else cache_folder()
    if settings.server:
        if hosts.count() > 1:
            raise InputError("config.generator.server is for a run on one host")
        from codedsi_jax.generation.server import ServerGenerator  # Each kind is slow to import.

        return CachedGenerator(ServerGenerator(settings), folder)
    from codedsi_jax.generation.local import LocalGenerator

    return CachedGenerator(LocalGenerator(settings), folder)
