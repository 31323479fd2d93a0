"""Another system that ranks documents, to train with: a teacher's scores, or hard negatives."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from codedsi_jax.errors import InputError

log = logging.getLogger(__name__)

Scores = Mapping[str, float]  # By document id, best first.

NONE = -1  # In place of a document's number.


@dataclasses.dataclass(frozen=True)
class Ranker:
    name: str  # For messages.
    rank: Callable[[Sequence[str], int], Sequence[Scores]]  # From queries and a depth. All hosts call it.
    seen: frozenset[str] = frozenset()  # Keys of the queries that it was trained on.
    knows_any_query: bool = True


class NumberedRanker:
    """Gives a ranker's results as numbers of a corpus's documents, and counts what does not fit."""

    def __init__(self, ranker: Ranker, ids: Iterable[str]) -> None:
        self._ranker = ranker
        self._numbers = {name: number for number, name in enumerate(ids)}
        self._unknown: dict[str, None] = {}
        self._asked = 0
        self._unanswered = 0

    def __call__(self, queries: Sequence[str], depth: int) -> tuple[np.ndarray, np.ndarray]:
        """Documents and scores, both [Q, depth]. A short row ends in `NONE`, which scores minus infinity."""
        document_QxK = np.full((len(queries), depth), NONE, np.int32)
        score_QxK = np.full((len(queries), depth), -np.inf, np.float32)
        for row, scores in enumerate(self._ranker.rank(queries, depth)):
            self._unknown |= dict.fromkeys(name for name in scores if name not in self._numbers)
            known = [name for name in scores if name in self._numbers][:depth]
            document_QxK[row, : len(known)] = [self._numbers[name] for name in known]
            score_QxK[row, : len(known)] = [scores[name] for name in known]
        self._asked += len(queries)
        self._unanswered += int(np.count_nonzero(document_QxK[:, 0] == NONE))
        return document_QxK, score_QxK

    def report(self, instead: str) -> None:
        """`instead` says what becomes of a query with no ranking."""
        name = self._ranker.name
        if self._asked and self._unanswered == self._asked:
            raise InputError(
                f"{name}: it ranks no document of the corpus for any of the {self._asked} queries"
            )
        if self._unknown:
            first = next(iter(self._unknown))
            log.warning(
                "%s: %d of its documents are not in the corpus (first: %r)", name, len(self._unknown), first
            )
        if self._unanswered:
            log.warning(
                "%s: it has no ranking for %d of %d queries, which %s",
                name,
                self._unanswered,
                self._asked,
                instead,
            )
