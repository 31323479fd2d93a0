import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax.encoding.batches import by_length, map_batches
from codedsi_jax.encoding.packing import TEXTS_PER_ROW, by_width, packed, write_rows
from codedsi_jax.encoding.tokenizer import Tokens


@given(st.lists(st.integers(1, 300), min_size=1, max_size=60), st.sampled_from([1, 512]))
def test_every_text_reaches_the_function_whole(lengths, budget):
    tokens = Tokens(np.repeat(np.arange(len(lengths)) + 1, lengths), np.cumsum([0, *lengths]), 0)
    expected = [(number + 1) * length for number, length in enumerate(lengths)]

    def sums(token, segment):
        return np.stack([(token * (segment == place + 1)).sum(1) for place in range(TEXTS_PER_ROW)], axis=1)

    assert map_batches(sums, len(lengths), packed(tokens, budget)).tolist() == expected
    assert map_batches(sums, len(lengths), packed(tokens, budget), at_once=2).tolist() == expected
    assert map_batches(sums, len(lengths), by_length(tokens, 7))[:, 0].tolist() == expected


def test_a_row_numbers_its_texts_from_one_and_pads_with_zero():
    token, segment = write_rows([[np.array([7, 8]), np.array([9])], []], 4)
    assert token.tolist() == [[7, 8, 9, 0], [0, 0, 0, 0]]
    assert segment.tolist() == [[1, 1, 2, 0], [0, 0, 0, 0]]


def test_a_row_takes_the_longest_text_that_fits():
    lengths = [10, 40, 30, 24, 30]
    tokens = Tokens(np.ones(sum(lengths), int), np.cumsum([0, *lengths]), 0)
    (batch,) = packed(tokens, 4 * 64)
    assert [row[row >= 0].tolist() for row in batch.number] == [[1, 3], [4, 2], [0], []]


@given(st.integers(1, 40), st.sampled_from([1, 2, 3, 8]))
def test_groups_hold_every_slot_and_divide_among_devices(per_device, devices):
    widths = np.sort(np.random.default_rng(per_device).integers(1, 400, per_device * devices))
    layouts = by_width(widths, devices)
    assert np.concatenate([each.slot_BxP for each in layouts]).ravel().tolist() == list(range(len(widths)))
    assert all(
        len(each.slot_BxP) % devices == 0 and widths[each.slot_BxP].max() <= each.length for each in layouts
    )
