"""The formulas' worked values and invariants."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from codedsi_jax.contrastive.estimators import PUBLISHED, bm25_similarity
from codedsi_jax.contrastive.losses import info_nce, multi_view_info_nce, smallest_batch, soft_weights
from codedsi_jax.corpus.validation import Validation
from codedsi_jax.encoding.embedder import normalize

Q = np.array([[1, 0], [0, 1], [1, 1], [-1, 0.5], [0.5, -1]])
C = np.array([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5], [-0.6, 0.2], [0.3, -0.7]])
QUERIES = ["sort a list", "sort a dict by value", "read a file", "write a file", "parse json"]

vectors = arrays(float, (5, 2), elements=st.floats(-3, 3))
similarities = arrays(float, (5, 5), elements=st.floats(-3, 3))
OFF_DIAGONAL = ~np.eye(5, dtype=bool)


def close(value, tolerance=1e-5):
    return pytest.approx(np.asarray(value), abs=tolerance)


@pytest.mark.slow
def test_info_nce():
    assert info_nce(Q, C) == close(1.042529)
    assert info_nce(normalize(Q), normalize(C), 0.05) == close(0.015276)
    assert info_nce(np.ones((5, 2)), np.ones((5, 2))) == close(np.log(5))


@given(vectors, vectors, st.permutations(range(5)))
def test_info_nce_invariants(query, code, order):
    loss = info_nce(query, code)
    assert loss >= 0
    assert loss == close(-jax.nn.log_softmax(query @ code.T).diagonal().mean(), 1e-4)
    assert info_nce(query[order], code[order]) == close(loss, 1e-4)
    assert info_nce(query, code + np.array([1.5, -2])) == close(
        loss, 1e-4
    )  # A constant for each row of scores.


@pytest.mark.parametrize("weight", [None, np.zeros((5, 5))])
def test_large_scores_and_rows_with_no_negative_stay_finite(weight):
    loss, gradients = jax.value_and_grad(info_nce, (0, 1))(100 * Q, 100 * C[::-1], 1.0, weight)
    assert all(np.isfinite(each).all() for each in (loss, *gradients))


@pytest.mark.slow
def test_augmented_loss():
    def views(x):
        return np.stack([x, 0.9 * x + 0.1 * np.roll(x, -1, 0), 1.1 * x - 0.1 * np.roll(x, -2, 0)])

    assert multi_view_info_nce(views(Q), views(C)) == close(1.859626)
    assert multi_view_info_nce(np.stack([Q] * 3), np.stack([C] * 3)) == close(1.869436)


@given(vectors, vectors, st.sampled_from([1, 3]), similarities)
def test_unchanged_copies_multiply_each_weighted_negative(query, code, views, weight):
    score = query @ code.T
    negatives = (np.abs(weight) * np.exp(score - score.diagonal()[:, None])).sum(1, where=OFF_DIAGONAL)
    loss = multi_view_info_nce(np.stack([query] * views), np.stack([code] * views), 1.0, np.abs(weight))
    assert loss == close(np.log1p(views * negatives).mean(), 1e-4)


def test_bm25_between_queries():
    row = bm25_similarity([query.split() for query in QUERIES], 3.2)[0]
    assert row == close([0.345301, -0.619569, -1.127439, -1.127439, 0])


@pytest.mark.parametrize(
    ("estimator", "similarity", "row", "loss"),
    [
        (
            "bm25",
            bm25_similarity([query.split() for query in QUERIES], 3.2),
            [1, 1.045557, 2.222087, 2.222087, 0.1],
            1.295757,
        ),
        ("simcse", normalize(Q) @ normalize(Q).T, [1, 1.863928, 0.1, 1.866666, 1.626938], 1.018724),
        ("trained", Q @ C.T, [1, 0.985501, 0.931013, 1.115787, 0.967700], 1.018022),
    ],
)
def test_soft_info_nce(estimator, similarity, row, loss):
    weight = soft_weights(similarity, *PUBLISHED[estimator])
    assert np.asarray(weight[0]) == close(row)
    assert info_nce(Q, C, 1.0, weight) == close(loss)


@given(similarities, st.sampled_from(list(PUBLISHED.values())))
def test_weight_invariants(similarity, settings):
    weight = np.asarray(soft_weights(similarity, *settings))
    assert weight.min() >= np.float32(0.1)
    for row, estimates in zip(
        *(each[OFF_DIAGONAL].reshape(5, 4) for each in (weight, similarity)), strict=True
    ):
        assert row.sum() == close(4, 1e-4) if row.min() > 0.11 else row.sum() > 4 - 1e-4
        assert (np.diff(row[np.argsort(estimates)]) <= 1e-6).all()
    shifted = similarity + np.arange(5)[:, None] + 7 * np.eye(5)
    assert np.asarray(soft_weights(shifted, *settings)) == close(weight, 1e-3)
    assert np.asarray(soft_weights(similarity, 0, *settings[1:])) == close(np.ones((5, 5)))
    assert np.asarray(soft_weights(np.ones((5, 5)), *settings)) == close(np.ones((5, 5)))


def test_no_gradient_reaches_the_estimator():
    assert not jax.grad(lambda r: info_nce(Q, C, 1.0, soft_weights(r, 1.3, 0.7, 1.0)))(Q @ C.T).any()


def test_small_batches_are_refused():
    assert [smallest_batch(*settings[:2]) for settings in PUBLISHED.values()] == [5, 3, 3]
    with pytest.raises(ValueError, match="at least 5"):
        soft_weights(jnp.zeros((4, 4)), *PUBLISHED["bm25"])


def test_mrr():
    ranking = np.argsort(-np.array([[0.9, 0.1, 0.3], [0.8, 0.5, 0.1], [0.2, 0.2, 0.2]]), kind="stable")
    validation = Validation(["", "", ""], [[0], [1], [2]])
    assert validation.mrr(ranking) == close(0.611111)
    assert validation.mrr(ranking[:, :2]) == 0.5


@given(arrays(int, (3, 8), elements=st.integers(-5, 5)))
def test_mrr_invariants(score):
    def mrr(score):
        return Validation(["", "", ""], [[0], [1], [2]]).mrr(np.argsort(-score, kind="stable"))

    assert 0 <= mrr(score) <= mrr(score[:, :4]) <= 1
    assert mrr(np.exp(score)) == mrr(score)
