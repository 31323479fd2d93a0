"""Git's view of a folder: which files are ignored, patterns that choose files, and repeated checkouts."""

import dataclasses
import logging
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pathspec

from codedsi_jax.errors import InputError

log = logging.getLogger(__name__)


class _Rules(NamedTuple):
    base: Path
    above: str  # The way to `base` from the folder that the rules are for, if that lies above the source.
    spec: pathspec.GitIgnoreSpec


@dataclasses.dataclass(frozen=True)
class Ignores:
    """What holds within one folder."""

    _by_git: frozenset[Path] | None = None
    _rules: tuple[_Rules, ...] = ()  # Without git. The outermost comes first.

    def within(self, folder: Path, *, is_top: bool) -> "Ignores":
        if is_top or (folder / ".git").exists():
            ignored = _ignored_by_git(folder)
            if ignored is None:
                return _without_git(folder)._with_own_file(folder)
            # The user may ask for a folder that is itself ignored. Then only the rules inside it hold.
            return Ignores()._with_own_file(folder) if folder in ignored else Ignores(ignored)
        return self if self._by_git is not None else self._with_own_file(folder)

    def _with_own_file(self, folder: Path) -> "Ignores":
        file = folder / ".gitignore"
        if not file.is_file() or file.is_symlink():
            return self
        return Ignores(None, (*self._rules, _Rules(folder, "", _spec(file))))

    def holds(self, path: Path, *, is_folder: bool) -> bool:
        """Whether `path` is ignored. The innermost `.gitignore` that speaks of it decides."""
        if self._by_git is not None:
            return path in self._by_git
        ending = "/" if is_folder else ""
        for base, above, spec in reversed(self._rules):
            verdict = spec.check_file(above + path.relative_to(base).as_posix() + ending).include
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
    # A partial clone would fetch a missing `.gitignore`, by a program that its config names.
    variables |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    try:
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout)


def _ignored_by_git(folder: Path) -> frozenset[Path] | None:
    """None outside a repository, and if git fails."""
    listed = ask_git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    if listed is None:
        return None
    return frozenset(folder / name for name in listed.split("\0") if name)


def _without_git(folder: Path) -> Ignores:
    """The rules that reach `folder` from outside it, read from their files."""
    place = folder.resolve()
    top = next((each for each in (place, *place.parents) if (each / ".git").exists()), None)
    if top is None:
        return Ignores()
    steps = place.relative_to(top).parts
    try:
        files = [file for file in _exclude_files(top) if file.is_file()]
        ignores = Ignores(None, tuple(_Rules(top, "", _spec(file)) for file in files))
        for depth, step in enumerate(steps):
            parent = top.joinpath(*steps[:depth])
            ignores = ignores._with_own_file(parent)
            if ignores.holds(parent / step, is_folder=True):
                return Ignores()
    except (OSError, ValueError) as error:
        raise InputError(f"{top}: git fails here, and its ignore rules cannot be read: {error}") from None
    return Ignores(None, tuple(_seen_from(folder, place, rules) for rules in ignores._rules))


def _seen_from(folder: Path, place: Path, rules: _Rules) -> _Rules:
    """`place` is the real path of `folder`."""
    above = "".join(f"{step}/" for step in place.relative_to(rules.base).parts)
    return _Rules(folder, above, rules.spec)


def _exclude_files(top: Path) -> list[Path]:
    """The user's global file, and the repository's `info/exclude`, which its work trees share."""
    import dulwich.config  # Needed only when git fails.

    history = top / ".git"
    if history.is_file():
        history = top / os.fsdecode(history.read_bytes().removeprefix(b"gitdir:").strip())
    if (history / "commondir").is_file():
        history /= os.fsdecode((history / "commondir").read_bytes().strip())
    paths = [each.path for each in dulwich.config.StackedConfig.default_backends() if each.path]
    if (history / "config").is_file():
        paths.insert(0, str(history / "config"))
    # Every conditional include counts, so a file is left out if any of them would ignore it.
    configs = [dulwich.config.ConfigFile.from_path(path, condition_matchers={"": bool}) for path in paths]
    names = [
        os.fsdecode(value)
        for config in reversed(configs)
        if config.has_section((b"core",))
        for value in config.get_multivar(b"core", b"excludesfile")
    ]
    names = names or [dulwich.config.get_xdg_config_home_path("git", "ignore")]
    return [*(top / os.path.expanduser(name) for name in names), history / "info" / "exclude"]  # noqa: PTH111


def _spec(path: Path) -> pathspec.GitIgnoreSpec:
    """Like git, passes over a pattern that is malformed."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    spec = pathspec.GitIgnoreSpec([])
    for number, line in enumerate(lines, 1):
        try:
            spec += pathspec.GitIgnoreSpec.from_lines([line])
        except (ValueError, re.error):
            log.warning("%s:%d: malformed pattern, not used", path, number)
    return spec


class Checkouts:
    """Those seen so far. Git is asked nothing until there are two."""

    def __init__(self, top: Path) -> None:
        self._unasked = [top]
        self._by_mark: dict[str, Path] = {}

    def earlier(self, folder: Path) -> Path | None:
        """The checkout that `folder` repeats. If there is none, it counts as seen from now on."""
        if not (folder / ".git").exists():
            return None
        while self._unasked:
            top = self._unasked.pop()
            self._by_mark = dict.fromkeys(_marks(top), top)
        marks = _marks(folder)
        for mark in marks:
            if mark in self._by_mark:
                return self._by_mark[mark]
        self._by_mark |= dict.fromkeys(marks, folder)
        return None


def _marks(folder: Path) -> list[str]:
    """Its commit, where its history is kept, and where that came from."""
    top = ask_git(folder, "rev-parse", "--show-prefix")
    if top is None or top.strip():  # Git would speak of a repository further up.
        return []
    answers = (
        ask_git(folder, "rev-parse", "--verify", "HEAD"),
        ask_git(folder, "rev-parse", "--path-format=absolute", "--git-common-dir"),
        ask_git(folder, "config", "--local", "remote.origin.url"),
    )
    return [
        answer.strip().removesuffix("/.").removesuffix(".git").rstrip("/") for answer in answers if answer
    ]


def patterns(lines: Iterable[str]) -> pathspec.GitIgnoreSpec:
    """As in a `.gitignore`. A leading `./` means the top folder."""
    cleaned = [line.removeprefix(".") if line.startswith("./") else line for line in map(str.strip, lines)]
    rules = ["*" if line in (".", "/") else line for line in cleaned if line]
    try:
        return pathspec.GitIgnoreSpec.from_lines(rules)
    except ValueError as error:
        raise InputError(str(error)) from None
    except re.error as error:
        raise InputError(
            f"{' '.join(rules)[:200]!r} is not a pattern that can be read: {error.msg}"
        ) from None
