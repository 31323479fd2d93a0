"""Reads queries from a file or a data set."""

import os
from collections.abc import Iterable
from pathlib import Path

from ml_collections import ConfigDict

from codedsi_jax.corpus.answers import warning_of_many_queries, with_queries_of_file
from codedsi_jax.corpus.datasets import tfds
from codedsi_jax.corpus.datasets.named import named_split
from codedsi_jax.corpus.judgements import parse_queries, with_judgements
from codedsi_jax.corpus.records import Document, Query
from codedsi_jax.corpus.rows import read_objects
from codedsi_jax.errors import InputError


def read_queries(path: str | os.PathLike[str], *, qrels: str | os.PathLike[str] | None = None) -> list[Query]:
    """The queries of a JSON Lines file, or of a data set such as `cosqa:FOLDER@test`.

    A TREC or BEIR `qrels` file replaces their judgements.
    """
    return queries_of(path, qrels, None)


def with_given_queries(documents: Iterable[Document], config: ConfigDict) -> Iterable[Document]:
    """The documents to train on, with the queries of `config.data.queries`."""
    if queries := given_queries(config):
        documents = with_queries_of_file(documents, queries, config.data.queries)
    return warning_of_many_queries(documents)


def given_queries(config: ConfigDict) -> list[Query]:
    """Empty too for a method that does not read the setting."""
    data = config.get("data", {})
    if data.get("queries"):
        return queries_of(data.queries, data.qrels or None, None)
    if data.get("qrels"):
        raise InputError("config.data.qrels has the answers to config.data.queries, which is not set")
    return []


def queries_of(
    path: str | os.PathLike[str], qrels: str | os.PathLike[str] | None, config: ConfigDict | None
) -> list[Query]:
    """`config` is for `corpus.tokens`, and a registered data set's own settings."""
    tokens = config is not None and config.corpus.tokens
    if os.fspath(path).startswith(tfds.PREFIX):
        queries = tfds.queries(os.fspath(path), tokens)
    elif named := named_split(path, config, tokens):
        split, _ = named
        queries = split.queries()
    else:
        queries = parse_queries(read_objects(Path(path)))
    if not queries:
        raise InputError(f"{path}: the file has no queries")
    return queries if qrels is None else with_judgements(queries, [Path(qrels)])
