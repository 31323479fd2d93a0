"""Inference on all devices: each holds the whole model, and works on its own rows."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from codedsi_jax.parallel import chips
from codedsi_jax.parallel import mesh as meshes

ROWS = "rows"


def device_count() -> int:
    return len(meshes.devices())


def is_cpu() -> bool:
    return meshes.devices()[0].platform == "cpu"


def row_mesh(devices: Sequence[Any]) -> Mesh:
    return Mesh(np.array(devices), (ROWS,))


class OverRows:
    """Runs `function(shared, *rows, **static)`, whose results have a row for each that it is given.

    By default it runs on the devices of all hosts. Then every host passes the same arrays,
    and gets all the results.
    """

    def __init__(
        self, function: Callable[..., Any], shared: Any, devices: Sequence[Any] | None = None
    ) -> None:
        self._function = function
        self._mesh = row_mesh(devices or meshes.devices())
        self._shared = self._replicate(shared)
        self._keywords: dict[str, Any] = {}

    def sharing(self, **arrays: Any) -> "OverRows":
        """The same, with more arguments that every device gets whole."""
        other = copy.copy(self)
        other._keywords = self._replicate(arrays)
        return other

    def _replicate(self, arrays: Any) -> Any:
        return jax.tree.map(lambda array: meshes.put(array, meshes.replicated(self._mesh)), arrays)

    def __call__(self, *rows: np.ndarray, **static: Any) -> Any:
        count = len(rows[0])
        filled_count = count + -count % self._mesh.size
        sharding = NamedSharding(self._mesh, PartitionSpec(ROWS))
        filled = (np.resize(each, (filled_count, *each.shape[1:])) for each in rows)
        program = over_rows(self._function, self._mesh, count, **static)
        return program((self._shared, self._keywords), *(meshes.put(each, sharding) for each in filled))


@functools.lru_cache(maxsize=128)
def over_rows(function: Callable[..., Any], mesh: Mesh, count: int, /, **static: Any) -> Any:
    """The jitted program, for `count` real rows.

    Under `shard_map` each device runs a loop of its own. Left to the compiler, a beam search would ask all
    devices at every step whether any beam is still open.
    """

    def on_own_rows(shared: tuple[Any, dict[str, Any]], *rows: jax.Array) -> Any:
        whole, keywords = shared
        return function(whole, *rows, **keywords, **static)

    @functools.wraps(function, assigned=("__name__",))
    def program(shared: tuple[Any, dict[str, Any]], *rows: jax.Array) -> Any:
        by_rows = PartitionSpec(ROWS)
        inputs = (PartitionSpec(), *[by_rows] * len(rows))
        on_all = jax.shard_map(on_own_rows, mesh=mesh, in_specs=inputs, out_specs=by_rows, check_vma=False)
        results = on_all(shared, *rows)
        return jax.tree.map(lambda array: array[:count], results)

    options = chips.chip_of(mesh.devices.flat).compiler_options
    return jax.jit(program, out_shardings=meshes.replicated(mesh), compiler_options=options)


def round_length(length: int, least: int = 16, *, halves: bool = False) -> int:
    """Rounds up to a power of two or, with `halves`, also to a point halfway between two."""
    power = 1 << (length - 1).bit_length()
    halfway = 3 * power // 4
    if halves and length <= halfway:
        return max(least, halfway)
    return max(least, power)
