"""Scores the indexes and runs that are to be compared, and keeps what was warned of for each."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from codedsi_jax import storage
from codedsi_jax.corpus.digests import digest_of
from codedsi_jax.corpus.records import Query
from codedsi_jax.evaluation.comparison import System
from codedsi_jax.evaluation.judging import warn
from codedsi_jax.evaluation.scoring import Scores, score_index, score_run
from codedsi_jax.search.index import Index, open_index
from codedsi_jax.settings.values import method_name, values_of

log = logging.getLogger(__name__)


class _Keeper(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


@contextlib.contextmanager
def kept_warnings() -> Iterator[list[str]]:
    """They are logged as ever, and also added to the list."""
    keeper = _Keeper()
    package_log = logging.getLogger("codedsi_jax")
    package_log.addHandler(keeper)
    try:
        yield keeper.messages
    finally:
        package_log.removeHandler(keeper)


def scored_systems(
    names: Sequence[str], queries: list[Query], k: int, changes: Mapping[str, Any], ignores_own_id: bool
) -> list[System]:
    """The indexes are scored first, since their documents tell whether a run is of the same corpus."""
    systems = {}
    known_ids: set[str] = set()
    for name in sorted(names, key=lambda name: not storage.place(name).is_dir()):
        with kept_warnings() as warnings:
            if storage.place(name).is_dir():
                index = open_index(name, overrides=changes)
                scores = score_index(index, queries, k, ignores_own_id=ignores_own_id)
                ids = [document.id for document in index]
                known_ids.update(ids)
                facts = _facts(index, scores, ids)
                seen = [query.id for query in scores.queries if index.has_seen(query.text)]
                warn(f"queries were trained or tuned on by {name}", seen)
            else:
                scores = score_run(Path(name), queries, k, known_ids, ignores_own_id=ignores_own_id)
                facts = {"Method": "a run file, which does not say its corpus or which queries were seen"}
        systems[name] = System(name, scores, facts, warnings)
    return [systems[name] for name in names]


def warn_of_other_pools(systems: Sequence[System]) -> None:
    if len({each.scores.conditions.get("documents") for each in systems} - {None}) > 1:
        log.warning("the indexes have pools of different sizes, so their figures do not compare")


def _facts(index: Index, scores: Scores, ids: list[str]) -> dict[str, str]:
    config = index._config
    mark = digest_of(name.encode(errors="replace") for name in ids)[:8]
    source = f" from {index.root.name}" if index.root else ""
    return {
        "Method": " + ".join([method_name(config), *scores.conditions["stages"]]),
        "Model": values_of(config).get("model", "none"),
        "Corpus": f"{len(index):,} documents{source}, whose ids have the digest {mark}",
    }
