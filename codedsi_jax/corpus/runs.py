"""Reads and writes files of results: TREC's runs, MS MARCO's, and WebQueryTest's submission."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from codedsi_jax import storage
from codedsi_jax.corpus.records import Document, Hit, Query
from codedsi_jax.corpus.rows import ambiguous, is_numeral, number_at, read_lines, splits
from codedsi_jax.errors import Faults, InputError

_TREC = "query Q0 document rank score tag"
_UNTAGGED = "query Q0 document rank score"
_MARCO = "query document rank"
_THOUSANDS_POINT = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")

Write = Callable[[Sequence[Query], Sequence[Sequence[Hit]]], None]


class _Result(NamedTuple):
    layout: str
    query: str
    document: str
    number: str  # The score, or in MS MARCO's layout the rank.
    tag: str = ""

    def score(self, place: str) -> float:
        if self.layout == _MARCO:
            return -number_at(place, "rank", self.number)
        return number_at(place, "score", self.number)


class _Separators:
    """Finds the scores that only the run's other lines show to be ambiguous."""

    def __init__(self) -> None:
        self._tag: str | None = None
        self._has_decimal_commas = False
        self._with_thousands_point: InputError | None = None

    def add(self, place: str, result: _Result) -> None:
        """A run has one tag. Digits that vary in its place are the rest of a score, as in `1,000`."""
        if self._tag is None:
            self._tag = result.tag
        if result.tag != self._tag and result.number.lstrip("+-").isdecimal() and is_numeral(result.tag):
            raise ambiguous(place, "score", f"{result.number} {result.tag}")
        if "," in result.number:
            self._has_decimal_commas = True
        if not self._with_thousands_point and _THOUSANDS_POINT.fullmatch(result.number):
            self._with_thousands_point = InputError(
                f"{place}: the score {result.number!r} is ambiguous, as other scores have a decimal comma"
            )

    def check(self) -> None:
        if self._has_decimal_commas and self._with_thousands_point:
            raise self._with_thousands_point


def read_run(path: Path) -> dict[str, dict[str, float]]:
    """Each query's documents with their scores, as `trec_eval` orders them: not by the file's ranks.

    MS MARCO's layout has no scores, and there a score is minus the rank.
    """
    scores: dict[str, dict[str, float]] = {}
    faults = Faults("line")
    separators = _Separators()
    layout = None
    for place, line in read_lines(path):
        result = result_in(line)
        if result is None:
            is_heading = not scores and not re.search(r"(?i)\bQ0\b.*\d|\d\.\d", line)
            if line.strip(",; \t") and not is_heading:
                faults.add(f"{place}: expected {layout or _TREC!r}" + ("" if layout else f" or {_MARCO!r}"))
            continue
        if layout == _MARCO != result.layout and sum(map(len, scores.values())) == 1:
            scores.clear()  # That line was a title, such as `My run 2`.
            separators = _Separators()
            layout = None
        layout = layout or result.layout
        own = scores.setdefault(result.query, {})
        if result.layout != layout:
            faults.add(f"{place}: expected {layout!r}, as in the lines before it")
        elif result.document in own:
            faults.add(f"{place}: query {result.query!r} lists {result.document!r} twice")
        else:
            with faults.caught():
                own[result.document] = result.score(place)
                separators.add(place, result)
    faults.check()
    separators.check()
    if not scores:
        raise InputError(f"{path}: no line is {_TREC!r} or {_MARCO!r}")
    if layout == _MARCO:
        _check_ranks(scores, path)
    return {query: _best_first(own) for query, own in scores.items()}


def result_in(line: str) -> _Result | None:
    for cells in (line.split(), *splits(line)):
        if len(cells) in (5, 6) and all(map(is_numeral, cells[3:5])):
            if len(cells) == 6 or cells[1].upper() in ("Q0", "0"):
                layout = _TREC if len(cells) == 6 else _UNTAGGED
                return _Result(layout, cells[0], cells[2], *cells[4:])
        elif len(cells) == 3 and is_numeral(cells[2]):
            return _Result(_MARCO, *cells)
    return None


def _check_ranks(scores: dict[str, dict[str, float]], path: Path) -> None:
    """A third column of scores, or of grades, would be read backwards."""
    for query, own in scores.items():
        ranks = sorted(-score for score in own.values())
        if ranks not in (list(range(1, len(own) + 1)), list(range(len(own)))):
            raise InputError(
                f"{path}: the third column of query {query!r} does not count 1, 2, 3 as ranks do; "
                f"for scores, write {_TREC!r}"
            )


def _best_first(scores: dict[str, float]) -> dict[str, float]:
    """Of equal scores, the larger id comes first."""
    names = sorted(scores, key=lambda name: (scores[name], name), reverse=True)
    return {name: scores[name] for name in names}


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
