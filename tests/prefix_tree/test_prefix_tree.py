"""The tree of prefix embeddings: its search, its lexical plan, its query map and its growth."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DOCUMENTS, assert_close, settings_of, use_devices
from hypothesis import given
from hypothesis import strategies as st

from codedsi_jax.encoding.pooling import unit
from codedsi_jax.lexical.settings import Bm25Formula
from codedsi_jax.lexical.words import stems
from codedsi_jax.prefix_tree.docids import wide_docids
from codedsi_jax.prefix_tree.fitting import Competition, fitted_map, loss_and_gradient
from codedsi_jax.prefix_tree.planning import Planner, plan_postings
from codedsi_jax.prefix_tree.search import TreeSearch
from codedsi_jax.prefix_tree.tree import Embeddings, Tree
from codedsi_jax.prefix_tree.update import Growth

POSTINGS = plan_postings(DOCUMENTS, settings_of(Bm25Formula, "tree"))
QUERIES = ["sort the graph", "json", "unheard of"]


def vectors(count, seed=0):
    return unit(np.random.default_rng(seed).normal(size=(count, 16)).astype(np.float32))


BIAS = np.where(np.arange(300) % 3, 0, -1).astype(np.float32)


@pytest.fixture(scope="module")
def tree():
    return Tree.over(wide_docids(vectors(300), 10, 0), Embeddings(vectors(300), BIAS), vectors(8, 1))


def test_a_prefix_points_at_the_mean_of_its_leaves(tree):
    for docid, path in list(zip(tree.docids, tree.path_NxT, strict=True))[::37]:
        below = [other[0] == docid[0] for other in tree.docids]
        np.testing.assert_allclose(tree.vector_MxD[path[0]], unit(vectors(300)[below].mean(0)), atol=1e-6)
        assert tree.bias_M[path[0]] == pytest.approx(BIAS[below].mean())
    np.testing.assert_array_equal(tree.leaves().vector_NxD, vectors(300))


@pytest.mark.slow
@pytest.mark.parametrize("most_bytes", [1, 12_000])
def test_devices_that_share_the_table_find_the_same(tree, monkeypatch, most_bytes):
    allowed = np.arange(300) % 2 == 0
    expected = TreeSearch(tree, Planner(POSTINGS, 0.6), beams=4)(QUERIES, vectors(3, 2), 4, allowed)
    monkeypatch.setattr("codedsi_jax.parallel.inference._TABLE_BYTES", most_bytes)
    with use_devices(8):
        search = TreeSearch(tree, Planner(POSTINGS, 0.6), beams=4)
    assert search._search.groups == (1 if most_bytes == 1 else 4)
    documents, scores = search(QUERIES, vectors(3, 2), 4, allowed)
    np.testing.assert_array_equal(documents, expected[0])
    assert_close(scores, expected[1])


def test_a_k_as_large_as_the_corpus_scores_every_document(tree):
    expected = vectors(3, 2) @ vectors(300).T / tree.spread + BIAS
    for row, query in zip(expected, QUERIES, strict=True):
        documents, scores = POSTINGS.scores(stems(query))
        row[documents] += 0.6 * scores / np.sqrt(scores.max(initial=0))
    search = TreeSearch(tree, Planner(POSTINGS, 0.6), beams=2)
    documents, scores = search(QUERIES, vectors(3, 2), 300)
    np.testing.assert_array_equal(documents, np.argsort(-expected))
    np.testing.assert_allclose(scores, -np.sort(-expected), atol=1e-4)
    documents, scores = search(QUERIES, vectors(3, 2), 2)  # A narrow beam may miss, but scores alike.
    np.testing.assert_allclose(scores, np.take_along_axis(expected, documents, axis=1), atol=1e-4)


def test_the_plan_leads_one_beam_past_the_vectors(tree):
    wanted = next(n for n, each in enumerate(DOCUMENTS) if each.id == "sort_graph")
    for weight, is_found in ((0, False), (100, True)):
        search = TreeSearch(tree, Planner(POSTINGS, weight), beams=1)
        assert (search(QUERIES[:1], -vectors(300)[[wanted]], 1)[0].item() == wanted) == is_found


def test_a_plan_reads_a_bounded_part_of_the_postings():
    documents, bonus = Planner(POSTINGS, 1.0, size=8, depth=2).plan(["merge unheard"])
    holders, scores = POSTINGS.scores(stems("merge"))
    assert set(documents[bonus > 0]) == set(holders[np.argsort(-scores, kind="stable")[:2]])


def competition(seed=0, twist=0.0):
    """With a `twist`, the queries are their documents' vectors seen through a fixed linear map."""
    leaves = vectors(200, seed)
    queries = leaves + twist * leaves @ vectors(16, 9) + 0.05 * vectors(200, seed + 1)
    return Competition(4 * queries, leaves, np.abs(vectors(200, 5) @ leaves.T) / 4, np.eye(200, dtype=bool))


@pytest.mark.slow
def test_the_maps_loss_against_automatic_differentiation():
    given = competition()
    given.is_answer_QxN[0, 7] = True

    def plain(matrix):
        scores = (given.query_QxD @ (jnp.eye(16) + matrix)) @ given.leaf_NxD.T + given.bonus_QxN
        logprobs = jax.nn.log_softmax(1.5 * scores)
        return -logprobs.mean(1, where=given.is_answer_QxN).sum() + 3 * (matrix**2).sum()

    loss, gradient = loss_and_gradient(vectors(16, 3), given, 3)
    expected, expected_gradient = jax.value_and_grad(plain)(vectors(16, 3))
    assert loss == pytest.approx(float(expected), rel=1e-5)
    assert_close(gradient, expected_gradient)


@pytest.mark.slow
def test_the_map_carries_over_to_other_queries():
    other = competition(seed=20, twist=1.5)
    assert other.mrr(fitted_map(competition(twist=1.5), 1)) > other.mrr(np.zeros((16, 16))) + 0.2


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 40)), min_size=1, max_size=4), st.booleans())
def test_insertion_keeps_old_docids_and_gives_distinct_ones(rounds, identical):
    docids, leaves = [("0",)], vectors(1)
    for seed, (removed, added) in enumerate(rounds):
        kept = docids[min(removed, len(docids) - 1) :]
        leaves = np.vstack([leaves[-len(kept) :], leaves[[0] * added] if identical else vectors(added, seed)])
        docids = Growth(leaves, 6, 0).insert(kept + [()] * added)
        assert docids[: len(kept)] == kept
        assert len(set(docids)) == len(leaves)
        grown = Tree.over(docids, Embeddings(leaves, np.zeros(len(leaves), np.float32)), vectors(2))
        assert grown.trie.fan_out <= 6 + 1  # With the symbol that ends a docid.
        np.testing.assert_array_equal(grown.leaves().vector_NxD, leaves)


def test_repair_touches_only_the_part_that_drifted(tree):
    leaves = np.vstack([vectors(300), unit(vectors(300)[0] + 0.2 * vectors(60, 3))])
    growth = Growth(leaves, 10, 0)
    docids = growth.insert(tree.docids + [()] * 60)
    repaired, is_repaired = growth.repair(docids, np.arange(360) >= 300)
    assert is_repaired[300:].mean() > 0.8
    assert is_repaired[:300].mean() < 0.2
    assert repaired != docids
    assert len(set(repaired)) == 360
    assert all(repaired[n] == docids[n] for n in np.flatnonzero(~is_repaired))
