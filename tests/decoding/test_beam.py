"""Beam search against scoring every docid."""

import functools

import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import given, settings
from hypothesis import strategies as st

from codedsi_jax.decoding.beam import beam_search
from codedsi_jax.decoding.trie import END, NO_DOCUMENT, ROOT, trie_of_rows
from codedsi_jax.methods.codedsi.model import DocidT5
from codedsi_jax.methods.codedsi.search import search
from codedsi_jax.models.state import jit_method
from codedsi_jax.models.t5.model import T5Config

CONFIG = T5Config(50, 16, 2, 8, 32, 1, 2, "relu", False, 32, 128, 1e-6, True, True, 0, 1)


def trie_of(docids):
    return trie_of_rows(np.array([[*docid, *[END] * (8 - len(docid))] for docid in docids]))


@functools.partial(jax.jit, static_argnums=2)
def bigram_search(table, trie, width):
    """`table[query, previous symbol, symbol]` is the whole model."""

    def scorer(beams, child, is_real):
        previous = trie.symbol[beams.node_BxK][..., None]
        step = table[np.arange(len(table))[:, None, None], previous, trie.symbol[child]]
        return beams.score_BxK[..., None] + step, beams.cache

    return beam_search(scorer, (), trie, len(table), width)


def plain_beam_search(table, trie, width):
    beams = [(0.0, ROOT)]
    for _ in range(trie.depth):
        grown = [beam for beam in beams if trie.document[beam[1]] != NO_DOCUMENT]
        for score, node in beams:
            children = range(trie.first_child[node], trie.first_child[node + 1])
            grown += [(score + table[trie.symbol[node], trie.symbol[child]], child) for child in children]
        beams = sorted(grown, reverse=True)[:width]
    return [(trie.document[node], score) for score, node in beams]


@pytest.mark.slow
@settings(max_examples=15)
@given(
    st.lists(
        st.lists(st.integers(1, 4), min_size=1, max_size=4).map(tuple), min_size=1, max_size=20, unique=True
    ),
    st.sampled_from([1, 3, 20]),
)
def test_agrees_with_a_plain_beam_search(docids, width):
    trie, table = trie_of(docids), -np.random.default_rng(0).random((3, 5, 5), np.float32)
    for row, (documents, scores) in enumerate(zip(*bigram_search(table, trie, width), strict=True)):
        expected = plain_beam_search(table[row], trie, width)
        assert np.asarray(scores)[: len(expected)] == pytest.approx(
            [score for _, score in expected], abs=1e-5
        )
        assert len(set(documents.tolist()) - {NO_DOCUMENT}) == len(expected) == min(width, len(docids))


@pytest.mark.parametrize("width", [3, 50])
def test_each_level_is_decoded_at_its_own_fan_out(width):
    rng = np.random.default_rng(0)
    docids = {(rng.integers(1, 4), rng.integers(1, 41), *rng.integers(1, 3, 3)) for _ in range(600)}
    trie = trie_of([*sorted(docids), (5,)])
    assert trie.fan_outs == (4, 40, 2, 2, 2)
    table = -rng.random((2, 41, 41), np.float32)
    documents, _ = bigram_search(table, trie, width)
    for row in range(2):
        expected = plain_beam_search(table[row], trie, width)
        assert documents[row].tolist() == [document for document, _ in expected]
    offered = []

    def scorer(beams, child, is_real):
        offered.append(child.shape[-1])
        return 1.0 * child, ()

    beam_search(scorer, (), trie, 1, width, eager=True)
    assert offered[:4] == [4, 40, 2, 2]


def test_an_illegal_symbol_never_wins():
    table = np.full((1, 10, 10), -1, np.float32)
    table[..., 9] = 1e30
    documents, scores = bigram_search(table, trie_of([[1], [1, 2], [3, 4, 5]]), 10)
    assert documents[0].tolist() == [2, 0, 1] + [NO_DOCUMENT] * 7
    assert scores[0, :3].tolist() == [-1, -2, -2]


@pytest.mark.slow
def test_a_wide_beam_equals_teacher_forcing_every_docid():
    docids = [[1], [2, 1], [2, 1, 3], [2, 2], [3, 1, 1, 1, 1, 1], [3, 1, 1, 1, 1, 2], [3, 1, 2], [4, 4, 4]]
    trie, model = trie_of(docids), DocidT5(CONFIG, 5, rngs=nnx.Rngs(0))
    token = np.random.default_rng(0).integers(0, 50, (3, 9))
    mask = (np.arange(9) < np.array([[9], [2], [5]])).astype(int)
    documents, scores = jit_method(model, search, trie)(token, mask, width=len(docids))

    paths = trie.paths()
    parents = np.pad(paths[:, :-1], ((0, 0), (1, 0)))
    children, is_real = trie.children(parents)

    def forced(model, token):
        token = jax.numpy.tile(token, (len(docids), 1))
        x = model.head.embed(trie.symbol[parents], parents == ROOT)
        ones = np.ones(token.shape, int)
        x = model.decoder(x, np.ones_like(paths), model.encoder(token, ones), ones)
        return model.head.logprobs(x, trie.symbol[children], is_real).sum(
            (1, 2), where=is_real & (children == paths[..., None])
        )

    for row in range(3):
        expected = np.asarray(nnx.jit(forced)(model, token[row, : mask[row].sum()]))
        assert documents[row].tolist() == np.argsort(-expected).tolist()
        assert np.asarray(scores[row]) == pytest.approx(np.sort(expected)[::-1], abs=1e-4)
        assert np.exp(expected).sum() == pytest.approx(1, abs=1e-4)
