"""Reads `pytorch_model.bin` without PyTorch, and without running any code that its pickle names."""

import collections
import dataclasses
import os
import pickle
import pickletools
import struct
import weakref
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np

_STORAGE_TYPES = {
    "FloatStorage": np.float32,
    "DoubleStorage": np.float64,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}


@dataclasses.dataclass(frozen=True)
class _View:
    """A tensor whose storage has not been read yet."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def of(self, flat: np.ndarray) -> np.ndarray:
        # The constructor refuses a view that reaches outside its buffer.
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.ndarray(self.shape, flat.dtype, flat.view(np.uint8), self.offset * flat.itemsize, strides)


def _check_sizes(file: IO[bytes]) -> None:
    """`pickle` takes the memory that a file asks for, and one damaged number can ask for 64 GiB."""
    start = file.tell()
    for count, (operation, number, _) in enumerate(pickletools.genops(file)):
        if operation.name.endswith("PUT") and isinstance(number, int) and number > count + 1:
            raise pickle.UnpicklingError("it numbers more objects than it holds")
    file.seek(start)


class _Unpickler(pickle.Unpickler):
    """Knows only the few names that a dictionary of tensors needs."""

    def __init__(self, file: IO[bytes]) -> None:
        _check_sizes(file)
        super().__init__(file)
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: _View(storage, offset, shape, strides)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name in _STORAGE_TYPES:
            return name
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not part of a tensor")

    def persistent_load(self, identifier: Any) -> str:
        _, storage_type, key, *_ = identifier
        self.dtypes[key] = np.dtype(_STORAGE_TYPES[storage_type])
        return key


ReadStorage = Callable[[str], np.ndarray]


def open_torch_file(path: Path) -> tuple[dict[str, tuple[int, ...]], Callable[[str], np.ndarray]]:
    """Each tensor's shape, and what reads a tensor by its name. The file stays open as long as that lives."""
    file = path.open("rb")

    def read(name: str) -> np.ndarray:
        return views[name].of(read_storage(views[name].storage))

    weakref.finalize(read, file.close)
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    views, read_storage = _open_zip(file) if is_zip else _open_legacy(file)
    return {name: tuple(view.shape) for name, view in views.items()}, read


def _open_zip(file: IO[bytes]) -> tuple[dict[str, _View], ReadStorage]:
    archive = zipfile.ZipFile(file)
    root = archive.namelist()[0].partition("/")[0]
    unpickler = _Unpickler(archive.open(f"{root}/data.pkl"))
    views = unpickler.load()
    return views, lambda key: np.frombuffer(archive.read(f"{root}/data/{key}"), unpickler.dtypes[key])


def _open_legacy(file: IO[bytes]) -> tuple[dict[str, _View], ReadStorage]:
    """Before PyTorch 1.6: three pickles of header, the tensors, the storages' keys, then the storages."""
    for _ in range(3):
        _Unpickler(file).load()
    unpickler = _Unpickler(file)
    views = unpickler.load()
    spans = {}
    for key in _Unpickler(file).load():
        (count,) = struct.unpack("<q", file.read(8))
        size = count * unpickler.dtypes[key].itemsize
        spans[key] = file.tell(), size
        file.seek(size, os.SEEK_CUR)
    if file.tell() > file.seek(0, os.SEEK_END):
        raise EOFError("the file ends before its tensors do")

    def read_storage(key: str) -> np.ndarray:
        start, size = spans[key]
        file.seek(start)
        return np.frombuffer(file.read(size), unpickler.dtypes[key])

    return views, read_storage
