"""The mesh of devices, and moving arrays between it and the hosts."""

import collections
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol

import jax
import numpy as np
from jax.experimental import mesh_utils, multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from codedsi_jax.errors import InputError
from codedsi_jax.parallel.deferred import Deferred
from codedsi_jax.settings.common import MeshSettings

DATA = "data"
FSDP = "fsdp"
TENSOR = "tensor"
BATCH = (DATA, FSDP)

_LARGE = 2**27  # Bytes. Copies of all its parts at once would be a burden on the host.

Mine = Callable[[int], np.ndarray]  # Of so many rows of a batch, the numbers of those on this host's devices.


def devices() -> Sequence[Any]:
    """Those of all hosts."""
    return jax.devices()


def own_devices() -> Sequence[Any]:
    return [device for device in devices() if device.process_index == jax.process_index()]


class Batches(Protocol):
    """The settings of training, or of a generator."""

    section: ClassVar[str]

    @property
    def mesh(self) -> MeshSettings: ...

    @property
    def batch_size(self) -> int: ...

    @property
    def accumulation(self) -> int: ...


def make_mesh(settings: Batches, over: Sequence[Any] | None = None) -> Mesh:
    """By default over all devices. Refuses a mesh that they, or the batch, do not fit."""
    over = over or devices()
    grid = arrange(over, mesh_shape(settings, len(over)))
    return Mesh(grid, (DATA, FSDP, TENSOR), (AxisType.Auto,) * 3)


def mesh_shape(settings: Batches, count: int) -> tuple[int, int, int]:
    """The sizes of the data, fsdp and tensor axes on `count` devices."""
    fsdp = settings.mesh.fsdp
    tensor = settings.mesh.tensor
    data = settings.mesh.data or max(count // (fsdp * tensor), 1)
    if data * fsdp * tensor != count:
        raise InputError(
            f"config.mesh is data {data} x fsdp {fsdp} x tensor {tensor}, which needs "
            f"{data * fsdp * tensor} devices; there are {count}"
        )
    size = settings.batch_size
    accumulation = settings.accumulation
    if size % (data * fsdp * accumulation):
        parts = f" in {accumulation} parts (config.train.accumulation)" if accumulation > 1 else ""
        raise InputError(
            f"config.{settings.section}.batch_size is {size}, "
            f"which {data * fsdp} devices cannot share equally{parts}"
        )
    return data, fsdp, tensor


def batch_shards(mesh: Mesh) -> int:
    return mesh.shape[DATA] * mesh.shape[FSDP]


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_rows(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(BATCH))


@functools.lru_cache(maxsize=64)
def own_rows(mesh: Mesh, count: int) -> np.ndarray:
    parts = by_rows(mesh).addressable_devices_indices_map((count,)).values()
    return np.unique(np.concatenate([np.arange(count)[part] for part in parts]))


def from_own_rows(mesh: Mesh, rows: np.ndarray) -> jax.Array:
    """A whole batch, from each host's `own_rows`. JAX's own function refuses hosts whose rows overlap."""
    own = own_rows(mesh, batch_shards(mesh)).tolist()
    parts = dict(zip(own, np.split(rows, len(own)), strict=True))
    size = len(rows) // len(own)
    shape = (size * batch_shards(mesh), *rows.shape[1:])

    def part_at(index: Any) -> np.ndarray:
        return parts[(index[0].start or 0) // size]

    return jax.make_array_from_callback(shape, by_rows(mesh), part_at)


def put(array: Any, sharding: NamedSharding) -> jax.Array:
    """Sends each device its part alone, of an array that all hosts have."""
    if isinstance(array, Deferred):
        # Waits, so that its host copy is gone before the next is fetched.
        return jax.block_until_ready(_put_deferred(array, sharding))
    if isinstance(array, np.ndarray) and array.nbytes > _LARGE and not sharding.is_fully_replicated:
        return put(Deferred(array.shape, array.dtype, lambda: array), sharding)  # A part at a time.
    if sharding.is_fully_addressable:
        return jax.device_put(array, sharding)
    return jax.make_array_from_callback(np.shape(array), sharding, np.asarray(array).__getitem__)


def _put_deferred(array: Deferred, sharding: NamedSharding) -> jax.Array:
    if sharding.is_fully_replicated:
        return put(array[...], sharding)
    whole = array.fetch()
    parts = sharding.addressable_devices_indices_map(array.shape)
    shards = [
        jax.device_put(np.ascontiguousarray(whole[part], array.dtype), device).block_until_ready()
        for device, part in parts.items()
    ]
    return jax.make_array_from_single_device_arrays(array.shape, sharding, shards)


def deferred(array: jax.Array) -> Deferred:
    """`to_host`, for when it is needed. It fetches a copy, as an array keeps what was fetched of it."""
    return Deferred(array.shape, array.dtype, lambda: to_host(array.copy()))


def to_host(array: Any) -> np.ndarray:
    """The whole array, on every host."""
    if isinstance(array, jax.Array) and not (array.is_fully_addressable or array.is_fully_replicated):
        return multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array)


def arrange(devices: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    """The devices, as an array of this shape.

    An island is a TPU slice or a GPU node. Links within one are fast, and links between them are slow. The
    first axis talks least, so it crosses the slow links, and a later axis does so only where it must.
    """
    if devices[0].platform != "tpu":  # A node's GPUs are all equally near to each other.
        ordered = sorted(devices, key=lambda device: (_island(device), device.process_index, device.id))
        return np.array(ordered, object).reshape(shape)
    sizes = collections.Counter(map(_island, devices))
    if len(set(sizes.values())) > 1:
        counts = " and ".join(map(str, sizes.values()))
        raise InputError(f"no mesh can be laid out over slices of {counts} chips; use slices of one size")
    try:
        return _on_slices(devices, shape, len(sizes))
    except (AssertionError, NotImplementedError, ValueError) as error:
        wanted = " x ".join(map(str, shape))
        raise InputError(f"config.mesh, {wanted}, cannot be laid out on these chips: {error}") from None


def _island(device: Any) -> int:
    return getattr(device, "slice_index", 0)


def _on_slices(devices: Sequence[Any], shape: tuple[int, ...], slices: int) -> np.ndarray:
    """A slice is a torus, and JAX knows how to keep an axis on neighbouring chips."""
    if slices == 1:
        return mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    across = []
    for size in shape:
        across.append(math.gcd(size, slices))
        slices //= across[-1]
    within = [size // share for size, share in zip(shape, across, strict=True)]
    return mesh_utils.create_hybrid_device_mesh(within, across, devices, allow_split_physical_axes=True)
