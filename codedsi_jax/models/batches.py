"""Runs a jitted function over many texts, with little padding and few shapes."""

import collections
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from codedsi_jax.models.tokenizer import Tokens

Batch = tuple[np.ndarray, tuple[int, int]]  # The texts' numbers, and the shape that they are padded to.


def round_length(length: int) -> int:
    """Rounds up to 16, 32, 48, 64, 96, 128, 192, 256 and so on."""
    step = max(16, 1 << max((length - 1).bit_length() - 2, 0))
    return max(16, -(-length // step) * step)


def by_length(tokens: Tokens, rows: Callable[[int], int]) -> Iterator[Batch]:
    """Longest texts first. `rows(length)` is the size of a batch that is padded to `length`."""
    lengths = tokens.lengths
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        length = round_length(int(lengths[order[0]]))
        count = rows(length)
        yield order[:count], (count, length)
        order = order[count:]


def map_batches(
    function: Callable[[np.ndarray, np.ndarray], Any],
    tokens: Tokens,
    batches: Iterator[Batch],
    advance: Callable[[int, str], None] = lambda count, note: None,
) -> Any:
    """Gathers `function(token_BxL, mask_BxL)`, an array or a tuple of them, in the order of the texts."""
    outputs: Any = None
    running: collections.deque[tuple[np.ndarray, Any]] = collections.deque()

    def collect() -> None:
        nonlocal outputs
        numbers, result = running.popleft()
        if outputs is None:
            outputs = jax.tree.map(lambda part: np.empty((len(tokens), *part.shape[1:]), part.dtype), result)
        for output, part in zip(jax.tree.leaves(outputs), jax.tree.leaves(result), strict=True):
            output[numbers] = np.asarray(part)[: len(numbers)]
        advance(len(numbers), "")

    for numbers, (rows, length) in batches:
        running.append((numbers, function(*tokens.padded(np.resize(numbers, rows), length))))
        if len(running) > 1:  # The device works on one batch while the host reads the one before.
            collect()
    collect()
    return outputs
