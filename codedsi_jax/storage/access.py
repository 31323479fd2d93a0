"""Keeps what we write inside its own folder, and no more readable than what it was made from."""

import contextlib
import os
import stat
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from codedsi_jax.errors import InputError

_OWNER = stat.S_IRWXU
_GROUP = stat.S_IRWXG
_OTHERS = stat.S_IRWXO
ANYONE = _OWNER | _GROUP | _OTHERS


def tree(top: Path) -> Iterator[Path]:
    """`top` and all below it, if it exists. Links are given, and not followed."""
    if os.path.lexists(top):
        yield top
    if top.is_symlink():
        return
    for folder, folders, files in os.walk(top):
        yield from (Path(folder, name) for name in [*folders, *files])


def refuse_links(tops: Iterable[Path], but: Container[Path] = ()) -> None:
    """A folder from elsewhere could hold a link to any of this user's files."""
    for top in tops:
        for path in tree(top):
            if path.is_symlink() and path not in but:
                raise InputError(f"{path}: is a link, which could lead to other files; remove it")


def permitted(sources: Iterable[Path], out: Path) -> int:
    """The permission bits that `out` may have, so that whoever can read it can read all of `sources`.

    A folder above a source can shut readers out too, unless `out` lies within it as well.
    """
    out = out.resolve()
    group = _group_of_new_files(out)
    checked = {os.fspath(folder) for folder in out.parents}
    bits = ANYONE
    for source in sources:
        path = os.path.realpath(source)
        while path not in checked:
            checked.add(path)
            bits &= _readers(path, group)
            path = os.path.dirname(path)  # noqa: PTH120  Quicker than Path, for every file of a repository.
    return bits


def _group_of_new_files(out: Path) -> int:
    nearest = next(path for path in (out, *out.parents) if path.exists())
    status = nearest.stat()
    return status.st_gid if nearest == out or status.st_mode & stat.S_ISGID else os.getegid()


def _readers(path: str, group: int) -> int:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:  # It has just been removed, and will not be read.
        return ANYONE
    is_folder = stat.S_ISDIR(status.st_mode)
    group_reads = status.st_mode & (stat.S_IXGRP if is_folder else stat.S_IRGRP)
    others_read = status.st_mode & (stat.S_IXOTH if is_folder else stat.S_IROTH)
    if group_reads and others_read:
        return ANYONE
    if group_reads and status.st_gid == group:
        return _OWNER | _GROUP
    return _OWNER


@contextlib.contextmanager
def no_more_readable(out: Path, sources: Iterable[Path]) -> Iterator[None]:
    """For a command's output. It is closed from its first byte, and so is an old one that it replaces."""
    bits = permitted(sources, out)
    restrict(tree(out.resolve()), bits)
    before = os.umask(ANYONE & ~_OWNER)
    os.umask(before | (ANYONE & ~bits))
    try:
        yield
    finally:
        os.umask(before)
    restrict(tree(out.resolve()), bits)  # Some libraries set a mode of their own.


def restrict(paths: Iterable[Path], bits: int) -> None:
    """Takes away the permissions that are not among `bits`."""
    surplus = ANYONE & ~bits
    if not surplus:
        return
    for path in paths:
        mode = path.lstat().st_mode
        if mode & surplus and not stat.S_ISLNK(mode):
            path.chmod(stat.S_IMODE(mode) & ~surplus)
