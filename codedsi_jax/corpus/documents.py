"""Reads documents from a corpus file, a data set or a folder of source code."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

from codedsi_jax.corpus.datasets import tfds
from codedsi_jax.corpus.datasets.named import TRAIN, named_split
from codedsi_jax.corpus.fields import parse_rows
from codedsi_jax.corpus.records import Document, without_queries
from codedsi_jax.corpus.rows import read_objects
from codedsi_jax.corpus.source.extract import extract_folder
from codedsi_jax.corpus.source.files import is_code, list_files
from codedsi_jax.corpus.source.strip import strip
from codedsi_jax.errors import EmptyCorpusError
from codedsi_jax.storage import place


def read_corpus(
    source: str | os.PathLike[str], *, strip_docs: bool = False, strip_comments: bool = False
) -> list[Document]:
    """The functions of a folder or source file, or the rows of a corpus file or a data set.

    `strip_docs` and `strip_comments` remove docstrings and comments from the code.
    """
    return strip(read_documents(source), docs=strip_docs, comments=strip_comments)


def read_documents(
    source: str | os.PathLike[str],
    *,
    tokens: bool = False,
    as_pairs: bool = False,
    config: ConfigDict | None = None,
) -> Iterator[Document]:
    """`tokens` prefers CodeSearchNet's token lists to its text. `as_pairs` refuses a blank docstring.

    Without `as_pairs`, only a data set's training split has queries: no index is to learn test queries.
    `config` is for a registered data set's own settings.
    """
    name = os.fspath(source)
    documents = _documents(name, tokens, as_pairs, config)
    first = next(documents, None)
    if first is None:
        raise EmptyCorpusError(f"{name}: the corpus has no documents")
    return itertools.chain([first], documents)


def _documents(name: str, tokens: bool, as_pairs: bool, config: ConfigDict | None) -> Iterator[Document]:
    if name.startswith(tfds.PREFIX):
        return tfds.documents(name, tokens, as_pairs)
    if named := named_split(name, config, tokens):
        split, split_name = named
        if as_pairs or split_name == TRAIN:
            return iter(split.documents())
        return map(without_queries, split.documents())
    path = place(name)
    if isinstance(path, Path) and is_code(path):
        return extract_folder(list_files(path))
    return (document for _, document in parse_rows(read_objects(path), tokens, as_pairs))
