"""From the vectors of a text's tokens to one vector. The arrays are all NumPy's, or all JAX's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_NEVER_LARGEST = -1e9


def pooled(modes: Sequence[str], x_BxLxD: Any, is_own_BxPxL: Any, position_Bx1xL: Any) -> Any:
    """A vector [B, P, D] for each of a row's P texts. Those of several modes stand side by side."""
    arrays = x_BxLxD.__array_namespace__()
    return arrays.concatenate([_pool(mode, x_BxLxD, is_own_BxPxL, position_Bx1xL) for mode in modes], axis=-1)


def _pool(mode: str, x_BxLxD: Any, is_own_BxPxL: Any, position_Bx1xL: Any) -> Any:
    arrays = x_BxLxD.__array_namespace__()
    if mode == "max":
        return arrays.where(is_own_BxPxL[..., None], x_BxLxD[:, None], _NEVER_LARGEST).max(2)
    if mode in ("cls", "lasttoken"):
        rank_BxPxL = arrays.cumsum(is_own_BxPxL, axis=2)
        wanted_rank = 1 if mode == "cls" else rank_BxPxL[..., -1:]
        is_own_BxPxL = is_own_BxPxL & (rank_BxPxL == wanted_rank)
    token_weight = position_Bx1xL + 1.0 if mode == "weightedmean" else 1.0
    weight_BxPxL = arrays.where(is_own_BxPxL, token_weight, 0.0).astype(x_BxLxD.dtype)
    total_BxPx1 = arrays.maximum(weight_BxPxL.sum(2, keepdims=True), 1)
    weight_BxPxL /= arrays.sqrt(total_BxPx1) if mode == "mean_sqrt_len_tokens" else total_BxPx1
    return arrays.einsum("bpl,bld->bpd", weight_BxPxL, x_BxLxD)


def unit(vector_NxD: np.ndarray) -> np.ndarray:
    return vector_NxD / np.maximum(np.linalg.norm(vector_NxD, axis=-1, keepdims=True), 1e-12)
