"""Chooses the source files of a folder."""

import collections
import dataclasses
import io
import logging
import os
import re
from pathlib import Path
from typing import NamedTuple

import chardet
import pathspec

from codedsi_jax.corpus.source.dialects import holds_code
from codedsi_jax.corpus.source.git import Checkouts, Ignores, patterns
from codedsi_jax.corpus.source.languages import language_of_script
from codedsi_jax.corpus.source.secrets import has_secret_content, has_secret_name
from codedsi_jax.storage import DRAFT
from codedsi_jax.storage.digests import MAX_FILE_BYTES, content_digest

log = logging.getLogger(__name__)

_MINIFIED_LINE_BYTES = 500  # On average.
_START_BYTES = 2**13
_BINARY = "binary"
_SECRET = "may hold secrets"
_OURS = "written by codedsi"
_LOCK_FILE = re.compile(r".*[.-]lock(\.json|\.yaml)?|go\.sum")
_PICTURE = re.compile(r".*\.(svg|eps|pdf)")
_HISTORY_FOLDERS = (".hg", ".svn", ".bzr", ".jj", ".sl", ".pijul", "_darcs", "CVS", ".ipynb_checkpoints")
_DEPENDENCY_FOLDERS = ("node_modules", ".terraform")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_BENCHMARK = ("corpus.jsonl", "train.jsonl", "valid.jsonl", "test.jsonl")
_OUR_OUTPUT = re.compile(
    r"""(?s:<!doctype[ ]html>.{0,400}'sha256-[\w+/=]+'">\n<title>Code[ ]search:[ ]a[ ]comparison</title>)
      | \S+[ \t]Q0[ \t]\S+[ \t]\d+[ \t][-+.\deinf]+[ \t]\S+\n           # A TREC run
      | \{"id":[ ]"(?>[^"\n]+?::)[^\n]*"start_line":[ ]\d              # The rows of `extract` and `rewrite`
    """,
    re.VERBOSE,
)

Skipped = collections.defaultdict[str, list[str]]  # Names of files and folders, by reason.


class File(NamedTuple):
    path: Path
    digest: str


class Text(NamedTuple):
    text: str
    encoding: str


@dataclasses.dataclass(frozen=True)
class Listing:
    source: Path  # The root, or one file in it.
    root: Path
    files: dict[str, File]  # By their names below the root, sorted.
    skipped: Skipped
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
        commonest = sorted(self.skipped.items(), key=lambda item: -len(item[1]))
        reasons = ", ".join(f"{reason}: {len(names)}" for reason, names in commonest)
        return f"files taken: {len(self.files)}; skipped: {reasons or 'none'}"


def decoded(content: bytes) -> Text | None:
    """With Unix line ends. None if it is binary."""
    # The library names none for text with many control characters.
    encoding = chardet.detect(content, max_bytes=MAX_FILE_BYTES, compat_names=False)["encoding"] or "utf-8"
    text = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace").read()
    return None if "\0" in text else Text(text, encoding)


def is_code(path: Path) -> bool:
    return path.is_dir() or (path.is_file() and holds_code(path))


def list_files(source: Path, include: str = "", exclude: str = "", *, everything: bool = False) -> Listing:
    """Of a folder, or one file. `include` and `exclude` hold a pattern on each line."""
    skipped: Skipped = collections.defaultdict(list)
    if source.is_dir():
        root = source
        paths = _walk(root, patterns(include.splitlines()), patterns(exclude.splitlines()), skipped)
    else:
        root = source.parent
        paths = [source]
    files = {}
    top = root.resolve().name
    for path in paths:
        name = _printable(path.relative_to(root).as_posix())
        is_source = holds_code(path) or _is_script(path)
        if has_secret_name(f"{top}/{name}", is_code=is_source):
            skipped[_SECRET].append(name)
            continue
        if not is_source and (reason := _unwanted(path, everything)):
            skipped[reason].append(name)
            continue
        try:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
            reason = _unfit(path, content)
        except OSError as error:
            reason = error.strerror or "unreadable"
        if reason and (is_source or reason != _BINARY):
            log.warning("%s: skipped: %s", path, reason)
        if not reason and not is_source:
            reason = _unwanted_content(content)
        if reason:
            skipped[reason].append(name)
        else:
            files[name] = File(path, content_digest(content))
    return Listing(source, root, files, skipped, everything)


