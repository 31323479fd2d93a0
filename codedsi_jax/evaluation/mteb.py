"""Lets MTEB (Muennighoff et al. 2023) search with any method, so that its own code does the measuring."""

import logging
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from codedsi_jax.corpus.records import Document
from codedsi_jax.errors import InputError
from codedsi_jax.index.build import write_index
from codedsi_jax.index.replacing import origin_of
from codedsi_jax.index.settings import IndexSettings
from codedsi_jax.search.index import MAX_QUERY_CHARACTERS, Index, for_measuring, open_index, warn_of_truncated
from codedsi_jax.settings.load import ConfigSource, values_for
from codedsi_jax.settings.schema import Values
from codedsi_jax.storage.digests import json_digest
from codedsi_jax.version import VERSION

log = logging.getLogger(__name__)

_QUERIES_AT_ONCE = 256


def mteb_model(
    *,
    method: str | None = None,
    config: ConfigSource | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Any:
    """A search model for `mteb.evaluate`. The arguments are those of `build_index`.

    It indexes each task's corpus in a temporary folder, and never trains on a task's queries.
    """
    return _SearchModel(values_for(method, config, overrides))


def run_tasks(names: Iterable[str], values: Values, out: Path) -> dict[str, float]:
    """Each task's main score. MTEB keeps its results in `out`, and does not run a task that is there."""
    import mteb

    tasks = [task for name in names for task in _tasks_named(name)]
    results = mteb.evaluate(_SearchModel(values), tasks, cache=mteb.ResultCache(out), co2_tracker=False)
    return {each.task_name: float(each.get_score()) for each in results.task_results}


def _tasks_named(name: str) -> list[Any]:
    import mteb

    try:
        tasks = [mteb.get_task(name)]
    except KeyError:
        try:
            tasks = list(mteb.get_benchmark(name).tasks)
        except KeyError:
            raise InputError(f"MTEB has no task or benchmark {name!r}") from None
    if others := [each.metadata.name for each in tasks if each.metadata.type != "Retrieval"]:
        raise InputError(f"{others[0]} is no retrieval task")
    return tasks


class _SearchModel:
    """MTEB's `SearchProtocol`."""

    def __init__(self, values: Values) -> None:
        from mteb.models import ModelMeta

        self._values = values
        self._scratch = tempfile.TemporaryDirectory(prefix="codedsi-")
        self._index: Index | None = None
        used = IndexSettings.of(values).values
        # MTEB reuses the results of a revision.
        revision = origin_of(VERSION, used) or json_digest([VERSION, used])
        names = {"name": f"codedsi-jax/{values['method']}", "revision": revision[:16]}
        self.mteb_model_meta = ModelMeta.create_empty(names)

    def index(self, corpus: Iterable[dict[str, Any]], **_: Any) -> None:
        documents = [
            Document(str(row["id"]), _joined([row.get("title"), row["text"]], "\n")) for row in corpus
        ]
        kept = [each for each in documents if each.code.strip()]
        if len(kept) < len(documents):
            log.warning("%d documents are empty, and are left out", len(documents) - len(kept))
        write_index(kept, Path(self._scratch.name), self._values)
        self._index = for_measuring(open_index(self._scratch.name))

    def search(
        self, queries: Iterable[dict[str, Any]], *, top_k: int, top_ranked: Any = None, **_: Any
    ) -> dict[str, dict[str, float]]:
        if self._index is None or top_ranked:
            raise InputError("this model searches a whole corpus that it has indexed, and reranks nothing")
        texts = {str(row["id"]): _query_text(row) for row in queries}
        results: dict[str, dict[str, float]] = {name: {} for name in texts}
        asked = [name for name, text in texts.items() if text.strip()]
        warn_of_truncated(self._index, [texts[name] for name in asked])
        for start in range(0, len(asked), _QUERIES_AT_ONCE):
            part = asked[start : start + _QUERIES_AT_ONCE]
            found = self._index.search_many([texts[name] for name in part], top_k)
            for name, hits in zip(part, found, strict=True):
                results[name] = {hit.document.id: hit.score for hit in hits}
        return results


def _query_text(row: dict[str, Any]) -> str:
    """A query may be a conversation, and may have an instruction."""
    turns = row["text"] if isinstance(row["text"], list) else [row["text"]]
    said = [turn["content"] if isinstance(turn, dict) else turn for turn in turns]
    return _joined([*said, row.get("instruction")], " ")[:MAX_QUERY_CHARACTERS]


def _joined(texts: list[str | None], mark: str) -> str:
    return mark.join(filter(None, texts))
