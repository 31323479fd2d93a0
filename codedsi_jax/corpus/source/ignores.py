"""Which files git would leave out, in a repository or a plain folder."""

import dataclasses
import logging
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

import pathspec

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Ignores:
    """What holds within one folder."""

    _by_git: frozenset[Path] | None = None
    _rules: tuple[tuple[Path, pathspec.GitIgnoreSpec], ...] = ()  # Without git. The outermost comes first.

    def within(self, folder: Path, *, is_top: bool) -> "Ignores":
        if is_top or (folder / ".git").exists():
            ignored = _ignored_by_git(folder)
            if ignored is not None:
                return Ignores(ignored)
        if self._by_git is not None:
            return self
        file = folder / ".gitignore"
        if not file.is_file() or file.is_symlink():
            return self
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        return Ignores(None, (*self._rules, (folder, _spec(lines, file))))

    def holds(self, path: Path, *, is_folder: bool) -> bool:
        """Whether `path` is ignored. The innermost `.gitignore` that speaks of it decides."""
        if self._by_git is not None:
            return path in self._by_git
        ending = "/" if is_folder else ""
        for base, spec in reversed(self._rules):
            verdict = spec.check_file(path.relative_to(base).as_posix() + ending).include
            if verdict is not None:
                return verdict
        return False


def ask_git(folder: Path, *arguments: str) -> str | None:
    """What the command prints. None if it fails, as it does outside a repository or without git."""
    # A repository's own config could name a program as its file system monitor.
    command = ["git", "-c", "core.fsmonitor=false", *arguments]
    # A hook's GIT_DIR and GIT_INDEX_FILE would point git at another repository.
    unwanted = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    variables = {name: value for name, value in os.environ.items() if name not in unwanted}
    try:
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout)


def _ignored_by_git(folder: Path) -> frozenset[Path] | None:
    """None outside a repository, without git, and where the user asks for a folder that is itself ignored."""
    listed = ask_git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    if listed is None:
        return None
    ignored = frozenset(folder / name for name in listed.split("\0") if name)
    return None if folder in ignored else ignored


def _spec(lines: Iterable[str], path: Path) -> pathspec.GitIgnoreSpec:
    """Like git, passes over a pattern that is malformed."""
    spec = pathspec.GitIgnoreSpec([])
    for number, line in enumerate(lines, 1):
        try:
            spec += pathspec.GitIgnoreSpec.from_lines([line])
        except (ValueError, re.error):
            log.warning("%s:%d: malformed pattern, not used", path, number)
    return spec