def stamps_of(source: Path, include: str, exclude: str) -> list[tuple[Path, int, int]]:
    """Each file's size and time of change, which are much quicker to get than `list_files`."""
    paths = [source]
    if source.is_dir():
        skipped: Skipped = collections.defaultdict(list)
        paths = _walk(source, patterns(include.splitlines()), patterns(exclude.splitlines()), skipped)
    statuses = map(os.stat, paths)
    return [(path, status.st_size, status.st_ctime_ns) for path, status in zip(paths, statuses, strict=True)]


def _walk(
    root: Path,
    include: pathspec.GitIgnoreSpec,
    exclude: pathspec.GitIgnoreSpec,
    skipped: Skipped,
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
            skipped["unreadable"].append(_printable(prefix or "./"))
            continue
        for entry in entries:
            if entry.name in (".git", ".codedsi"):
                continue
            path = folder / entry.name
            is_folder = entry.is_dir(follow_symlinks=False)
            name = f"{prefix}{entry.name}/" if is_folder else prefix + entry.name
            reason = None
            if entry.is_symlink():
                reason = "symbolic link"
            elif ignores.holds(path, is_folder=is_folder):
                reason = "ignored by git"
            elif exclude.match_file(name) or (include and not is_folder and not include.match_file(name)):
                reason = "by --include or --exclude"
            elif entry.name.endswith(DRAFT) or (entry.name in _BENCHMARK and _holds_benchmark(folder)):
                reason = _OURS
            elif is_folder and _is_index(path):
                continue
            elif is_folder:
                reason = _unwanted_folder(path, checkouts)
            elif not entry.is_file():
                reason = "no plain file"
            if reason:
                skipped[reason].append(_printable(name))
            elif is_folder:
                pending.append((path, name, ignores))
            else:
                files.append(path)
    return sorted(files)


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _unwanted_folder(folder: Path, checkouts: Checkouts) -> str | None:
    def has(name: str) -> bool:
        return os.access(folder / name, os.F_OK)

    if folder.name in _HISTORY_FOLDERS or all(map(has, ("HEAD", "objects", "refs"))):
        return "folder of earlier versions"
    if folder.name in _DEPENDENCY_FOLDERS or any(map(has, _ENVIRONMENT_MARKS)):
        return "folder of dependencies"
    is_workdir = re.match(rb'\{\s*"version": \d+,\s*"settings": \{', _start_of(folder / "run.json"))
    if is_workdir or b'"codedsi_jax.corpus.' in _start_of(folder / "dataset_info.json"):
        return _OURS
    if first := checkouts.earlier(folder):
        log.info("%s: skipped: a second checkout of %s", folder, first)
        return "second checkout"
    return None


def _holds_benchmark(folder: Path) -> bool:
    if not all(os.access(folder / name, os.F_OK) for name in _BENCHMARK):
        return False
    return any(b'", "relevant": ' in _start_of(folder / name) for name in _BENCHMARK)


def _start_of(path: Path) -> bytes:
    """Empty unless it is a plain file that can be read."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(_START_BYTES)
    except OSError:
        return b""


def _is_index(folder: Path) -> bool:
    """Whole, or being built."""
    if os.access(folder / ".codedsi-work", os.F_OK):
        return True
    return os.access(folder / "manifest.json", os.F_OK) and any(folder.glob("data-" + "[0-9a-f]" * 16))


def _unwanted(path: Path, everything: bool) -> str | None:
    """Why a file is left out that is no code, by its name."""
    name = path.name.lower()
    if not everything:
        return "no grammar"
    if _LOCK_FILE.fullmatch(name):
        return "lock file"
    return "picture" if _PICTURE.fullmatch(name) else None


def _unwanted_content(content: bytes) -> str | None:
    """Why a file is left out that is no code, by what it holds."""
    file = decoded(content)
    if file is None:
        return _BINARY
    if has_secret_content(file.text):
        return _SECRET
    return _OURS if _OUR_OUTPUT.match(file.text) else None


def _is_script(path: Path) -> bool:
    return language_of_script(_start_of(path)[:256].decode(errors="replace")) is not None


def _unfit(path: Path, content: bytes) -> str | None:
    if b"\0" in content and decoded(content) is None:
        return _BINARY
    if len(content) > MAX_FILE_BYTES:
        return f"over {MAX_FILE_BYTES >> 20} MiB"
    if path.suffix.lower() in (".js", ".mjs", ".cjs", ".css", ".json", ".map"):
        lines = len(content.splitlines())
        if path.stem.lower().endswith(".min") or len(content) > _MINIFIED_LINE_BYTES * (lines + 1):
            return "minified"
    return None
