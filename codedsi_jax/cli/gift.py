"""Check generated code against tests, and fine-tune a model on its own code."""

import argparse
import collections
import json
from pathlib import Path

from codedsi_jax.cli.hosts import add_hosts
from codedsi_jax.cli.options import add_config, add_json
from codedsi_jax.errors import InputError
from codedsi_jax.generation.settings import SandboxSettings
from codedsi_jax.settings.groups import read
from codedsi_jax.settings.load import load_values
from codedsi_jax.storage import place

_ACTIONS = {
    "check": "Run samples against their problems' tests, and report pass@k.",
    "sample": "Run the chain, and write its data sets.",
    "run": "Sample, select, fine-tune and test.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    for name, summary in _ACTIONS.items():
        own = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == "check":
            own.add_argument(
                "--problems", metavar="FILE", required=True, help="MBPP, HumanEval, or a folder of APPS"
            )
            own.add_argument(
                "--samples",
                metavar="FILE",
                type=Path,
                required=True,
                help="JSON Lines of task_id and solution",
            )
            add_json(own)
        else:
            own.add_argument(
                "--workdir",
                metavar="DIR",
                required=True,
                help="for data sets, models and the report; or gs://",
            )
            add_hosts(own)
        own.add_argument("--run-generated-code", action="store_true", help="needed: nothing runs without it")
        own.add_argument(
            "--no-sandbox", action="store_true", help="let the code reach your files and the network"
        )
        add_config(own)


def run(options: argparse.Namespace) -> None:
    if not options.run_generated_code:
        raise InputError("this runs code that a model wrote; to allow that, pass --run-generated-code")
    from codedsi_jax.generation.gift import check, problems  # The sandbox is for POSIX systems alone.
    from codedsi_jax.generation.sandbox import Sandbox

    values = load_values(options.config or "gift", options.overrides)
    sandbox = Sandbox(read(SandboxSettings, values), is_isolated=not options.no_sandbox)
    if options.action != "check":
        if values["method"] != "gift":
            raise InputError(f"this config is for the method {values['method']}; build it on the preset gift")
        from codedsi_jax.generation.gift.run import run_gift  # Imports JAX, which checking does not need.

        report = run_gift(values, place(options.workdir), sandbox, only_samples=options.action == "sample")
        print(json.dumps(report))
        return
    attempts = check.read_samples(options.samples, problems.read_problems(options.problems))
    by_task = collections.defaultdict(list)
    for (problem, _), verdict in zip(attempts, check.verdicts(attempts, sandbox), strict=True):
        by_task[problem.id].append(verdict)
    result = check.summarise(by_task)
    if options.json:
        print(json.dumps(result | {"by_task": by_task}))
        return
    counts = ", ".join(f"{name} {count}" for name, count in result["verdicts"].items())
    print(f"{result['samples']} samples of {result['tasks']} tasks: {counts}")
    for name, value in result.items():
        if name.startswith("pass@"):
            print(f"{name:9}{value:.4f}")
