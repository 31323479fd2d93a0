"""Spares a single search from hashing files that were found whole, and that nothing has touched since.

Like git, it goes by each file's size, inode and times. The record lies in the user's cache.
"""

import contextlib
import json
import time
from pathlib import Path

from codedsi_jax import storage
from codedsi_jax.corpus.digests import json_digest
from codedsi_jax.index.manifest import Manifest

_SETTLED_NS = 2 * 10**9  # A younger file could change again within the same tick of its file system's clock.


def verify_if_touched(folder: Path, manifest: Manifest) -> None:
    record = storage.cache_folder() / "checked" / json_digest(str(folder.resolve()))
    try:
        statuses = [(folder / path).stat() for path in manifest.paths]
    except OSError:
        manifest.verify(folder)  # It names the file.
        raise
    stamps = [[each.st_size, each.st_ino, each.st_mtime_ns, each.st_ctime_ns] for each in statuses]
    state = json.dumps([manifest.fingerprint, stamps]).encode()
    with contextlib.suppress(OSError):
        if record.read_bytes() == state:
            return
    has_settled = all(time.time_ns() - each.st_ctime_ns > _SETTLED_NS for each in statuses)
    manifest.verify(folder)
    if has_settled:
        with contextlib.suppress(OSError):
            storage.write(record, state)
