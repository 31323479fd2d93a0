"""Slow work on a whole corpus, in slices that outlive an interruption."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from codedsi_jax.progress import Advance, progress

_SLICE = 4096


def in_slices(
    work: Callable[[Sequence[Any], Advance], np.ndarray],
    items: Sequence[Any],
    label: str,
    folder: Path | None,
) -> np.ndarray:
    """One row for each of `items`, which are JSON values. Equal items are worked on once, and so tie exactly.

    `folder` keeps every slice but the last, and must serve this `work` alone.
    """
    number: dict[Any, int] = {}
    number_N = np.array([number.setdefault(item, len(number)) for item in items])
    distinct, parts = list(number), []
    with progress(label, len(distinct)) as advance:
        for start in range(0, len(distinct), _SLICE):
            part = distinct[start : start + _SLICE]
            path = folder and folder / f"{hashlib.sha256(json.dumps(part).encode()).hexdigest()}.npy"
            if path and path.is_file():
                parts.append(np.load(path, allow_pickle=False))
                advance(len(part), "")
                continue
            parts.append(work(part, advance))
            if path and start + _SLICE < len(distinct):
                path.parent.mkdir(parents=True, exist_ok=True)
                np.save(path.with_suffix(".part.npy"), parts[-1])
                path.with_suffix(".part.npy").replace(path)
    return np.concatenate(parts)[number_N]
