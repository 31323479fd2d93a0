"""Reads an index folder, which a rebuild may be replacing at that very time."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from codedsi_jax import storage
from codedsi_jax.index.checked import verify_if_touched
from codedsi_jax.index.manifest import MANIFEST, Manifest, read_manifest

DEFAULT_INDEX = ".codedsi"
WORK = ".codedsi-work"
WORDS = f"{WORK}/words"  # A `bm25` index, which answers until a first build is whole.

Loaded = TypeVar("Loaded")


def load_whole(
    path: str | os.PathLike[str], load: Callable[[Path, Manifest], Loaded], *, trusts_times: bool = False
) -> Loaded:
    """Gives `load` the folder, or a copy here of one in a bucket, once every file matches the manifest."""
    folder = storage.place(path)
    while True:
        manifest = read_manifest(folder)
        try:
            local = storage.local(folder, manifest.paths)
            manifest.refuse_links(local)
            if trusts_times and not storage.is_bucket(folder):
                verify_if_touched(local, manifest)
            else:
                manifest.verify(local)
            return load(local, manifest)
        except Exception:
            # A rebuild may have removed these files while they were being read.
            if read_manifest(folder) == manifest:
                raise


def has_only_words(path: str | os.PathLike[str]) -> bool:
    """Whether a first build has got as far as `WORDS`, and no further."""
    return (
        not storage.is_bucket(path)
        and Path(path, WORDS, MANIFEST).is_file()
        and not Path(path, MANIFEST).exists()
    )
