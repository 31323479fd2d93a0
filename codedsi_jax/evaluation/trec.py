"""Writes files of results: TREC runs, and WebQueryTest's submission."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from codedsi_jax import storage
from codedsi_jax.corpus.records import Document, Query
from codedsi_jax.errors import InputError
from codedsi_jax.search.records import Hit

Write = Callable[[Sequence[Query], Sequence[Sequence[Hit]]], None]


@contextlib.contextmanager
def run_writer(path: Path, tag: str) -> Iterator[Write]:
    """Scores keep every digit, so that `trec_eval`, which sorts by them, sees the same order."""

    def write(queries: Sequence[Query], rankings: Sequence[Sequence[Hit]]) -> None:
        for query, hits in zip(queries, rankings, strict=True):
            for rank, hit in enumerate(hits, 1):
                _check_id(query.id, path)
                _check_id(hit.document.id, path)
                line = f"{query.id} Q0 {hit.document.id} {rank} {hit.score!r} {tag}\n"
                file.write(line.encode(errors="backslashreplace"))

    with storage.writing(path) as file:
        yield write


def _check_id(name: str, path: Path) -> None:
    if name.split() != [name]:
        raise InputError(f"{path}: a run file cannot hold the id {name!r}, which has white space")


def write_submission(
    path: Path, queries: Sequence[Query], rankings: Sequence[Sequence[Hit]], pool: Iterable[Document]
) -> None:
    """A pair is labelled 1 if its code is among its query's results. The two have the same id."""
    code = {document.id: document.code for document in pool}
    if unknown := [query.id for query in queries if query.id not in code]:
        raise InputError(
            f"{len(unknown)} pairs have no document in the index (first: {unknown[0]}); index webquery:FILE"
        )
    lines = []
    for query, hits in zip(queries, rankings, strict=True):
        is_found = any(hit.document.code == code[query.id] for hit in hits)
        lines.append(f"{query.id}\t{is_found:d}\n")
    storage.write(path, "".join(lines).encode())
