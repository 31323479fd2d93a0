"""T5's buckets of the distance between two tokens, which MPNet has too."""

import numpy as np


def distance_buckets(length: int, all_buckets: int, max_distance: int, *, causal: bool) -> np.ndarray:
    ahead_LxL = np.arange(length) - np.arange(length)[:, None]
    buckets = all_buckets if causal else all_buckets // 2
    exact = buckets // 2
    distance_LxL = np.abs(ahead_LxL)
    spread_LxL = np.log(np.maximum(distance_LxL, 1) / exact) / np.log(max_distance / exact)
    # The nudge keeps a distance that lies on a bucket's edge from being rounded below it.
    far_LxL = np.minimum(exact + (spread_LxL * (buckets - exact) + 1e-9).astype(int), buckets - 1)
    bucket_LxL = np.where(distance_LxL < exact, distance_LxL, far_LxL)
    if causal:
        return bucket_LxL
    return np.where(
        ahead_LxL > 0, bucket_LxL + buckets, bucket_LxL
    )  # The second half is for what lies ahead.
