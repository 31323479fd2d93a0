"""Finds what would end a run, before its machines are paid for. It reads no bucket, data or model.

The shell scripts call it as `check.py THEIR_NAME CHIPS HOSTS ARGUMENTS_OF_THE_RUN`.
"""

import argparse
import dataclasses
import functools
import os
import re
import subprocess
import sys
from pathlib import Path

from codedsi_jax.cli.main import parse
from codedsi_jax.errors import InputError
from codedsi_jax.generation.settings import GeneratorSettings
from codedsi_jax.settings.groups import read
from codedsi_jax.settings.load import load_values, values_for
from codedsi_jax.settings.presets import PRESETS
from codedsi_jax.settings.schema import Values, naming
from codedsi_jax.training.settings import TrainSettings

CHECKOUT = Path(__file__).resolve().parents[1]

_OWN_DISK = ("/tmp/", "/var/tmp/", "/home/", "/root/")  # Any other absolute path may be a shared mount.
_NOT_COPIED = "is not among the files that the workers get, which are the checkout's that git does not ignore"


@dataclasses.dataclass(frozen=True)
class Slice:
    """Workers that get a copy of the checkout, run in it, and share nothing but buckets."""

    chips: int  # 0 if TYPE does not say.
    hosts: int
    is_new: bool  # Its user has had no chance to copy data to it, or to mount a folder.

    @property
    def added_flags(self) -> list[str]:
        """What the launcher adds to the command."""
        return [] if self.hosts == 1 else ["--hosts", "tpu"]

    def check_program(self, name: str) -> bool:
        """Whether this script or config can be read here. If not, the workers may have their own."""
        if _is_copied(name):
            return True
        if Path(name).is_absolute() and not Path(name).exists():
            self.doubt(f"{name} is not on this machine, so it cannot be checked")
        else:
            self.doubt(f"{name} {_NOT_COPIED}; name it from the checkout's top")
        return False

    def check_input(self, name: str) -> None:
        if not _is_copied(name):
            self.doubt(f"{name} {_NOT_COPIED}")

    def check_output(self, name: str, *, is_shared: bool) -> None:
        if Path(name).is_absolute() and not name.startswith(_OWN_DISK):
            self.doubt(f"{name} is not in a gs:// bucket, so it is lost with the slice unless it is a mount")
        elif is_shared:
            fate = "is lost with the slice" if self.hosts == 1 else "is not shared by the hosts"
            self.doubt(f"{name} {fate}; write to gs://BUCKET/FOLDER")
        else:
            warn(f"{name} is written on one worker, and is lost with the slice")

    def doubt(self, message: str) -> None:
        if self.is_new:
            raise InputError(message)
        warn(message)


@dataclasses.dataclass(frozen=True)
class Cluster:
    """Slurm's tasks, one for each GPU. They see the files of this machine."""

    chips: int

    @property
    def hosts(self) -> int:
        return self.chips

    @property
    def added_flags(self) -> list[str]:
        return ["--hosts", "slurm"]

    def check_program(self, name: str) -> bool:
        self.check_input(name)
        return True

    def check_input(self, name: str) -> None:
        if not os.path.exists(os.path.expanduser(name)):  # noqa: PTH110, PTH111  Path raises for `~nobody`.
            raise InputError(f"{name}: no such file or folder")

    def check_output(self, name: str, *, is_shared: bool) -> None:
        path = Path(name).absolute()
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{name} cannot be written, as {nearest} is not a folder that you may write")

    def doubt(self, message: str) -> None:
        raise InputError(message)


Target = Slice | Cluster


def check(arguments: list[str], target: Target) -> Values | None:
    """Raises `InputError` for a run that would fail. Returns its settings, if they can be read."""
    if is_script(arguments):
        _check_script(arguments[0], target)
        return None
    options = parse([*arguments, *target.added_flags])
    if "hosts" not in options:
        raise InputError("launch index, train, evaluate, rewrite, gift run, gift sample or a SCRIPT.py")
    _check_outputs(options, target)
    if options.config and not can_read_config(options.config, target):
        return None
    values = _values(options)
    _check_devices(options, values, target)
    _check_inputs(options, values, target)
    return values


def is_script(arguments: list[str]) -> bool:
    return arguments[0].endswith(".py")


def can_read_config(name: str, target: Target) -> bool:
    if name in PRESETS:
        return True
    if not name.endswith(".py") and not Path(name).is_absolute() and not Path(name).exists():
        load_values(name)  # Its error lists the presets.
    return target.check_program(name)


def check_output(name: str, target: Target, *, is_shared: bool = True) -> None:
    """`is_shared` says that all hosts write there, and that the run resumes from there."""
    if "://" not in name:
        target.check_output(name, is_shared=is_shared)
    elif not re.match(r"gs://[^/]", name):
        raise InputError(f"{name} is not a place in a bucket, as in gs://BUCKET/FOLDER")


def warn(message: str) -> None:
    say(f"warning: {message}")


def say(message: str) -> None:
    """One line, in the name of the script that the user ran."""
    print(f"{Path(sys.argv[0]).stem}: {' '.join(message.splitlines())}", file=sys.stderr)


