"""Chooses the source files of a folder."""

import collections
import dataclasses
import io
import logging
import os
import re
import tokenize
from pathlib import Path
from typing import NamedTuple

import pathspec

from codedsi_jax.corpus.source.checkouts import Checkouts
from codedsi_jax.corpus.source.content import MAX_FILE_BYTES, content_digest
from codedsi_jax.corpus.source.dialects import holds_code
from codedsi_jax.corpus.source.ignores import Ignores
from codedsi_jax.corpus.source.languages import language_of_script
from codedsi_jax.corpus.source.patterns import patterns

log = logging.getLogger(__name__)

_MINIFIED_LINE_BYTES = 500  # On average.
_BINARY = "binary, or not UTF-8"
_LOCK_FILE = re.compile(r".*[.-]lock(\.json|\.yaml)?|go\.sum")
_SECRET = re.compile(r"\.env(\..*)?|\.netrc|.*\.(pem|key)|id_(rsa|dsa|ecdsa|ed25519)")
_PICTURE = re.compile(r".*\.(svg|eps|pdf)")


class File(NamedTuple):
    path: Path
    digest: str


@dataclasses.dataclass(frozen=True)
class Listing:
    source: Path  # The root, or one file in it.
    root: Path
    files: dict[str, File]  # By their names below the root, sorted.
    skipped: collections.Counter[str]  # Files and folders, by reason.
    has_everything: bool = False  # Every text file is taken, and all of it. Otherwise only functions are.

    @property
    def digests(self) -> dict[str, str]:
        return {name: file.digest for name, file in self.files.items()}

    def read(self, name: str) -> bytes:
        """The file may have changed since it was listed. Its digest becomes that of these bytes."""
        path = self.files[name].path
        self.files[name] = File(path, "")
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        self.files[name] = File(path, content_digest(content))
        if reason := _unfit(path, content):
            raise ValueError(reason)
        return content

    @property
    def summary(self) -> str:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in self.skipped.most_common())
        return f"files taken: {len(self.files)}; skipped: {reasons or 'none'}"


def decoded(content: bytes) -> str:
    """In UTF-8, unless one of its first two lines declares another encoding."""
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
    except SyntaxError:  # Bytes that do not decode, which are replaced below.
        encoding = "utf-8-sig"
    return io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace").read()


def is_code(path: Path) -> bool:
    return path.is_dir() or (path.is_file() and holds_code(path))


def list_files(source: Path, include: str = "", exclude: str = "", *, everything: bool = False) -> Listing:
    """Of a folder, or one file. `include` and `exclude` hold a pattern on each line."""
    skipped: collections.Counter[str] = collections.Counter()
    if source.is_dir():
        root = source
        paths = _walk(root, patterns(include.splitlines()), patterns(exclude.splitlines()), skipped)
    else:
        root = source.parent
        paths = [source]
    files = {}
    for path in paths:
        is_source = holds_code(path)
        if not is_source and (reason := _unwanted(path, everything)):
            skipped[reason] += 1
            continue
        try:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
            reason = _unfit(path, content)
        except OSError as error:
            reason = error.strerror or "unreadable"
        if reason:
            if is_source or reason != _BINARY:
                log.warning("%s: skipped: %s", path, reason)
            skipped[reason] += 1
        else:
            name = os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace")
            files[name] = File(path, content_digest(content))
    return Listing(source, root, files, skipped, everything)


def stamps_of(source: Path, include: str, exclude: str) -> list[tuple[Path, int, int]]:
    """Each file's size and time of change, which are much quicker to get than `list_files`."""
    paths = [source]
    if source.is_dir():
        paths = _walk(
            source, patterns(include.splitlines()), patterns(exclude.splitlines()), collections.Counter()
        )
    statuses = map(os.stat, paths)
    return [(path, status.st_size, status.st_ctime_ns) for path, status in zip(paths, statuses, strict=True)]


def _walk(
    root: Path,
    include: pathspec.GitIgnoreSpec,
    exclude: pathspec.GitIgnoreSpec,
    skipped: collections.Counter[str],
) -> list[Path]:
    files = []
    checkouts = Checkouts(root)
    pending = collections.deque([(root, "", Ignores())])
    while pending:
        folder, prefix, ignores = pending.popleft()
        try:
            ignores = ignores.within(folder, is_top=not prefix)
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            log.warning("%s: skipped: %s", folder, error.strerror)
            skipped["unreadable"] += 1
            continue
        for entry in entries:
            if entry.name in (".git", ".codedsi"):
                continue
            path = folder / entry.name
            is_folder = entry.is_dir(follow_symlinks=False)
            name = f"{prefix}{entry.name}/" if is_folder else prefix + entry.name
            if entry.is_symlink():
                skipped["symbolic link"] += 1
            elif ignores.holds(path, is_folder=is_folder):
                skipped["ignored by git"] += 1
            elif exclude.match_file(name) or (include and not is_folder and not include.match_file(name)):
                skipped["by --include or --exclude"] += 1
            elif is_folder and (entry.name == "node_modules" or os.access(path / "pyvenv.cfg", os.F_OK)):
                skipped["folder of dependencies"] += 1
            elif is_folder and (first := checkouts.earlier(path)):
                log.info("%s: skipped: a second checkout of %s", path, first)
                skipped["second checkout"] += 1
            elif is_folder:
                if not _is_index(path):
                    pending.append((path, name, ignores))
            elif entry.is_file():
                files.append(path)
            else:
                skipped["no plain file"] += 1
    return sorted(files)


def _is_index(folder: Path) -> bool:
    """Whole, or being built."""
    if os.access(folder / ".codedsi-work", os.F_OK):
        return True
    return os.access(folder / "manifest.json", os.F_OK) and any(folder.glob("data-" + "[0-9a-f]" * 16))


def _unwanted(path: Path, everything: bool) -> str | None:
    """Why a file is left out whose suffix has no grammar."""
    name = path.name.lower()
    if not everything:
        return None if _is_script(path) else "no grammar"
    if _LOCK_FILE.fullmatch(name):
        return "lock file"
    if _SECRET.fullmatch(name):
        return "may hold secrets"
    return "picture" if _PICTURE.fullmatch(name) else None


def _is_script(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return language_of_script(file.readline(256).decode(errors="replace")) is not None
    except OSError:
        return False


def _unfit(path: Path, content: bytes) -> str | None:
    if b"\0" in content:
        return _BINARY
    if len(content) > MAX_FILE_BYTES:
        return f"over {MAX_FILE_BYTES >> 20} MiB"
    if path.suffix.lower() in (".js", ".mjs", ".cjs", ".css", ".json", ".map"):
        lines = len(content.splitlines())
        if path.stem.lower().endswith(".min") or len(content) > _MINIFIED_LINE_BYTES * (lines + 1):
            return "minified"
    return None
