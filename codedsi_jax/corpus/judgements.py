"""Reads rows of queries, and graded judgements of documents."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from codedsi_jax.corpus.records import Query
from codedsi_jax.corpus.rows import Row, as_number, check_new_id, read_lines, read_objects, splits
from codedsi_jax.errors import Faults, InputError

_BEIR_COLUMNS = ("query-id", "corpus-id", "score")


class Judgement(NamedTuple):
    query: str
    document: str
    grade: float  # From 1, the document is relevant.
    place: str


def parse_queries(rows: Iterable[Row]) -> list[Query]:
    """`relevant` is a list of ids, or an object from id to grade."""
    queries = []
    places: dict[str, str] = {}
    faults = Faults("query line")
    for row in rows:
        with faults.caught():
            queries.append(_query(row, places))
    faults.check()
    return queries


def _query(row: Row, places: dict[str, str]) -> Query:
    name = row.id("id", "_id")
    language = row.text("language")
    if language:
        language = language.strip().lower()
    text = row.required_text("text", "query")
    check_new_id(row, name, places)
    given = row.fields.get("relevant")
    grades = given if isinstance(given, dict) else dict.fromkeys(row.ids("relevant"), 1)
    query = Query(name, text, exemplars=row.texts("exemplars"), language=language)
    judgements = [Judgement(name, key, grade_in(row, value), row.place) for key, value in grades.items()]
    return judged(query, judgements)


def grade_in(row: Row, value: object) -> float:
    if (grade := as_number(value)) is None:
        raise row.error(f"the grade {value!r} is not a number")
    return grade


def judged(query: Query, judgements: list[Judgement]) -> Query:
    grades = {each.document: each.grade for each in judgements}
    return dataclasses.replace(
        query,
        relevant=tuple(name for name, grade in grades.items() if grade >= 1),
        grades={} if set(grades.values()) == {1} else grades,
        _places={each.document: each.place for each in judgements},
    )


def with_judgements(queries: list[Query], paths: Sequence[Path]) -> list[Query]:
    """The judgements of TREC or BEIR files, in place of the queries' own."""
    ids = {query.id for query in queries}

    def of_file(path: Path) -> Iterator[Judgement]:
        return from_rows(read_objects(path)) if path.suffix.lower() == ".parquet" else _from_lines(path, ids)

    return with_given_judgements(queries, itertools.chain.from_iterable(map(of_file, paths)), str(paths[0]))


def with_given_judgements(queries: list[Query], judgements: Iterable[Judgement], source: str) -> list[Query]:
    by_query: dict[str, dict[str, Judgement]] = {query.id: {} for query in queries}
    faults = Faults("judgement")
    for each in judgements:
        if each.query not in by_query:
            faults.add(f"{each.place}: query {each.query!r} is not in the queries file")
            continue
        first = by_query[each.query].setdefault(each.document, each)
        if first.grade != each.grade:
            faults.add(f"{each.place}: {each.document!r} has another grade at {first.place}")
    faults.check()
    if not any(each.grade >= 1 for own in by_query.values() for each in own.values()):
        raise InputError(f"{source}: the file judges no document relevant")
    return [judged(query, list(by_query[query.id].values())) for query in queries]


def from_rows(rows: Iterable[Row]) -> Iterator[Judgement]:
    for row in rows:
        query = row.id("query-id", "query_id")
        document = row.id("corpus-id", "corpus_id")
        yield Judgement(query, document, grade_in(row, row.fields.get("score")), row.place)


def _from_lines(path: Path, query_ids: set[str]) -> Iterator[Judgement]:
    """Reads `query 0 document grade` (TREC) or `query document grade` (BEIR)."""
    faults = Faults("judgement")
    may_be_heading = True
    columns = None
    for place, line in read_lines(path):
        if not line.strip(",; \t"):
            continue
        if found := _judgement(line, columns, place):
            may_be_heading = False
            yield found
        elif may_be_heading and re.split(r"[\s,;|]", line)[0] not in query_ids:
            columns = _named_columns(line) or columns
        else:
            faults.add(f"{place}: expected 'query 0 document grade' or 'query document grade'")
    faults.check()


def _named_columns(heading: str) -> list[int] | None:
    for cells in splits(heading.lower().replace("_", "-")):
        if set(_BEIR_COLUMNS) <= set(cells):
            return [cells.index(name) for name in _BEIR_COLUMNS]
    return None


def _judgement(line: str, columns: list[int] | None, place: str) -> Judgement | None:
    """Where no heading named the `columns`, the query is first, and the document and the grade are last."""
    for cells in splits(line):
        has_all_cells = len(cells) > max(columns) if columns else len(cells) in (3, 4)
        if has_all_cells:
            query, document, text = (cells[column] for column in columns or (0, -2, -1))
            if (grade := as_number(text)) is not None:
                return Judgement(query, document, grade, place)
    return None
