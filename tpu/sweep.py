"""Runs every config with every seed, and reports each run's state. Repeating the command resumes.

The shell script tpu/sweep calls it as `sweep.py CHIPS HOSTS ARGUMENTS`.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from check import CHECKOUT, Cluster, Slice, Target, can_read_config, check, check_output, is_script, say
from on_skypilot import SkyPilot
from on_slurm import Slurm
from runs import SUCCEEDED, Job, Launcher, Run, digest

from codedsi_jax.cli.options import Parser
from codedsi_jax.errors import InputError
from codedsi_jax.settings.load import load_values

SECONDS_BETWEEN_LOOKS = 60

_FOLDER_FLAGS = {"index": "--out", "train": "--workdir", "gift": "--workdir"}
_SET_BY_SWEEP = ("--config", "--config.seed", "--out", "--workdir")
_MOST_FAILED_LOOKS = 5


def main(chips: int, hosts: int, arguments: list[str]) -> int:
    try:
        return _sweep(_parse(arguments), chips, hosts)
    except (InputError, OSError) as error:
        say(str(error))
        return 2
    except subprocess.CalledProcessError as error:
        cause = (error.stderr or "").strip().rpartition("\n")[2] or f"exit status {error.returncode}"
        say(f"{error.cmd[0]} failed, which stops no run that was submitted: {cause}")
        return 1
    except KeyboardInterrupt:
        say("submitted runs carry on; add --status to see them")
        return 130


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        prog="tpu/sweep",
        description="Runs every config with every seed. After `--` come the arguments that the runs share.",
        allow_abbrev=False,
    )
    parser.add_argument("--out", metavar="DIR", required=True, help="each run gets DIR/CONFIG/seed-N")
    parser.add_argument(
        "--configs", metavar="NAME_OR_FILE", nargs="+", required=True, help="presets or files"
    )
    parser.add_argument("--seeds", metavar="N", nargs="+", type=int, default=[0], help="default: 0")
    parser.add_argument(
        "--slurm", metavar="NODESxGPUS", help="the GPUs of each run, as in 2x8; default: TPUs"
    )
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--dry-run", action="store_true", help="check the runs, and print what would be sent")
    only.add_argument("--status", action="store_true", help="print each run's state, and start nothing")
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:end])
    options.command = arguments[end + 1 :]
    if not options.command or not (options.command[0] in _FOLDER_FLAGS or is_script(options.command)):
        raise InputError("end with `--` and then index, train, gift or a SCRIPT.py, with its arguments")
    for argument in options.command:
        flag = argument.partition("=")[0]
        if flag in _SET_BY_SWEEP:
            raise InputError(f"the sweep gives each run its own {flag}; leave it out after `--`")
    if not options.out:
        raise InputError("--out is empty")
    return options


def _sweep(options: argparse.Namespace, chips: int, hosts: int) -> int:
    launcher, target = _slices(chips, hosts) if options.slurm is None else _cluster(options)
    runs = _checked_runs(options, target)
    if options.dry_run:
        print(launcher.describe(runs), end="")
        return 0
    launcher.check()
    jobs = launcher.jobs(runs)
    if options.status:
        _report(runs, jobs)
        return 0
    if waiting := [run for run, job in zip(runs, jobs, strict=True) if _needs_job(run, job)]:
        launcher.submit(waiting)
    jobs = _follow(launcher, runs)
    return 0 if all(map(_has_succeeded, runs, jobs)) else 1


def _slices(chips: int, hosts: int) -> tuple[Launcher, Target]:
    zone = os.environ.get("ZONE", "")
    if not re.fullmatch(r"[a-z]+-[a-z0-9]+-[a-z0-9]+", zone):
        raise InputError("set ZONE to a zone, as in us-east5-b; see docs/pods.md")
    os.chdir(CHECKOUT)  # As on a worker.
    launcher = SkyPilot(os.environ["TYPE"], hosts, zone, is_spot=os.environ.get("SPOT") == "1")
    return launcher, Slice(chips, hosts, is_new=True)


def _cluster(options: argparse.Namespace) -> tuple[Launcher, Target]:
    shape = re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", options.slurm)
    if not shape:
        raise InputError(f"--slurm is {options.slurm!r}; give the nodes and the GPUs of each, as in 2x8")
    if "://" in options.out:
        raise InputError("with --slurm, --out is a folder on the cluster's shared file system")
    nodes, gpus = map(int, shape.groups())
    return Slurm(nodes, gpus, Path(options.out, ".slurm").absolute()), Cluster(nodes * gpus)


def _checked_runs(options: argparse.Namespace, target: Target) -> list[Run]:
    check_output(options.out, target)
    runs: dict[str, Run] = {}
    for source in options.configs:
        for seed in options.seeds:
            name = f"{Path(source).stem}/seed-{seed}"
            if name in runs:
                raise InputError(
                    f"two runs would share the folder {name}; no config's name or seed may repeat"
                )
            try:
                runs[name] = _checked_run(name, source, seed, options, target)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
    return list(runs.values())


def _checked_run(name: str, source: str, seed: int, options: argparse.Namespace, target: Target) -> Run:
    folder = f"{options.out.rstrip('/')}/{name}"
    folder_flag = _FOLDER_FLAGS.get(options.command[0], "--workdir")
    arguments = [*options.command, f"--config={source}", f"--config.seed={seed}", f"{folder_flag}={folder}"]
    values = check(arguments, target)
    if values is None:  # A script's arguments are its own, but the sweep's configs must load.
        can_read_config(source, target)
        values = load_values(source, {"seed": seed})
    return Run(name, folder, arguments, version=digest(repr((arguments, sorted(values.items())))))


def _has_succeeded(run: Run, job: Job) -> bool:
    return job.state == SUCCEEDED and job.version == run.version


def _needs_job(run: Run, job: Job) -> bool:
    """A folder never gets a second job while one is active, whatever its settings: a bucket has no locks."""
    return not job.is_active and not _has_succeeded(run, job)


def _follow(launcher: Launcher, runs: Sequence[Run]) -> list[Job]:
    """Reports each change until all runs have ended. It only watches: the launcher needs no help."""
    reported = None
    while True:
        jobs = _look(launcher, runs)
        if jobs != reported:
            _report(runs, jobs)
            reported = jobs
        if not any(job.is_active for job in jobs):
            return jobs
        time.sleep(SECONDS_BETWEEN_LOOKS)


def _look(launcher: Launcher, runs: Sequence[Run]) -> list[Job]:
    """Over hours, a launcher now and then fails to answer."""
    for _ in range(_MOST_FAILED_LOOKS - 1):
        try:
            return launcher.jobs(runs)
        except subprocess.CalledProcessError:
            time.sleep(SECONDS_BETWEEN_LOOKS)
    return launcher.jobs(runs)


def _report(runs: Sequence[Run], jobs: Sequence[Job]) -> None:
    width = max(len(run.name) for run in runs)
    for run, job in zip(runs, jobs, strict=True):
        line = f"{run.name:{width}}  {job.state}"
        if job.id:
            line += f"  job {job.id}"
        if job.id and job.version != run.version:
            line += ", with other settings"
        print(line)
    print(flush=True)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))
