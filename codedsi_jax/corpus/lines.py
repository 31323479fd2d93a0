"""A long sequence that stays on disk, so that a corpus need not fit in memory."""

import array
import copy
import functools
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, TypeVar, cast, overload

import numpy as np

Item = TypeVar("Item")
Other = TypeVar("Other")

_BYTES_IN_MEMORY = 2**26


class _Lines:
    """Lines of a file, which is opened when the first is asked for."""

    def __init__(self, open_file: Callable[[], IO[bytes]], starts: Any) -> None:
        self._open_file = open_file
        self._starts = starts

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        file = self._open_file()
        weakref.finalize(self, file.close)
        return file

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, number: int) -> bytes:
        self._file.seek(self._starts[number])
        return self._file.read(self._starts[number + 1] - self._starts[number])


class LazySequence(Sequence[Item]):
    """Parses a line of a file whenever it is asked for. Views share the file."""

    def __init__(self, lines: _Lines, parse: Callable[[bytes], Item]) -> None:
        self._lines = lines
        self._parse = parse
        self._numbers = np.arange(len(lines))

    @classmethod
    def of(cls, lines: Iterable[str], parse: Callable[[bytes], Item]) -> "LazySequence[Item]":
        """Reads `lines`, which are ASCII, once, into a temporary file."""
        file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        starts = array.array("q", [0])
        for line in lines:
            starts.append(starts[-1] + file.write(line.encode("ascii")))
        return cls.stored(lambda: file, starts, parse)

    @classmethod
    def stored(
        cls, open_file: Callable[[], IO[bytes]], starts: Any, parse: Callable[[bytes], Item]
    ) -> "LazySequence[Item]":
        """Line `n` of the file runs from byte `starts[n]` up to `starts[n + 1]`."""
        return cls(_Lines(open_file, starts), parse)

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> "LazySequence[Item]": ...

    def __getitem__(self, index: int | slice) -> "Item | LazySequence[Item]":
        if isinstance(index, slice):
            return self.take(index)
        return self._parse(self._lines[self._numbers[index]])

    def __iter__(self) -> Iterator[Item]:
        return map(self._parse, self.lines())

    def lines(self) -> Iterator[bytes]:
        return (self._lines[int(number)] for number in self._numbers)

    def take(self, index: np.ndarray | slice) -> "LazySequence[Item]":
        view = copy.copy(self)
        view._numbers = self._numbers[index]
        return view

    def map(self, function: Callable[[Item], Other]) -> "LazySequence[Other]":
        view = cast(LazySequence[Any], copy.copy(self))
        view._parse = lambda line: function(self._parse(line))
        return view
