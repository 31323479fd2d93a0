"""A search from end to end: expand the query, filter, retrieve, rerank."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from codedsi_jax.corpus.records import Document, Generated, Hit, Ranking
from codedsi_jax.errors import InputError
from codedsi_jax.index.documents import StoredDocuments
from codedsi_jax.index.settings import SearchSettings
from codedsi_jax.lexical.words import stems
from codedsi_jax.methods.own_vectors import OwnVectors
from codedsi_jax.methods.protocol import Retriever, TruncatingRetriever, VectorRetriever
from codedsi_jax.search import repository
from codedsi_jax.search.filters import Filters, Wanted
from codedsi_jax.search.gar import search_expanded
from codedsi_jax.search.names import definitions_first, definitions_of, identifier_parts
from codedsi_jax.search.stages import Stages

ONLY_WORDS = "the first build has not finished, so these hits go by the query's words alone"
TRUNCATED = "the query is longer than the model reads, so the model saw only its start"

_NEAR = 0.25  # A cosine. The default model gives most unrelated texts less.


class Pipeline:
    def __init__(
        self, documents: StoredDocuments, retriever: Retriever, settings: SearchSettings, root: Path | None
    ) -> None:
        self._documents = documents
        self._retriever = retriever
        self._candidates = settings.candidates
        self._root = root
        self.stages = Stages(settings)
        asked = settings.repository
        self.knows_repository: bool = documents.catalog.has_kinds if asked is None else asked

    def search(
        self, queries: Sequence[str], k: int, wanted: Wanted, exemplars: Generated, *, looks_up_names: bool
    ) -> list[list[Hit]]:
        """`exemplars` has a sequence for each query."""
        exemplars = [
            [*given, *self.stages.exemplars(query)] for query, given in zip(queries, exemplars, strict=True)
        ]

        allowed_N = self._allowed(wanted)
        pool = self._pool(allowed_N)
        if not queries or not pool:
            return [[] for _ in queries]

        rankings = self._retrieve(queries, exemplars, min(self._depth(k), pool), allowed_N)

        document_of = functools.cache(self._documents.get)
        found = []
        for query, ranking in zip(queries, rankings, strict=True):
            ranking = self._by_repository(query, ranking, document_of)
            ranking = self.stages.reranked(query, ranking, document_of)[:k]
            if looks_up_names:
                ranking = self._with_definitions(query, ranking, allowed_N)[:k]
            found.append([Hit(document_of(number), score) for number, score in ranking])
        return found

    def search_vectors(self, queries: Any, k: int, wanted: Wanted) -> list[list[Hit]]:
        """No stage that reads a query's text takes part."""
        if not isinstance(self._retriever, OwnVectors):
            raise InputError(
                "this index encodes its own queries; search_vectors is for one from index_vectors"
            )
        allowed_N = self._allowed(wanted)
        pool = self._pool(allowed_N)
        number_QxK, score_QxK = self._retriever.nearest(queries, max(min(k, pool), 1), allowed_N)
        rankings = map(zip, number_QxK[:, :pool].tolist(), score_QxK[:, :pool].tolist())
        return [[Hit(self._documents.get(number), score) for number, score in each] for each in rankings]

    def note(self, query: str, hits: list[Hit], wanted: Wanted) -> str | None:
        return _note_on(query, hits, wanted, self.filters, self._retriever)

    def count_truncated(self, queries: Sequence[str]) -> int:
        if not isinstance(self._retriever, TruncatingRetriever):
            return 0
        return self._retriever.count_truncated(queries)

    def _pool(self, allowed_N: np.ndarray | None) -> int:
        return len(self._documents) if allowed_N is None else int(np.count_nonzero(allowed_N))

    def _depth(self, k: int) -> int:
        """How many results to retrieve, so that `k` can be given."""
        reranks = self.knows_repository or self.stages.reranks
        return max(k, self._candidates) if reranks else k

    def _allowed(self, wanted: Wanted) -> np.ndarray | None:
        """None if every document takes part."""
        if not any(wanted):
            return self._kept_N
        allowed_N = self.filters.allowed(wanted)
        return allowed_N if self._kept_N is None else allowed_N & self._kept_N

    def _retrieve(
        self, queries: Sequence[str], exemplars: Generated, k: int, allowed_N: np.ndarray | None
    ) -> list[Ranking]:
        number_QxK, score_QxK = search_expanded(self._retriever, queries, exemplars, k, allowed_N)
        return [
            [(number, score) for number, score in zip(numbers, scores, strict=True) if number >= 0]
            for numbers, scores in zip(number_QxK.tolist(), score_QxK.tolist(), strict=True)
        ]

    def _by_repository(self, query: str, ranking: Ranking, document_of: Callable[[int], Document]) -> Ranking:
        if not self.knows_repository:
            return ranking
        return repository.reranked(query, ranking, self._documents.catalog, document_of)

    def _with_definitions(self, query: str, ranking: Ranking, allowed_N: np.ndarray | None) -> Ranking:
        parts = identifier_parts(query)
        definitions = definitions_of(parts, self._documents, allowed_N) if parts else []
        if not definitions:
            return ranking

        def rank_among(numbers: list[int], k: int) -> Ranking:
            only_N = np.isin(np.arange(len(self._documents)), numbers)
            (found,) = self._retrieve([query], (), min(self._depth(k), len(numbers)), only_N)
            return self._by_repository(query, found, self._documents.get)

        return definitions_first(ranking, definitions, rank_among)

    @functools.cached_property
    def filters(self) -> Filters:
        return Filters(self._documents.catalog, self._root)

    @functools.cached_property
    def _kept_N(self) -> np.ndarray | None:
        """It reads every document, so it waits until a search needs it."""
        return self.stages.kept(self._documents)


def _note_on(
    query: str, hits: list[Hit], wanted: Wanted, filters: Filters, retriever: Retriever
) -> str | None:
    unmatched = [path for path in wanted.paths if not filters.files_within([path]).any()]
    if unmatched:
        return f"no file matches the path {unmatched[0]!r}"
    if not hits:
        if not any(wanted):
            return "no document shares a word with the query"
        if not filters.allowed(wanted).any():
            return "no document passes the filters"
        return "no document passes the filters and shares a word with the query"
    if isinstance(retriever, VectorRetriever) and _is_far(query, hits, retriever):
        return "no word of the query matches and nothing is near it, so these hits are guesses"
    return None


def _is_far(query: str, hits: list[Hit], retriever: VectorRetriever) -> bool:
    words = set(stems(query))
    for hit in hits:
        document = hit.document
        texts = filter(None, (document.code, document.name, document.path, document.docstring))
        if words.intersection(stems(" ".join(texts))):
            return False
    (query_D,) = retriever.embedder.embed([query], "query")
    (code_D,) = retriever.embedder.embed([hits[0].document.code], "code")
    return bool(query_D @ code_D < _NEAR * ((query_D @ query_D) * (code_D @ code_D)) ** 0.5)
