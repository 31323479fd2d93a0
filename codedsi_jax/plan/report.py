"""What the compiler says of each program."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax

from codedsi_jax.plan.host import host_needs
from codedsi_jax.plan.targets import Nodes, Target
from codedsi_jax.plan.workloads import Workload, workloads
from codedsi_jax.settings.schema import Values
from codedsi_jax.training.flops import product_flops

log = logging.getLogger(__name__)

_USABLE = 0.95  # The runtime keeps a part of each chip's memory for itself.

# Tuning needs a GPU to time kernels on. Untuned, Triton's products can fail to compile; cuBLAS's do not.
_UNTUNED = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}

_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) \(.*\{\n((?:  .*\n)*)\}", re.MULTILINE)
_INSTRUCTION = re.compile(r"^  (?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\(([^)]*)\)(.*)", re.MULTILINE)
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_SCRATCH = re.compile(r"[su]8\[\d+\]\S*\)$")  # A library's last result is room that it may use.
_NAME = re.compile(r"%([^\s,}]+)")
_CALLED = re.compile(r"(?:body|condition|calls|to_apply|\w+_computations?)=(\{[^}]*\}|\S+)")
_TRIPS = re.compile(r'"known_trip_count":\s*\{"n":\s*"(\d+)"')

# These only name memory that is there already.
_FREE = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "after-all")
_CALLS = ("while", "conditional", "call", "async-start")


def plan(
    values: Values, target: Target, devices: Sequence[Any], documents: int, host_gib: float | None = None
) -> dict[str, Any]:
    """`host_gib` is each host's memory, if that is not the usual one for the target."""
    compiler = devices[0].platform
    programs = [measure(each, target, compiler) for each in workloads(values, documents, devices)]
    needs = host_needs(values, documents)
    present = host_gib or target.host_gib
    host = {
        "gib": needs.memory / 2**30,
        "gib_present": present,
        "scratch_gib": needs.scratch / 2**30,
        "fits": needs.memory <= present * 2**30,
    }
    return {
        "topology": target.name,
        "chips": target.chips,
        "gib_per_chip": target.gib,
        "compiler": compiler,
        "documents": documents,
        "programs": programs,
        "host": host,
        "fits": all(each["fits"] for each in [*programs, host]),
    }


def measure(workload: Workload, target: Target, compiler: str) -> dict[str, Any]:
    log.info("compiling the %s", workload.name)
    figures: dict[str, Any] = {"name": workload.name, "flops": workload.flops}
    traced = workload.trace()
    try:
        compiled = traced.lower().compile(_UNTUNED if compiler == "gpu" else None)
    except jax.errors.JaxRuntimeError as error:  # The TPU's compiler refuses a program that is too large.
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        log.warning("%s", re.split(r"\n\s*\n", str(error))[0])
        return figures | {"gib": None, "fits": False}
    memory = compiled.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    gib = (held + memory.temp_size_in_bytes + memory.generated_code_size_in_bytes) / 2**30
    figures |= {"gib": gib, "fits": gib <= _USABLE * target.gib}
    if compiler == "gpu" and isinstance(target, Nodes):
        flops = workload.flops or product_flops(traced.jaxpr.jaxpr)
        figures |= {"flops": flops, "temporary_gib": memory.temp_size_in_bytes / 2**30}
        figures |= _traffic(compiled.as_text(), flops, target)
    return figures


def _traffic(program: str, flops: int, target: Nodes) -> dict[str, Any]:
    """`program` is one chip's. Like the FLOPs, the bytes are those of all chips together."""
    moved = target.chips * sum(kernel.moved for kernel in kernels(program))
    calls = set(re.findall(r'"__cudnn\$fmha(\w*)"', program))
    return {
        "bytes_moved": moved,
        "utilisation": target.utilisation(flops, moved),
        "fused_attention": sorted({"backward" if "Backward" in call else "forward" for call in calls}),
    }


class Kernel(NamedTuple):
    name: str
    moved: int  # In bytes, over all the times that it runs.


def kernels(program: str) -> list[Kernel]:
    """Estimates a GPU program's memory traffic from its text: the operands and results of every kernel.

    It ignores the L2 cache, and counts an operand whole even where a kernel touches a slice of it. A loop
    of unknown length counts once.
    """
    computations = _COMPUTATION.findall(program)
    bodies = {name: body for _, name, body in computations}
    (entry,) = (name for is_entry, name, _ in computations if is_entry)
    return list(_kernels_of(entry, bodies, 1))


def _kernels_of(computation: str, bodies: dict[str, str], repeats: int) -> Iterator[Kernel]:
    sizes = {}
    for name, shape, operation, operands, attributes in _INSTRUCTION.findall(bodies[computation]):
        sizes[name] = _bytes(_SCRATCH.sub("", shape) if operation == "custom-call" else shape)
        if operation in _CALLS:
            trips = _TRIPS.search(attributes)
            for called in _NAME.findall(" ".join(_CALLED.findall(attributes))):
                yield from _kernels_of(called, bodies, repeats * (int(trips[1]) if trips else 1))
        elif operation not in _FREE and not operation.endswith("-done"):
            read = sum(sizes[operand] for operand in _NAME.findall(operands))
            yield Kernel(name, repeats * (read + sizes[name]))


def _bytes(shape: str) -> int:
    """Of an array, as in `bf16[4,128]{1,0}`, or of a tuple of them. A boolean takes a byte."""
    total = 0
    for bits, sizes in _ARRAY.findall(shape):
        total += math.prod(int(size) for size in sizes.split(",") if size) * int(bits or 8) // 8
    return total
