"""Folds the changes of a repository into its index, for a search that must not be out of date."""

import logging
from pathlib import Path

from codedsi_jax.corpus.source.files import stamps_of
from codedsi_jax.errors import InputError
from codedsi_jax.index import folder
from codedsi_jax.index.manifest import MANIFEST, read_manifest
from codedsi_jax.index.settings import stored_config
from codedsi_jax.index.sources import SOURCES
from codedsi_jax.index.update import indexed_source, write_update
from codedsi_jax.settings.values import method_name

log = logging.getLogger(__name__)

_QUICK_TO_UPDATE = ("tree", "dense", "hybrid", "bm25", "tfidf")  # The others train, or may.


def refresh(index: Path) -> None:
    write_update(indexed_source(index), index, force=False)


class Follower:
    """For a server. It updates when a file's name, size or time has changed, and never fails."""

    def __init__(self, index: Path) -> None:
        self._index = index
        self._tried: object = None

    def catch_up(self) -> None:
        try:
            manifest = read_manifest(self._index)
            config = stored_config(manifest.values)
            if SOURCES not in manifest.files or method_name(config) not in _QUICK_TO_UPDATE:
                return
            source = indexed_source(self._index)
            stamps = stamps_of(source, config.corpus.include, config.corpus.exclude)
        except (InputError, OSError) as error:
            if str(error) != self._tried and (self._index / MANIFEST).exists():
                log.warning("the index does not follow its files: %s", error)
            self._tried = str(error)
            return
        if (manifest.fingerprint, stamps) == self._tried:
            return
        try:
            if folder.is_busy(self._index):
                return
            self._tried = (manifest.fingerprint, stamps)
            write_update(source, self._index, force=False)
            self._tried = (read_manifest(self._index).fingerprint, stamps)
        except Exception as error:
            self._tried = (manifest.fingerprint, stamps)
            log.warning("files have changed, but the index stays as it was: %s", error)
