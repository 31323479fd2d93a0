"""Runs generated Python in a fresh interpreter, inside bubblewrap.

It sees the system's programs and libraries and an empty /tmp: no network, no user's file and no environment.
"""

import contextlib
import dataclasses
import errno
import importlib.resources
import marshal
import os
import platform
import secrets
import select
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from codedsi_jax.errors import InputError
from codedsi_jax.generation.settings import SandboxSettings

PASSED = "passed"
FAILED = "failed"
TIMEOUT = "timeout"
MEMORY = "memory"
OUTPUT = "output"

_SYSTEM = ("/usr/bin", "/usr/lib", "/usr/lib64", "/bin", "/lib", "/lib64", "/etc/ld.so.cache")
_SCRATCH_BYTES = 2**26
_USERS = range(61184, 61184 + 4096)  # Linux gives this range to no lasting account.
_SECONDS_TO_START = 60

# What a right sample may do. If the sandbox lets this fail, no verdict of its own could be trusted.
_TRIAL = """
import os
try:
    import array, decimal, math
    open("scratch", "w").close()
    for folder in {needed!r}:
        os.listdir(folder)
except Exception as error:
    print(error, flush=True)
    raise
"""

# Each machine's number in Linux, and its memfd_create, memfd_secret, shmget, msgget and semget.
_MACHINES = {
    "x86_64": (0xC000003E, (319, 447, 29, 68, 64)),
    "aarch64": (0xC00000B7, (279, 447, 194, 186, 190)),
}
_OTHER_CONVENTION = 0x40000000  # From here on, the calls are those of x32.

# Instructions of classic BPF, where a call's number and machine stand in its input, and the two verdicts.
_LOAD = 0x20
_JUMP_IF_EQUAL = 0x15
_JUMP_IF_AT_LEAST = 0x35
_RETURN = 0x06
_NUMBER = 0
_MACHINE = 4
_ALLOW = 0x7FFF0000
_REFUSE = 0x00050000 | errno.ENOSYS


@dataclasses.dataclass(frozen=True)
class Outcome:
    verdict: str
    output: str


