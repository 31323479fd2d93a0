"""Between a model and tensors named as in PyTorch transformers."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from codedsi_jax.errors import InputError
from codedsi_jax.models.state import Model, assemble, named_arrays
from codedsi_jax.models.weights.files import Renames, checkpoint_name, write_json
from codedsi_jax.models.weights.tensor_files import write_tensors
from codedsi_jax.parallel.deferred import Deferred

# Some checkpoints stack several layers' weights in one tensor. Here they are apart, so as to be sharded.
Fused = Mapping[str, tuple[str, ...]]  # From a piece of a tensor's name to those of its equal parts.


def import_weights(
    make: Callable[..., Model],
    tensors: dict[str, Deferred],
    renames: Renames,
    unused: str,
    folder: Path,
    stored: str = "float32",
) -> Model:
    """Every parameter needs a tensor, and every tensor a parameter, but for those that match `unused`."""

    def fetch(name: str, shape: tuple[int, ...]) -> Deferred:
        key = checkpoint_name(name, renames)
        if key not in tensors:
            raise InputError(f"{folder}: the checkpoint lacks the weight {key}")
        given = tensors.pop(key)
        tensor = given.T if name.endswith("kernel") else given
        if tensor.shape != shape:
            raise InputError(
                f"{folder}: the weight {key} has shape {given.shape}, which config.json contradicts"
            )
        return tensor.astype(stored if tensor.ndim > 1 else np.float32)

    model = assemble(make, fetch)
    if extra := sorted(key for key in tensors if not re.fullmatch(unused, key)):
        raise InputError(f"{folder}: the checkpoint has {len(extra)} unexpected weights, such as {extra[0]}")
    return model


def check_options(
    raw: Mapping[str, Any], supported: Mapping[str, Sequence[Any]], path: Path | None = None
) -> None:
    """An option that changes the maths is honoured or refused by name."""
    for option, values in supported.items():
        if raw.get(option) not in values:
            choices = ", ".join(str(value) for value in values if value is not None) or "none"
            fault = f"{option} is {raw.get(option)!r}; supported here: {choices}"
            raise InputError(f"{path}: {fault}" if path else fault)


def exported_tensors(model: nnx.Module, renames: Renames) -> dict[str, Any]:
    return {
        checkpoint_name(name, renames): array.T if name.endswith("kernel") else array
        for name, array in named_arrays(model).items()
    }


def write_checkpoint(
    folder: Path, architecture: Mapping[str, Any], kind: str, tensors: dict[str, Any]
) -> None:
    """`kind` is the class of transformers that loads it."""
    dropped = ("_name_or_path", "torch_dtype", "auto_map")
    kept = {key: value for key, value in architecture.items() if key not in dropped}
    write_json(folder / "config.json", kept | {"architectures": [kind], "dtype": "float32"})
    write_tensors(folder / "model.safetensors", tensors)


def separated(tensors: dict[str, Deferred], table: Fused) -> dict[str, Deferred]:
    result = dict(tensors)
    for whole, parts in table.items():
        for name in [each for each in tensors if whole in each]:
            tensor = result.pop(name)
            shape = (tensor.shape[0] // len(parts), *tensor.shape[1:])
            for number, part in enumerate(parts):
                fetch = functools.partial(_part, tensor, number, len(parts))
                result[name.replace(whole, part)] = Deferred(shape, tensor.dtype, fetch)
    return result


def fused(tensors: dict[str, Any], table: Fused) -> dict[str, Any]:
    result = dict(tensors)
    for whole, parts in table.items():
        for name in [each for each in tensors if parts[0] in each]:
            pieces = [result.pop(name.replace(parts[0], part)) for part in parts]
            shape = (len(parts) * pieces[0].shape[0], *pieces[0].shape[1:])
            fetch = functools.partial(_stacked, pieces)
            result[name.replace(parts[0], whole)] = Deferred(shape, np.dtype(np.float32), fetch)
    return result


def _part(tensor: Deferred, number: int, count: int) -> np.ndarray:
    return np.array_split(tensor.fetch(), count)[number]


def _stacked(pieces: list[Any]) -> np.ndarray:
    return np.concatenate([np.asarray(each) for each in pieces])
