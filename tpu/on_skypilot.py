"""A sweep as SkyPilot's managed jobs. Each run gets a slice, which SkyPilot replaces and deletes."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from check import CHECKOUT, is_script
from runs import PREEMPTED_STATUS, SUCCEEDED, Job, Run, digest, for_bash

from codedsi_jax.errors import InputError

_LAUNCH = ["sky", "jobs", "launch", "--yes", "--detach-run"]
_QUEUE = ["sky", "jobs", "queue", "--all", "--output", "json"]
_NO_CONTROLLER = "No in-progress managed jobs"
_RUNTIMES = {"v5p": "v2-alpha-tpuv5", "v6e": "v2-alpha-tpuv6e"}

# SkyPilot puts uv in ~/.local/bin, and runs this in its copy of the checkout.
_SETUP = (
    "sudo apt-get -qq update",
    "sudo apt-get -qq -o DPkg::Lock::Timeout=300 install bubblewrap",
    'export PATH="$HOME/.local/bin:$PATH"',
    "rm -rf ~/venv",
    "uv venv --quiet --python 3.12 ~/venv",
    "uv pip install --quiet --python ~/venv/bin/python '.[tpu,tfds]'",
)


@dataclasses.dataclass(frozen=True)
class SkyPilot:
    type: str  # As in `v6e-16`.
    hosts: int
    zone: str
    is_spot: bool

    def check(self) -> None:
        if not shutil.which("sky") or not shutil.which("gcloud"):
            raise InputError("a sweep on TPUs needs the commands sky and gcloud; see docs/pods.md")
        if wanted := os.environ.get("PROJECT"):
            answer = subprocess.run(["gcloud", "config", "get", "project"], capture_output=True, text=True)
            active = answer.stdout.strip()
            if active != wanted:
                raise InputError(f"PROJECT is {wanted!r}, but SkyPilot uses gcloud's project, {active!r}")

    def describe(self, runs: Sequence[Run]) -> str:
        return "".join(f"--- # {for_bash(_LAUNCH)} THIS_FILE\n{self._task(run)}" for run in runs)

    def submit(self, runs: Sequence[Run]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "task.yaml")
            for run in runs:
                file.write_text(self._task(run))
                subprocess.run([*_LAUNCH, file], cwd=CHECKOUT, stdout=sys.stderr, check=True)

    def jobs(self, runs: Sequence[Run]) -> list[Job]:
        rows = _queue()
        return [_latest_job(rows, _prefix(run)) for run in runs]

    def _task(self, run: Run) -> str:
        if is_script(run.arguments):
            words = ["python", *run.arguments]
        elif self.hosts == 1:
            words = ["codedsi", *run.arguments]
        else:
            words = ["codedsi", *run.arguments, "--hosts", "tpu"]
        resources = {
            "infra": f"gcp/{self.zone.rpartition('-')[0]}/{self.zone}",
            "accelerators": f"tpu-{self.type}",
            "accelerator_args": {"runtime_version": _RUNTIMES[self.type.partition("-")[0]]},
            "use_spot": self.is_spot,
            # A lost slice is always replaced. Of a program's exits, only that after SIGTERM is retried.
            "job_recovery": {"max_restarts_on_errors": 0, "recover_on_exit_codes": [PREEMPTED_STATUS]},
        }
        task = {
            "name": _prefix(run) + run.version,
            "workdir": ".",
            "resources": resources,
            "setup": " && ".join(_SETUP),
            "run": f"~/venv/bin/{for_bash(words)}",
        }
        return _as_yaml(task)


def _as_yaml(task: dict[str, Any]) -> str:
    try:
        import yaml  # A sweep under Slurm does without it.
    except ImportError:
        raise InputError("a sweep on TPUs needs PyYAML; install it with `scripts/setup launch`") from None
    return yaml.safe_dump(task, sort_keys=False, width=sys.maxsize)


def _prefix(run: Run) -> str:
    """How the names of all jobs for this run's folder start."""
    words = re.findall(r"[a-z0-9]+", run.name.lower())
    readable = "-".join(words)[-24:].strip("-")
    return f"run-{readable}-{digest(run.folder)}-"


def _latest_job(rows: list[dict[str, Any]], prefix: str) -> Job:
    own = [row for row in rows if (row["job_name"] or "").startswith(prefix)]
    if not own:
        return Job()
    row = max(own, key=lambda row: row["job_id"])
    state = row["status"]
    has_ended = state in (SUCCEEDED, "CANCELLED") or state.startswith("FAILED")
    return Job(state, str(row["job_id"]), row["job_name"].removeprefix(prefix), is_active=not has_ended)


def _queue() -> list[dict[str, Any]]:
    answer = subprocess.run(_QUEUE, capture_output=True, text=True)
    if answer.returncode and _NO_CONTROLLER in answer.stdout + answer.stderr:
        # An idle controller stops, and must be woken to tell what has finished. There may be none yet.
        answer = subprocess.run([*_QUEUE, "--refresh"], capture_output=True, text=True)
        if answer.returncode and "does not exist" in answer.stdout + answer.stderr:
            return []
    answer.check_returncode()
    # SkyPilot's own messages may come before the list.
    listing = re.search(r"^\[(\]|$.*^\])$", answer.stdout, re.MULTILINE | re.DOTALL)
    if not listing:
        raise InputError("`sky jobs queue` printed no list of jobs; SkyPilot 0.14 does")
    return json.loads(listing[0])
