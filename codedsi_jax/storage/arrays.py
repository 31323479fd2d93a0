"""A safetensors file of which only what is used is read."""

import json
import math
import mmap
import os
import weakref
from pathlib import Path

import numpy as np

_DTYPES = {"F32": "<f4", "I32": "<i4", "I64": "<i8", "BOOL": "?"}


class OnDisk:
    """For a file that this package wrote and has checked. It stays open, and so outlives its removal."""

    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        self._mapped = mmap.mmap(self._file, 0, access=mmap.ACCESS_READ)
        self._data_start = 8 + int.from_bytes(self._mapped[:8], "little")
        self._header = json.loads(self._mapped[8 : self._data_start])

    def __contains__(self, name: str) -> bool:
        return name in self._header

    def __getitem__(self, name: str) -> np.ndarray:
        """A view, whose pages are read when they are touched."""
        entry = self._header[name]
        start = self._data_start + entry["data_offsets"][0]
        flat = np.frombuffer(self._mapped, _DTYPES[entry["dtype"]], math.prod(entry["shape"]), start)
        return flat.reshape(entry["shape"])

    def rows(self, name: str, numbers: np.ndarray) -> np.ndarray:
        """Of a matrix. Touching a view in many places would also map all the pages around those."""
        matrix = self[name]
        start = self._data_start + self._header[name]["data_offsets"][0]
        size = matrix.strides[0]
        breaks = np.flatnonzero(np.diff(numbers) != 1) + 1
        firsts = numbers[np.append(0, breaks)].tolist()
        counts = np.diff([0, *breaks, len(numbers)]).tolist()
        runs = zip(firsts, counts, strict=True)
        content = b"".join(os.pread(self._file, count * size, start + first * size) for first, count in runs)
        return np.frombuffer(content, matrix.dtype).reshape(len(numbers), -1)
