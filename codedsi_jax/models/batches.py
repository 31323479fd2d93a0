"""Runs a jitted function over many texts, with little padding and few shapes."""

import collections
import concurrent.futures
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from codedsi_jax.models.tokenizer import Tokens
from codedsi_jax.progress import Advance


class Batch(NamedTuple):
    number: np.ndarray  # The text in each row [B], or in each place of a packed row [B, P]; -1 for none.
    token_BxL: np.ndarray
    segment_BxL: np.ndarray


def round_length(length: int, least: int = 16, *, halves: bool = False) -> int:
    """Rounds up to a power of two or, with `halves`, also to a point halfway between two."""
    power = 1 << (length - 1).bit_length()
    halfway = 3 * power // 4
    if halves and length <= halfway:
        return max(least, halfway)
    return max(least, power)


def padded(tokens: Tokens, numbers: np.ndarray, rows: int, length: int) -> Batch:
    """One text a row. Spare rows repeat the others."""
    number_B = np.pad(numbers, (0, rows - len(numbers)), constant_values=-1)
    return Batch(number_B, *tokens.padded(np.resize(numbers, rows), length))


def by_length(tokens: Tokens, rows: int) -> Iterator[Batch]:
    """Batches of texts of like length, padded to 16, 24, 32, 48, 64 and so on."""
    lengths = tokens.lengths
    order = np.argsort(-lengths, kind="stable")
    for start in range(0, len(order), rows):
        length = round_length(int(lengths[order[start]]), halves=True)
        yield padded(tokens, order[start : start + rows], rows, length)


def map_batches(
    function: Callable[..., Any],
    count: int,
    batches: Iterable[Batch],
    advance: Advance = lambda count, note: None,
    beside: Sequence[np.ndarray] = (),
    at_once: int = 1,
) -> Any:
    """Gathers `function(token_BxL, segment_BxL)`, an array or a tuple of them, in the order of the texts.

    `beside` has arrays with a row for each text. The function gets a batch's rows of those too.
    """

    def run(batch: Batch) -> tuple[np.ndarray, Any]:
        rows = (array[batch.number] for array in beside)
        return batch.number, function(batch.token_BxL, batch.segment_BxL, *rows)

    outputs: Any = None
    for number, result in _one_ahead(run, batches) if at_once == 1 else _in_threads(run, batches, at_once):
        if outputs is None:
            outputs = _room_for(result, count, number.ndim)
        is_text = number >= 0
        for output, part in zip(jax.tree.leaves(outputs), jax.tree.leaves(result), strict=True):
            output[number[is_text]] = np.asarray(part)[is_text]
        advance(int(np.count_nonzero(is_text)), "")
    return outputs


def _room_for(result: Any, count: int, leading_axes: int) -> Any:
    return jax.tree.map(lambda x: np.empty((count, *x.shape[leading_axes:]), x.dtype), result)


def _one_ahead(run: Callable[[Batch], Any], batches: Iterable[Batch]) -> Iterator[Any]:
    """The device works on one batch while the host reads the one before."""
    running: collections.deque[Any] = collections.deque()
    for batch in batches:
        running.append(run(batch))
        if len(running) > 1:
            yield running.popleft()
    yield from running


def _in_threads(run: Callable[[Batch], Any], batches: Iterable[Batch], count: int) -> Iterator[Any]:
    """For a single CPU device. One program leaves cores idle between its matrix products."""
    running: collections.deque[concurrent.futures.Future[Any]] = collections.deque()
    with concurrent.futures.ThreadPoolExecutor(count) as threads:
        for batch in batches:
            running.append(threads.submit(lambda own: jax.block_until_ready(run(own)), batch))
            if len(running) > count:
                yield running.popleft().result()
        yield from (each.result() for each in running)
