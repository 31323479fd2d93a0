"""Inference on all devices: each holds the whole model, and works on its own rows.

A table that is too large for that is shared by a group of devices, which then work on the same rows.
"""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from codedsi_jax.parallel import chips
from codedsi_jax.parallel import mesh as meshes
from codedsi_jax.parallel.sharding import row_products

ROWS = "rows"
COLUMNS = "columns"

_TABLE_BYTES = 2**29  # On one device, unless there are too few to share it.


class Table(NamedTuple):
    """A matrix [M, D], of which a device may hold only some columns. Its methods are for jitted code."""

    part: Any

    def is_shared(self, width: int) -> bool:
        return self.part.shape[1] < width

    def products(self, row_C: jax.Array, x_D: jax.Array) -> jax.Array:
        """Of those rows with `x_D`. Both may have leading axes. Only the sums travel."""
        if not self.is_shared(x_D.shape[-1]):
            return row_products(self.part, row_C, x_D)
        width = self.part.shape[1]
        own_D = jax.lax.dynamic_slice_in_dim(x_D, jax.lax.axis_index(COLUMNS) * width, width, axis=-1)
        return jax.lax.psum(row_products(self.part, row_C, own_D), COLUMNS)

    def rows(self, row: jax.Array, width: int) -> jax.Array:
        own = self.part[row]
        return (
            jax.lax.all_gather(own, COLUMNS, axis=own.ndim - 1, tiled=True) if self.is_shared(width) else own
        )


def device_count() -> int:
    return len(meshes.devices())


def is_cpu() -> bool:
    return meshes.devices()[0].platform == "cpu"


def row_mesh(devices: Sequence[Any], shared: Any) -> Mesh:
    """As few devices form a group as can hold the tables in `shared`."""
    tables = [each.part for each in jax.tree.leaves(shared, _is_table) if _is_table(each)]
    size = sum(table.nbytes for table in tables)
    most = math.gcd(len(devices), *(table.shape[1] for table in tables))
    group = next((n for n in range(1, most) if most % n == 0 and size <= n * _TABLE_BYTES), most)
    return Mesh(np.reshape(devices, (-1, group)), (ROWS, COLUMNS))


def shared_specs(shared: Any) -> Any:
    def spec(each: Any) -> Any:
        return Table(PartitionSpec(None, COLUMNS)) if _is_table(each) else PartitionSpec()

    return jax.tree.map(spec, shared, is_leaf=_is_table)


def _is_table(node: Any) -> bool:
    return isinstance(node, Table)


class OverRows:
    """Runs `function(shared, *rows, **static)`, whose results have a row for each that it is given.

    By default it runs on the devices of all hosts. Then every host passes the same arrays,
    and gets all the results.
    """

    def __init__(
        self, function: Callable[..., Any], shared: Any, devices: Sequence[Any] | None = None
    ) -> None:
        self._function = function
        self._mesh = row_mesh(devices or meshes.devices(), shared)
        self._shared = self._placed(shared)
        self._keywords: dict[str, Any] = {}

    def sharing(self, **arrays: Any) -> "OverRows":
        """The same, with more arguments that every device gets whole."""
        other = copy.copy(self)
        other._keywords = self._placed(arrays)
        return other

    @property
    def groups(self) -> int:
        """How many rows are worked on at once."""
        return self._mesh.shape[ROWS]

    def _placed(self, arrays: Any) -> Any:
        def put(array: Any, spec: PartitionSpec) -> jax.Array:
            return meshes.put(array, NamedSharding(self._mesh, spec))

        return jax.tree.map(put, arrays, shared_specs(arrays))

    def __call__(self, *rows: np.ndarray, **static: Any) -> Any:
        count = len(rows[0])
        filled_count = count + -count % self.groups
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
        inputs = (shared_specs(shared), *[by_rows] * len(rows))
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
