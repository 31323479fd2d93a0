"""The one way to keep finished work, so that an interrupted or repeated command does not do it again."""

import dataclasses
import io
import itertools
import json
import logging
import zipfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from codedsi_jax import storage
from codedsi_jax.errors import InputError
from codedsi_jax.parallel import hosts
from codedsi_jax.parallel.hosts import Value
from codedsi_jax.progress import Advance, progress
from codedsi_jax.storage import Place
from codedsi_jax.storage.digests import first_equals, json_digest

log = logging.getLogger(__name__)

_SLICE = 4096
_ABSENT_OR_DAMAGED = (
    FileNotFoundError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    RuntimeError,  # JSON that is nested too deep, or a zip file with flags that we never set.
    zipfile.BadZipFile,
)

Work = Callable[[Sequence[Any], Advance], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Kept:
    """A result in a file: a list of arrays if its name ends in `.npz`, and otherwise a JSON value.

    `key` is a digest of all that decides the result. It needs none if its path says as much.
    """

    path: Place
    key: str = ""

    def read(self) -> Any:
        """None if the file is absent, damaged, or has another key. A zip file checks its own content."""
        try:
            content = self.path.read_bytes()
            if self.path.suffix == ".npz":
                arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
                return list(arrays.values()) if arrays.pop("key") == self.key else None
            stored = json.loads(content)
            return stored[self.key] if self.key else stored
        except _ABSENT_OR_DAMAGED:
            return None

    def write(self, value: Any) -> None:
        if self.path.suffix == ".npz":
            buffer = io.BytesIO()
            arrays = {f"arr_{number}": array for number, array in enumerate(value)}
            np.savez(buffer, **arrays, key=self.key)  # The key is last, so a shortened listing lacks it.
            storage.write(self.path, buffer.getvalue())
        else:
            storage.write(self.path, json.dumps({self.key: value} if self.key else value).encode())

    def get(self, work: Callable[[], Value]) -> Value:
        """On this host alone."""
        value = self.read()
        if value is None:
            if self.path.is_file():
                log.info("%s was from other data or damaged, so is made again", self.path)
            value = work()
            self.write(value)
        return value

    def get_once(self, work: Callable[[], Value]) -> Value:
        """The leader works, and all hosts get its JSON value."""
        return hosts.once(lambda: self.get(work))

    def get_together(self, work: Callable[[], Value]) -> Value:
        """For work that needs every host, and gives all the same result."""
        value = self.read()
        if any(hosts.gather(value is None)):
            value = work()
            hosts.once(lambda: self.write(value))
        return value

    def written(self) -> Any:
        """What this host or another has just kept."""
        value = self.read()
        if value is None:
            raise InputError(f"{self.path}: what was just written there cannot be read; run again")
        return value


def in_slices(work: Work, items: Sequence[Any], label: str, folder: Place | None) -> np.ndarray:
    """One row for each of `items`, which are JSON values. Equal items are worked on once, and so tie exactly.

    The hosts share the slices out, so `work` must use this host's devices alone. `folder` keeps the slices,
    and must serve this `work` alone. With none, every host does all the work.
    """
    firsts = first_equals(json.dumps(item).encode() for item in items)
    distinct = np.unique(firsts)
    slices = np.split(distinct, range(_SLICE, len(distinct), _SLICE))
    own = slices if folder is None else hosts.share(slices)
    parts = ([items[number] for number in numbers] for numbers in own)
    with progress(label, sum(map(len, own))) as advance:
        if folder is None:
            return _rows(firsts, slices, (work(part, advance) for part in parts))
        names = [_keep_slice(work, part, advance, folder) for part in parts]
    return _rows(firsts, slices, (Kept(folder / name).written()[0] for name in hosts.gather_shares(names)))


def _rows(firsts: np.ndarray, slices: list[np.ndarray], results: Iterator[np.ndarray]) -> np.ndarray:
    """Holds one slice's result at a time, and not all of them twice."""
    first = next(results)
    rows = np.empty((len(firsts), *first.shape[1:]), first.dtype)
    for numbers, result in zip(slices, itertools.chain([first], results), strict=True):
        rows[numbers] = result
    repeats = np.flatnonzero(firsts != np.arange(len(firsts)))
    rows[repeats] = rows[firsts[repeats]]
    return rows


def _keep_slice(work: Work, part: list[Any], advance: Advance, folder: Place) -> str:
    kept = Kept(folder / f"{json_digest(part)}.npz")
    if kept.read() is None:
        kept.write([work(part, advance)])
    else:
        advance(len(part), "")
    return kept.path.name
