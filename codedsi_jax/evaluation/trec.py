"""Writes rankings as a TREC run."""

from collections.abc import Sequence
from pathlib import Path

from codedsi_jax.corpus.records import Query
from codedsi_jax.errors import InputError
from codedsi_jax.index.search import Hit


def write_run(path: Path, queries: Sequence[Query], rankings: Sequence[Sequence[Hit]], tag: str) -> None:
    """Scores keep every digit, so that `trec_eval`, which sorts by them, sees the same order."""
    lines = []
    for query, hits in zip(queries, rankings, strict=True):
        for rank, hit in enumerate(hits, 1):
            for name in (query.id, hit.document.id):
                if name.split() != [name]:
                    raise InputError(f"{path}: a run file cannot hold the id {name!r}, which has white space")
            lines.append(f"{query.id} Q0 {hit.document.id} {rank} {hit.score!r} {tag}\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), encoding="utf-8", errors="backslashreplace")
