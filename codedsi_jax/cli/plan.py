"""Compile a config for TPUs or GPUs, with none attached, and say whether it fits."""

import argparse
import json
import math
from typing import Any

from codedsi_jax.cli.options import add_config, add_json
from codedsi_jax.errors import InputError
from codedsi_jax.plan.targets import cpu_devices, named_target
from codedsi_jax.settings.load import values_for

_MOST_DOCUMENTS = 20_000_000
_CAVEATS = {
    "cpu": " This is the CPU compiler's estimate, not the accelerator's.",
    "gpu": " These are the GPU compiler's estimates; nothing was run.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--topology", metavar="SLICE", required=True, help="as in v6e-256 or h100-8")
    parser.add_argument("--documents", metavar="N", type=int, default=50_000, help="default: 50000")
    parser.add_argument("--host-gib", metavar="GIB", type=float, help="each host's memory, if not the usual")
    parser.add_argument("--simulate", action="store_true", help="estimate with the CPU's compiler")
    add_json(parser)


def run(options: argparse.Namespace) -> None:
    values = values_for(None, options.config, options.overrides)
    target = named_target(options.topology)
    if not 1 <= options.documents <= _MOST_DOCUMENTS:
        raise InputError(f"--documents is {options.documents}; it must be from 1 to {_MOST_DOCUMENTS}")
    if options.host_gib is not None and not 0 < options.host_gib < math.inf:
        raise InputError(f"--host-gib is {options.host_gib}; it must be a number above 0")
    devices = cpu_devices(target.chips) if options.simulate else target.devices()
    from codedsi_jax.plan.report import plan  # Imports JAX, which not all commands need.

    report = plan(values, target, devices, options.documents, options.host_gib)
    if options.json:
        print(json.dumps(report))
        return
    documents = "" if values["method"] == "gift" else f"; {options.documents} documents"
    print(f"{target.name}: {target.chips} chips of {target.gib:g} GiB{documents}")
    for program in report["programs"]:
        print(_line(program))
    host = report["host"]
    scratch = f", and {host['scratch_gib']:.1f} GiB of disk for its examples" if host["scratch_gib"] else ""
    print(f"each host needs about {host['gib']:.1f} of its {host['gib_present']:g} GiB{scratch}")
    advice = "try config.mesh.fsdp, config.train.remat or config.train.accumulation"
    if not host["fits"]:
        advice = "a host has too little memory; try larger hosts, fewer documents or a narrower encoder"
    verdict = "It fits" if report["fits"] else f"It does not fit: {advice}"
    print(f"{verdict}.{_CAVEATS.get(report['compiler'], '')}")


def _line(program: dict[str, Any]) -> str:
    memory = "too large" if program["gib"] is None else f"{program['gib']:.2f} GiB a chip"
    line = f"{program['name']:24}{memory:>18}"
    if program["flops"]:
        line += f"  {program['flops'] / 1e12:.3g} TFLOPs a step"
    if "bytes_moved" in program:
        line += f", {program['bytes_moved'] / 1e9:.4g} GB moved"
        line += f", which allows {program['utilisation']:.0%} of peak"
    return line
