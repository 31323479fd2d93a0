"""The official NDCG of the CodeSearchNet challenge (Husain et al. 2019)."""

import collections
import statistics
from collections.abc import Iterable, Mapping, Sequence

from codedsi_jax.corpus.records import Query
from codedsi_jax.evaluation.metrics import discounted
from codedsi_jax.search.index import Index, filters_of

DEPTH = 300


def challenge_ndcg(ranking: Sequence[str], grades: Mapping[str, float]) -> dict[str, float]:
    """`within` ranks the judged functions alone, as the leaderboard does, and `all` every hit."""
    gains = {name: 2**grade - 1 for name, grade in grades.items()}
    ideal = discounted(sorted(gains.values(), reverse=True))
    hits = ranking[:DEPTH]
    return {
        "within": discounted(gains[name] for name in hits if name in gains) / ideal,
        "all": discounted(gains.get(name, 0) for name in hits) / ideal,
    }


def challenge_figures(index: Index, queries: Iterable[Query]) -> dict[str, dict[str, float]]:
    """For each language of the index, which is that query's pool. Empty for queries of another data set."""
    by_language = collections.defaultdict(list)
    for query in queries:
        if any(query._challenge_grades.values()) and query.language in filters_of(index).languages:
            by_language[query.language].append(query)
    figures = {}
    for language, own in by_language.items():
        exemplars = [query.exemplars for query in own]
        found = index.search_many(
            [query.text for query in own], DEPTH, language=language, exemplars=exemplars
        )
        values = [
            challenge_ndcg([hit.document.id for hit in hits], query._challenge_grades)
            for query, hits in zip(own, found, strict=True)
        ]
        means = {name: statistics.fmean(each[name] for each in values) for name in values[0]}
        figures[language] = means | {"queries": len(own)}
    return figures
