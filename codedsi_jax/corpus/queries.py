"""Reads queries and relevance judgements."""

import csv
import dataclasses
import os
import re
from pathlib import Path

from codedsi_jax.corpus.records import Query
from codedsi_jax.corpus.rows import check_new_id, read_lines, read_rows
from codedsi_jax.errors import InputError

_BEIR_COLUMNS = ("query-id", "corpus-id", "score")


def read_queries(path: str | os.PathLike[str], *, qrels: str | os.PathLike[str] | None = None) -> list[Query]:
    """The queries of a JSON Lines file. A TREC or BEIR `qrels` file replaces their `relevant` field."""
    queries = []
    places: dict[str, str] = {}
    for row in read_rows(Path(path)):
        query = Query(row.id("id", "_id"), row.required_text("text", "query"), tuple(row.ids("relevant")))
        check_new_id(row, query.id, places)
        queries.append(query)
    if not queries:
        raise InputError(f"{path}: the file has no queries")
    if qrels is None:
        return queries
    relevant = _read_qrels(Path(qrels), set(places))
    return [dataclasses.replace(query, relevant=tuple(relevant.get(query.id, ()))) for query in queries]


def _read_qrels(path: Path, query_ids: set[str]) -> dict[str, list[str]]:
    """Reads `query 0 document grade` (TREC) or `query document grade` (BEIR). Grades from 1 are relevant."""
    relevant: dict[str, list[str]] = {}
    may_be_heading, columns = True, None
    for place, line in read_lines(path):
        if not line.strip(",; \t"):
            continue
        if (judgement := _judgement(line, columns)) is None:
            if may_be_heading and query_ids.isdisjoint(re.split(r"[\s,;|]", line)[:1]):
                columns = _named_columns(line) or columns
                continue
            raise InputError(f"{place}: expected 'query 0 document grade' or 'query document grade'")
        may_be_heading = False
        query, document, grade = judgement
        if query not in query_ids:
            raise InputError(f"{place}: query {query!r} is not in the queries file")
        if grade >= 1:
            relevant.setdefault(query, []).append(document)
    if not relevant:
        raise InputError(f"{path}: the file judges no document relevant")
    return relevant


def _splits(line: str) -> list[list[str]]:
    splits = [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in "\t,;|"]
    return [[cell.strip() for cell in split if cell.strip()] for split in (*splits, line.split())]


def _named_columns(heading: str) -> list[int] | None:
    for cells in _splits(heading.lower()):
        if set(_BEIR_COLUMNS) <= set(cells):
            return [cells.index(name) for name in _BEIR_COLUMNS]
    return None


def _judgement(line: str, columns: list[int] | None) -> tuple[str, str, float] | None:
    for cells in _splits(line):
        if len(cells) > max(columns) if columns else len(cells) in (3, 4):
            query, document, grade = (cells[column] for column in columns or (0, -2, -1))
            if re.fullmatch(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?", grade):
                return query, document, float(grade)
    return None
