"""Runs a jitted function over many texts, with little padding and few shapes."""

import collections
import concurrent.futures
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from codedsi_jax.encoding.tokenizer import Tokens
from codedsi_jax.parallel.inference import device_count, is_cpu, round_length
from codedsi_jax.progress import Advance

_BEAMS_AT_ONCE = 1024  # Bounds the key-value cache of a wide search.


class Batch(NamedTuple):
    number: np.ndarray  # The text in each row [B], or in each place of a packed row [B, P]; -1 for none.
    token_BxL: np.ndarray
    segment_BxL: np.ndarray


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


def queries_at_once(width: int, *, on_cpu: bool) -> int:
    """For each device. Small batches of like length need the least padding, and are enough to fill a CPU."""
    return min(8 if on_cpu else 128, max(_BEAMS_AT_ONCE // width, 1))


def beam_batches(tokens: Tokens, width: int, longest: int) -> Iterable[Batch]:
    if len(tokens) == 1:  # Always one shape, so that a new query from the shell compiles nothing.
        return [padded(tokens, np.arange(1), 1, max(longest, len(tokens[0])))]
    needed = round_length(math.ceil(len(tokens) / device_count()))
    each = min(queries_at_once(width, on_cpu=is_cpu()), needed)
    return by_length(tokens, each * device_count())
