"""The metrics of one ranking, as `trec_eval` defines them."""

import math
from collections.abc import Iterable, Mapping, Sequence

DEPTH = 100
METRICS = ("mrr", "hits@1", "hits@10", "ndcg@10", "recall@10", "map")


def measure(ranking: Sequence[str], grades: Mapping[str, float]) -> dict[str, float]:
    """A document is relevant from grade 1. Its gain in nDCG is its grade."""
    ranks = [rank for rank, name in enumerate(ranking, 1) if grades.get(name, 0) >= 1]
    first = min(ranks, default=math.inf)
    relevant = max(len([grade for grade in grades.values() if grade >= 1]), 1)
    gain = discounted(grades.get(name, 0) for name in ranking[:10])
    ideal = discounted(sorted(grades.values(), reverse=True)[:10])
    return {
        "mrr": 1 / first,
        "hits@1": float(first <= 1),
        "hits@10": float(first <= 10),
        "ndcg@10": gain / ideal if ideal else 0.0,
        "recall@10": len([rank for rank in ranks if rank <= 10]) / relevant,
        "map": sum(found / rank for found, rank in enumerate(ranks, 1)) / relevant,
    }


def discounted(gains: Iterable[float]) -> float:
    return sum(max(gain, 0.0) / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
