"""What the chips that a program is compiled for can do. That alone picks the path through a model."""

import dataclasses
import functools
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from codedsi_jax.parallel import mesh as meshes

log = logging.getLogger(__name__)

_FIRST_WITH_BFLOAT16 = 8  # NVIDIA's compute capability, of the A100.
_LARGE_CORPUS = 2000  # Documents. Fewer are encoded in seconds anyway.


@dataclasses.dataclass(frozen=True)
class Chip:
    has_bfloat16: bool  # Activations are best kept in it. Some CPUs multiply in it, but convert for all else.
    attention_kernel: str | None

    def activations(self, dtype: str) -> str:
        """Their type in a model whose matrix products are computed in `dtype`."""
        return dtype if self.has_bfloat16 else "float32"

    @property
    def compiler_options(self) -> dict[str, Any]:
        """On a GPU, XLA merges products that share an operand, by copying the others together each time."""
        return {"xla_gpu_dot_merger_threshold_mb": 0} if self.attention_kernel == "cudnn" else {}


CPU = Chip(has_bfloat16=False, attention_kernel=None)
GPU = Chip(has_bfloat16=True, attention_kernel="cudnn")
TPU = Chip(has_bfloat16=True, attention_kernel="pallas")


def chip_of(devices: Iterable[Any] | None = None) -> Chip:
    """By default, of the devices that are attached."""
    device = next(iter(meshes.devices() if devices is None else devices))
    if device.platform == "cpu":
        return CPU
    if device.platform == "tpu":
        return TPU
    generation = getattr(device, "compute_capability", "").partition(".")[0]
    if not generation.isdecimal():
        warn_once(
            f"{device.device_kind} has no cuDNN, so it takes the unfused path, with float32 activations"
        )
        return CPU
    if int(generation) < _FIRST_WITH_BFLOAT16:
        warn_once(
            f"{device.device_kind} is too old for bfloat16 and fused attention, "
            "so it takes the unfused path, with float32 activations"
        )
        return CPU
    return GPU


def search_dtype(asked: str, devices: Sequence[Any] | None = None) -> str:
    return chip_of(devices).activations("bfloat16") if asked == "auto" else asked


def corpus_dtype(asked: str, count: int) -> str:
    """What `count` documents are encoded in."""
    is_large = count >= _LARGE_CORPUS
    if asked == "auto" and is_large and meshes.devices()[0].platform == "cpu":
        description = Path("/proc/cpuinfo")
        if description.is_file() and gains_from_bfloat16(description.read_text()):
            return "bfloat16"
    return search_dtype(asked)


def gains_from_bfloat16(cpu_description: str) -> bool:
    """On Intel's CPUs the vector instructions for it are slower than float32's, and only AMX is faster."""
    words = set(cpu_description.split())
    return "amx_bf16" in words or {"AuthenticAMD", "avx512_bf16"} <= words


@functools.cache
def warn_once(message: str) -> None:
    log.warning("%s", message)
