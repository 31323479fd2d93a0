"""Some checkpoints stack several layers' weights in one tensor. Here they are apart, so as to be sharded."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from codedsi_jax.parallel.deferred import Deferred

Fused = Mapping[str, tuple[str, ...]]  # From a piece of a tensor's name to those of its equal parts.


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
