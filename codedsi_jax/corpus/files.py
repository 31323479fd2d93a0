"""Chooses the source files of a folder."""

import collections
import logging
import os
from pathlib import Path

import pathspec

from codedsi_jax.corpus.languages import language_of

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 2**21

_Rules = tuple[tuple[Path, pathspec.GitIgnoreSpec], ...]  # Ignore files in force, outermost first.


def read_source(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def list_files(root: Path) -> tuple[list[Path], collections.Counter[str]]:
    """The files to parse, sorted, and how many files and folders were skipped for each reason."""
    files = []
    skipped: collections.Counter[str] = collections.Counter()
    pending: list[tuple[Path, _Rules]] = [(root, ())]
    while pending:
        folder, rules = pending.pop()
        try:
            if (ignore := folder / ".gitignore").is_file() and not ignore.is_symlink():
                rules = (*rules, (folder, _ignore_spec(ignore)))
            entries = list(os.scandir(folder))
        except OSError as error:
            log.warning("%s: skipped: %s", folder, error.strerror)
            skipped["unreadable"] += 1
            continue
        for entry in entries:
            if entry.name == ".git":
                continue
            if reason := _reason_to_skip(entry, rules):
                skipped[reason] += 1
            elif entry.is_dir():
                pending.append((Path(entry), rules))
            else:
                files.append(Path(entry))
    return sorted(files), skipped


def _ignore_spec(path: Path) -> pathspec.GitIgnoreSpec:
    """Like git, passes over a pattern that is malformed."""
    spec = pathspec.GitIgnoreSpec([])
    for number, line in enumerate(read_source(path).splitlines(), 1):
        try:
            spec += pathspec.GitIgnoreSpec.from_lines([line])
        except ValueError:
            log.warning("%s:%d: malformed pattern, not used", path, number)
    return spec


def _reason_to_skip(entry: os.DirEntry[str], rules: _Rules) -> str | None:
    path = Path(entry)
    if entry.is_symlink():
        return "symbolic link"
    for base, spec in reversed(rules):
        verdict = spec.check_file(path.relative_to(base).as_posix() + "/" * entry.is_dir()).include
        if verdict:
            return "in .gitignore"
        if verdict is not None:
            break
    if entry.is_dir():
        is_installed = entry.name == "node_modules" or os.access(path / "pyvenv.cfg", os.F_OK)
        return "folder of dependencies" if is_installed else None
    if not entry.is_file() or language_of(path) is None:
        return "no grammar"
    return f"over {MAX_FILE_BYTES >> 20} MiB" if entry.stat().st_size > MAX_FILE_BYTES else None