def _check_script(name: str, target: Target) -> None:
    """The script is compiled and not run, and its arguments are its own."""
    if not target.check_program(name):
        return
    try:
        compile(Path(name).read_bytes(), name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{name}: {error}") from None


def _check_outputs(options: argparse.Namespace, target: Target) -> None:
    if options.command in ("train", "gift"):
        check_output(options.workdir, target)
    elif options.command == "index":
        check_output(options.out, target, is_shared=not options.dry_run)
    elif options.command == "rewrite":
        if not options.out.lower().endswith(".jsonl"):
            raise InputError(f"{options.out}: --out names a file that ends in .jsonl")
        check_output(options.out, target, is_shared=False)
    elif options.run:
        check_output(str(options.run), target, is_shared=False)


def _values(options: argparse.Namespace) -> Values:
    """The settings that the command would load, if they are of a method that the command serves."""
    if options.command == "train":
        values = load_values(options.config or "dense", options.overrides)
        is_served = values["method"] in ("dense", "hybrid")
    elif options.command == "gift":
        if not options.run_generated_code:
            raise InputError("this runs code that a model wrote; to allow that, pass --run-generated-code")
        values = load_values(options.config or "gift", options.overrides)
        is_served = values["method"] == "gift"
    else:
        values = values_for(vars(options).get("method"), options.config, options.overrides)
        is_served = options.command != "index" or values["method"] != "gift"
    if not is_served:
        raise InputError(
            f"this config is for the method {values['method']}, not for `codedsi {options.command}`"
        )
    return values


def _check_devices(options: argparse.Namespace, values: Values, target: Target) -> None:
    sharded: list[TrainSettings | GeneratorSettings] = []
    if _trains(options, values):
        sharded.append(read(TrainSettings, values))
    if _generates(options):
        generator = read(GeneratorSettings, values)
        if not generator.server:
            sharded.append(generator)
        elif target.hosts > 1:
            raise InputError("config.generator.server is for a run on one host")
    if not sharded:
        return
    if not target.chips:
        warn("TYPE names no slice, so the mesh and the batch are not checked")
        return
    from codedsi_jax.parallel.mesh import mesh_shape  # Imports JAX, but starts no device.

    for settings in sharded:
        mesh_shape(settings, target.chips)


def _trains(options: argparse.Namespace, values: Values) -> bool:
    if options.command == "index":
        return values["method"] in ("codedsi", "generative") and not options.dry_run
    return options.command == "train" or (options.command == "gift" and options.action == "run")


def _generates(options: argparse.Namespace) -> bool:
    """Whether the run samples from `config.generator`."""
    return options.command in ("gift", "rewrite") or vars(options).get("gar", False)


def _check_inputs(options: argparse.Namespace, values: Values, target: Target) -> None:
    sources = [vars(options).get(name) for name in ("source", "queries", "qrels", "index")]
    if options.command == "train":
        if not values["data.train"]:
            target.doubt("config.data.train is not set, so there is nothing to train on")
        sources += [values[f"data.{name}"] for name in ("train", "valid", "test", "codebase")]
        sources += [values["data.queries"], values["data.qrels"], values["negatives.source"]]
    elif options.command == "gift":
        if not values["gift.seeds"]:
            target.doubt("config.gift.seeds is not set, so there are no problems to solve")
        sources += [values["gift.seeds"], *map(str.strip, values["gift.tests"].split(","))]
    elif options.command == "index":
        sources += [values[f"data.{name}"] for name in ("queries", "qrels", "valid_queries")]
        sources.append(values["teacher.source"])
    else:
        sources.append(values["reco.examples"])
    paths = [_path_of(source) for source in sources if source]
    paths += [model for model in naming(values, "model").values() if _is_folder(model)]
    for path in dict.fromkeys(paths):
        if not path.startswith("gs://"):
            target.check_input(path)


def _path_of(source: str) -> str:
    """The place in a source such as `tfds:FOLDER@train`."""
    if os.path.exists(source):  # noqa: PTH110  Path raises for a name that is too long.
        return source
    return re.sub(r"^\w+:(?!//)|@[^/@]*$", "", source)


def _is_folder(model: str) -> bool:
    """As opposed to a name on the hub."""
    return model.startswith((".", "/", "~")) or Path(model).is_dir()


def _is_copied(name: str) -> bool:
    path = CHECKOUT / name
    if Path(name).is_absolute() or not path.exists() or not path.resolve().is_relative_to(CHECKOUT):
        return False
    copied = _copied_paths()
    return copied is None or {Path(os.path.normpath(name)), path.resolve().relative_to(CHECKOUT)} <= copied


@functools.cache
def _copied_paths() -> set[Path] | None:
    """The files that tpu/install copies, and their folders. None if git cannot say."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listing = subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    files = [Path(os.fsdecode(name)) for name in listing.split(b"\0") if name]
    return {path for file in files for path in (file, *file.parents)}


def main() -> int:
    caller, chips, hosts, *arguments = sys.argv[1:]
    sys.argv[0] = caller  # Messages carry its name.
    os.chdir(CHECKOUT)  # As on a worker.
    try:
        check(arguments, Slice(int(chips), int(hosts), is_new=caller == "create"))
    except (InputError, OSError) as error:
        say(str(error))
        return 2
    except SystemExit:  # After --help, which is no run to pay for.
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
