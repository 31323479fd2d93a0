"""The device mesh. A laptop is a mesh of one."""

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from codedsi_jax.errors import InputError

DATA = "data"


def make_mesh(devices: int | None = None) -> Mesh:
    """One data axis over the first `devices` devices, by default all."""
    chosen = jax.devices()[:devices]
    return jax.make_mesh((len(chosen),), (DATA,), (AxisType.Auto,), devices=chosen)


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_rows(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(DATA))


def check_batch_size(batch_size: int, mesh: Mesh) -> None:
    if batch_size % mesh.size:
        raise InputError(
            f"config.train.batch_size is {batch_size}, which {mesh.size} devices cannot share equally"
        )
