"""Wide, shallow docids, and the balanced clusters that they come from."""

import collections

import numpy as np
import pytest
from helpers import use_devices
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax.encoding.pooling import unit
from codedsi_jax.prefix_tree.clusters import balanced_clusters
from codedsi_jax.prefix_tree.docids import fan_outs, trie_of, wide_docids


def vectors(count, seed=0):
    return unit(np.random.default_rng(seed).normal(size=(count, 16)).astype(np.float32))


@given(st.integers(1, 150), st.integers(1, 150), st.integers(2, 12), st.integers(0, 9))
def test_docids_are_distinct_and_no_level_has_too_many_symbols(count, distinct, symbols, seed):
    leaves = vectors(distinct, seed)[np.arange(count) % distinct]
    docids = wide_docids(leaves, symbols, seed)
    assert len(set(docids)) == count
    assert docids == wide_docids(leaves, symbols, seed)
    trie = trie_of(docids)
    assert trie.fan_out <= symbols
    if distinct >= count:
        most = fan_outs(count, symbols)
        assert trie.depth <= len(most)
        assert all(found <= limit for found, limit in zip(trie.fan_outs, most, strict=False))


@pytest.mark.parametrize(
    ("documents", "expected"),
    [(5, [5]), (2048, [2048]), (3000, [750, 8]), (50_000, [2048, 49]), (1_000_000, [2048, 64, 64])],
)
def test_the_shape_follows_the_corpus(documents, expected):
    assert fan_outs(documents, 2048) == expected


def test_clusters_follow_the_data_and_keep_to_their_capacity():
    sizes = [300, 20, 20, 20, 20, 20]
    topics = np.repeat(np.arange(6), sizes)
    leaves = unit(np.eye(16, dtype=np.float32)[topics] + 0.05 * vectors(400))
    clusters = balanced_clusters(leaves, np.arange(400), 40, 0)
    assert sorted(np.concatenate(clusters)) == list(range(400))
    assert max(map(len, clusters)) <= 20
    assert sum(max(collections.Counter(topics[each]).values()) for each in clusters) > 350


def test_thousands_of_copies_share_a_prefix_and_keep_their_order():
    leaves = np.vstack([vectors(300), vectors(1, 1).repeat(5000, axis=0)])
    docids = wide_docids(leaves, 100, 0)
    assert len({docid[:2] for docid in docids[300:]}) == 1
    trie = trie_of(docids)
    assert max(trie.fan_outs[1:]) == 64
    assert np.all(np.diff(trie.paths().max(axis=1)[300:]) > 0)


@pytest.mark.slow
def test_the_devices_cluster_as_numpy_does_and_a_second_start_reuses_their_work(tmp_path, monkeypatch):
    with use_devices(8):
        docids = wide_docids(vectors(2000), 16, 0, tmp_path)
    assert docids == wide_docids(vectors(2000), 16, 0)
    monkeypatch.delattr("codedsi_jax.prefix_tree.docids.balanced_clusters")
    assert wide_docids(vectors(2000), 16, 0, tmp_path) == docids
