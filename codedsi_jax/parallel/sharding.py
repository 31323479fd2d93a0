"""The one table from the axes that models name to the axes of the mesh."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from flax import nnx
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from codedsi_jax.parallel.mesh import BATCH, DATA, FSDP, TENSOR

RULES: dict[str, tuple[str, ...]] = {
    "batch": BATCH,
    "width": (FSDP,),
    "heads": (TENSOR,),  # All heads' features side by side.
    "hidden": (TENSOR,),  # Of a feed-forward layer.
    "vocabulary": (TENSOR,),
}

Axes = tuple[str | None, ...]

BY_WIDTH: Axes = (None, "width")


def partition(axes: Axes, shape: tuple[int, ...], mesh: Mesh | AbstractMesh) -> PartitionSpec:
    """An axis stays whole if it has no name, or if its devices cannot share it equally."""

    def mesh_axes(name: str | None, size: int) -> tuple[str, ...] | None:
        rule = RULES[name] if name else ()
        shares = math.prod(mesh.shape[each] for each in rule)
        return rule if shares > 1 and size % shares == 0 else None

    return PartitionSpec(*(mesh_axes(name, size) for name, size in zip(axes, shape, strict=True)))


def shardings(state: Any, mesh: Mesh) -> Any:
    """For a model's state or an optimiser's, from the `axes` of each variable.

    Adam's moments inherit their parameters' axes. Adafactor's have fewer dimensions, and stay whole.
    """

    def of_variable(variable: Any) -> Any:
        axes = getattr(variable, "axes", ())

        def of_array(array: Any) -> NamedSharding:
            spec = partition(axes, array.shape, mesh) if len(axes) == array.ndim else PartitionSpec()
            return NamedSharding(mesh, spec)

        return jax.tree.map(of_array, variable)

    return jax.tree.map(of_variable, state, is_leaf=lambda node: isinstance(node, nnx.Variable))


def placed_shapes(state: Any, mesh: Mesh) -> Any:
    return jax.tree.map(
        lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
        state,
        shardings(state, mesh),
    )


def split_by_batch(x: jax.Array) -> jax.Array:
    """Pins an activation's rows to their devices, so that the compiler moves the weights instead."""
    return _pinned(x, ("batch",))


def look_up(table_VxD: jax.Array, ids: jax.Array) -> jax.Array:
    """Gathers the table first. Left alone, the compiler gives every device the rows of the whole batch."""
    return split_by_batch(_pinned(table_VxD, ())[ids])


def row_products(table_MxD: jax.Array, row_C: jax.Array, x_D: jax.Array) -> jax.Array:
    """Of those rows with `x_D`. Both may have leading axes. Equal rows give equal sums, and so tie."""
    return (table_MxD[row_C] * x_D[..., None, :]).sum(-1)


def sharded_products(table_MxD: jax.Array, row_BxC: jax.Array, x_BxD: jax.Array) -> jax.Array:
    """`row_products` for a table with the axes `BY_WIDTH`. It stays where it is, and only the sums travel."""
    mesh = _current_mesh()
    if mesh is None or (columns := partition(BY_WIDTH, table_MxD.shape, mesh))[1] is None:
        return row_products(table_MxD, row_BxC, x_BxD)

    def summed(*parts: jax.Array) -> jax.Array:
        return jax.lax.psum(row_products(*parts), FSDP)

    rows = PartitionSpec(DATA)
    both = PartitionSpec(DATA, *[None] * (x_BxD.ndim - 2), FSDP)
    return jax.shard_map(summed, in_specs=(columns, rows, both), out_specs=rows)(table_MxD, row_BxC, x_BxD)


def on_each_device(
    function: Callable[..., jax.Array], arrays: Sequence[Any], axes: Sequence[Axes]
) -> jax.Array:
    """Calls a kernel, which the compiler cannot split, on each device's part of `arrays`.

    `axes` names each array's first axes; an array may be None. The result is split as the first array is.
    An axis is split in all the arrays that have it, or in none.
    """
    mesh = _current_mesh()
    if mesh is None:
        return function(*arrays)
    sizes: dict[str | None, int] = {}
    for array, names in zip(arrays, axes, strict=True):
        if array is None:
            continue
        for place, name in enumerate(names):
            sizes[name] = math.gcd(sizes.get(name, 0), array.shape[place])
    specs = tuple(partition(names, tuple(sizes[name] for name in names), mesh) for names in axes)
    return jax.shard_map(function, in_specs=specs, out_specs=specs[0], check_vma=False)(*arrays)


def _pinned(x: jax.Array, axes: Axes) -> jax.Array:
    mesh = _current_mesh()
    if mesh is None:
        return x
    return jax.lax.with_sharding_constraint(x, partition(axes, x.shape[: len(axes)], mesh))


def _current_mesh() -> AbstractMesh | None:
    """None on one device, and in a program that gives each device the whole model."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh if DATA in mesh.axis_names and mesh.size > 1 else None
