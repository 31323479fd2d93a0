"""Builds an index."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from codedsi_jax.corpus.documents import read_documents
from codedsi_jax.corpus.records import Corpus, Document
from codedsi_jax.corpus.strip import strip
from codedsi_jax.index import folder, methods
from codedsi_jax.index.documents import as_lines, write_stored
from codedsi_jax.index.manifest import Manifest, checksums, digest
from codedsi_jax.index.search import Index, open_index
from codedsi_jax.presets.load import ConfigSource, config_for, training_settings

log = logging.getLogger(__name__)

Source = str | os.PathLike[str] | Iterable[Document]


def build_index(
    source: Source,
    out: str | os.PathLike[str],
    *,
    method: str | None = None,
    config: ConfigSource | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Index:
    """Indexes a corpus file, a folder of source code or some documents into the folder `out`, and opens it.

    `config` and `overrides` are as in `load_config`; the default is the preset named after `method`.
    An index already in `out` stays usable until the new one is whole. An interrupted build resumes.
    """
    write_index(source, Path(out), config_for(method, config, overrides))
    return open_index(out)


def write_index(source: Source, out: Path, config: ConfigDict) -> None:
    folder.check_writable(out)
    corpus = prepare(source, config)
    lines = as_lines(corpus.documents)
    with folder.draft(out) as draft:
        write_stored(draft.staging, lines)
        workdir = draft.workdir(digest([lines, corpus.positions, training_settings(config)]))
        report = methods.builder(config).build(corpus, config, draft.staging, workdir)
        draft.publish(Manifest(config.method, config.to_dict(), report, checksums(draft.staging)))
    log.info("indexed %d documents with %s in %s", len(lines), config.method, out)


def prepare(source: Source, config: ConfigDict) -> Corpus:
    if isinstance(source, str | os.PathLike):
        source = read_documents(source, tokens=config.corpus.tokens)
    documents = list(source)
    return Corpus.of(strip(documents, docs=config.corpus.strip_docs, comments=config.corpus.strip_comments))