class Sandbox:
    """Safe to use from several threads."""

    def __init__(self, settings: SandboxSettings, *, is_isolated: bool = True) -> None:
        self.seconds: float | None = settings.seconds
        self._output = settings.output_mib << 20
        self._is_isolated = is_isolated
        self._limits = [("RLIMIT_CORE", 0), ("RLIMIT_FSIZE", self._output)]
        if sys.platform == "linux":
            self._limits.append(("RLIMIT_AS", settings.memory_mib << 20))
        if is_isolated:  # Outside the sandbox the count would be of all the user's processes.
            self._limits.append(("RLIMIT_NPROC", settings.processes))
        # Root is exempt from that limit, so its samples run as users of their own.
        self._changes_user = is_isolated and os.getuid() == 0
        python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
        harness = (importlib.resources.files(__package__) / "harness.py").read_text("utf-8")
        self._wall_command = self._walls(python) if is_isolated else []
        self._filter = seccomp_filter(platform.machine()) if is_isolated else b""
        self._command = [python, "-S", "-s", "-P", "-B", "-c", harness]
        needed = [path for path in _SYSTEM if is_isolated and Path(path).is_dir()]
        trial = self.run([_TRIAL.format(needed=needed)], _SECONDS_TO_START)
        if trial.verdict != PASSED:
            raise InputError(
                f"the sandbox cannot start: a trial ends as {trial.verdict!r} {trial.output[:200]}"
            )

    def _walls(self, python: str) -> list[str]:
        if not (bwrap := shutil.which("bwrap")):
            raise InputError(
                "generated code runs inside bubblewrap, which is not installed: install the package "
                "`bubblewrap`, or pass --no-sandbox to run the code with no isolation"
            )
        command = [bwrap, "--die-with-parent", "--new-session", "--hostname", "sandbox"]
        command += [f"--unshare-{name}" for name in ("pid", "net", "ipc", "uts", "cgroup-try")]
        if self._changes_user:
            command += ["--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
        else:
            command.append("--unshare-user")
        command += ["--perms", "1777", "--size", str(_SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
        library = str(Path(sys.base_prefix, sys.platlibdir))
        own = [path for path in (python, library) if not path.startswith(_SYSTEM)]
        for folder in sorted({parent for path in (*_SYSTEM, *own) for parent in Path(path).parents[:-1]}):
            command += ["--dir", str(folder)]  # Made open to all, which a mount's own parents are not.
        for path in (*_SYSTEM, *own):
            command += ["--ro-bind-try", path, path]
        return [*command, "--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/"]

    def run(self, steps: Sequence[str], seconds: float, stdin: str | None = None) -> Outcome:
        """Runs `steps` in one namespace. They pass only by returning, whatever the exit status.

        With `stdin` they are a program that is judged by its output, and so may call `exit()`.
        """
        proof = secrets.token_hex().encode()
        user = _USERS[threading.get_native_id() % len(_USERS)] if self._changes_user else None
        with contextlib.ExitStack() as exits:

            def new_file() -> IO[bytes]:
                return exits.enter_context(tempfile.TemporaryFile(buffering=0))

            job = new_file()
            given = new_file()
            output = new_file()
            report = new_file()
            job.write(marshal.dumps((list(steps), self._limits, user, proof, stdin is not None)))
            given.write((stdin or "").encode(errors="replace"))
            job.seek(0)
            given.seek(0)
            files = (job.fileno(), report.fileno())
            walls = self._wall_command
            passed = list(files)
            if self._filter:
                rules = new_file()
                os.pwrite(rules.fileno(), self._filter, 0)
                walls = [*walls, "--seccomp", str(rules.fileno())]
                passed.append(rules.fileno())
            folder = "/"
            if not self._is_isolated:
                folder = exits.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            process = subprocess.Popen(
                [*walls, *self._command, *map(str, files)],
                stdin=given,
                stdout=output,
                stderr=subprocess.PIPE,
                pass_fds=passed,
                env={"PATH": "/usr/bin:/bin", "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"},
                cwd=folder,
                start_new_session=True,
            )
            exits.enter_context(process)
            if not self._is_isolated:
                exits.enter_context(_tied_to_us(process))
            complaint, is_late = _wait(process, seconds)
            said = os.pread(report.fileno(), 4096, 0)
            printed = os.pread(output.fileno(), self._output, 0)
        if not said.startswith(b"+"):
            raise InputError(f"the sandbox cannot start: {complaint or f'exit status {process.returncode}'}")
        causes = {
            TIMEOUT: is_late,
            OUTPUT: len(printed) >= self._output,
            MEMORY: b"memory" in said,
            FAILED: proof not in said,
        }
        verdict = next((name for name, holds in causes.items() if holds), PASSED)
        return Outcome(verdict, printed.decode(errors="replace"))


@contextlib.contextmanager
def _tied_to_us(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """However this process ends, a shell that reads from it then kills the sample's process group."""
    command = ["/bin/sh", "-c", f"read line; kill -s KILL -- -{process.pid}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def _wait(process: "subprocess.Popen[bytes]", seconds: float) -> tuple[str, bool]:
    """The last line that the sandbox itself printed, and whether the time ran out."""
    late = threading.Event()

    def kill() -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    def time_out() -> None:
        late.set()
        kill()

    timer = threading.Timer(seconds, time_out)
    try:
        # The time that the sandbox takes to start is not the sample's.
        assert process.stderr
        starting = select.poll()
        starting.register(process.stderr, select.POLLIN)
        if not starting.poll(1000 * _SECONDS_TO_START):
            kill()
        timer.start()
        # The sandbox's first process holds this pipe, and all the others die with that one.
        complaint = process.communicate()[1].decode(errors="replace")
    finally:
        timer.cancel()
        kill()
    return complaint.strip().rpartition("\n")[2], late.is_set()


def seccomp_filter(machine: str) -> bytes:
    """Forbids the ways to hold memory that no limit of a process counts. Empty for an unknown machine."""
    if machine not in _MACHINES:
        return b""
    architecture, forbidden = _MACHINES[machine]
    refuse = _instruction(_RETURN, _REFUSE)
    program = [_instruction(_LOAD, _MACHINE), _instruction(_JUMP_IF_EQUAL, architecture, if_so=1), refuse]
    program += [
        _instruction(_LOAD, _NUMBER),
        _instruction(_JUMP_IF_AT_LEAST, _OTHER_CONVENTION, if_not=1),
        refuse,
    ]
    for number in forbidden:
        program += [_instruction(_JUMP_IF_EQUAL, number, if_not=1), refuse]
    return b"".join([*program, _instruction(_RETURN, _ALLOW)])


def _instruction(code: int, value: int, if_so: int = 0, if_not: int = 0) -> bytes:
    """A jump skips so many instructions."""
    return struct.pack("HBBI", code, if_so, if_not, value)
