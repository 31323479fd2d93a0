"""Between a model and tensors named as in PyTorch transformers."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx

from codedsi_jax.errors import InputError
from codedsi_jax.models.state import Model, assemble, named_arrays
from codedsi_jax.models.weights.files import write_json
from codedsi_jax.models.weights.renames import Renames, checkpoint_name
from codedsi_jax.models.weights.tensor_files import write_tensors
from codedsi_jax.parallel.deferred import Deferred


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
