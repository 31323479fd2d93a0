"""How much of a figure is chance: bootstrap intervals, and a paired test."""

from collections.abc import Sequence

import numpy as np

_RESAMPLES = 2000
_FLIPS = 10_000
LEAST_P = 1 / (1 + _FLIPS)


def interval(values: Sequence[float] | np.ndarray) -> list[float]:
    """The 95% percentile bootstrap interval of the mean. It is seeded, and blind to the values' order."""
    distinct, counts = np.unique(values, return_counts=True)
    rng = np.random.default_rng(0)
    size = len(values)
    # Metrics take few distinct values, so a resample is drawn as a count for each.
    means = [rng.multinomial(size, counts / size) @ distinct / size for _ in range(_RESAMPLES)]
    return np.quantile(means, [0.025, 0.975]).tolist()


def paired_p_value(first: Sequence[float] | np.ndarray, second: Sequence[float] | np.ndarray) -> float:
    """Fisher's two-sided randomisation test (Smucker et al. 2007), with 10,000 seeded flips of the signs."""
    difference_Q = np.subtract(first, second)
    sizes, counts = np.unique(np.abs(difference_Q), return_counts=True)
    rng = np.random.default_rng(0)
    # Of the differences of each size, a binomial number get a plus, and the rest a minus.
    sums = np.array([(2 * rng.binomial(counts, 0.5) - counts) @ sizes for _ in range(_FLIPS)])
    as_extreme = int(np.count_nonzero(np.abs(sums) >= abs(difference_Q.sum()) - 1e-9))
    return (1 + as_extreme) / (1 + _FLIPS)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected for having made several tests (Holm 1979)."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)].tolist()
