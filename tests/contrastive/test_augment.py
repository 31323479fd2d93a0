import jax
import numpy as np
import pytest
from helpers import settings_of

from codedsi_jax.contrastive.augment import (
    Augmentation,
    augment,
    combine,
    gaussian_scaling,
    interpolation,
    partners,
    perturbation,
)
from codedsi_jax.contrastive.objective import Objective
from codedsi_jax.contrastive.settings import LossSettings

H, PARTNER, MASK = np.array([1, 2, 3, 4.0]), np.array([4, 0, -2, 1.0]), np.array([1, 0, 1, 1.0])


def views(method, vectors, seed=0, **settings):
    jitted = jax.jit(augment, static_argnums=2)
    return np.asarray(jitted(jax.random.key(seed), vectors, Augmentation(method, **settings)))


@pytest.mark.parametrize(
    ("coefficients", "expected"),
    [
        (interpolation(0.9), [1.3, 1.8, 2.5, 3.7]),
        (interpolation(1.1), [0.7, 2.2, 3.5, 4.3]),
        (perturbation(MASK, 0.1), [1.111111, 0, 3.333333, 4.444444]),
        (interpolation(MASK), [1, 0, 3, 4]),
        (gaussian_scaling(np.array([0.1, -0.2, 0, 0.05])), [1.1, 1.6, 3.0, 4.2]),
    ],
)
def test_worked_values(coefficients, expected):
    assert np.asarray(combine(H, PARTNER, coefficients)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_no_strength_or_no_copies_change_nothing():
    vectors = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
    for seed in range(12):
        same = views("mix", vectors, seed, linear_range=0, drop_rate=0, swap_rate=0, deviation=0)
        assert np.array_equal(same, np.repeat(vectors[:, None], 6, axis=1))
    assert np.array_equal(views("mix", vectors, copies=0)[:, 0], vectors)


@pytest.mark.parametrize("batch", [2, 3, 16])
def test_no_example_is_its_own_partner(batch):
    drawn = np.asarray(jax.vmap(lambda key: partners(key, batch))(jax.random.split(jax.random.key(0), 50)))
    assert (drawn != np.arange(batch)).all()
    assert (np.sort(drawn) == np.arange(batch)).all()


@pytest.mark.parametrize(("method", "low", "high"), [("interpolation", 0.9, 1), ("extrapolation", 1, 1.1)])
def test_a_query_and_its_code_share_their_share_and_not_their_partner(method, low, high):
    copies = views(method, np.stack([np.eye(16)] * 2))[:, 1:]
    share = copies.diagonal(axis1=2, axis2=3)
    assert np.array_equal(share[0], share[1])
    assert low <= share.min() < low + 0.01 < high - 0.01 < share.max() <= high
    assert copies.sum(-1) == pytest.approx(np.ones((2, 5, 16)), abs=1e-6)
    assert not np.array_equal(copies[0], copies[1])


def test_one_binary_mask_serves_the_whole_step():
    vectors = np.arange(8.0).reshape(2, 4, 1) * np.ones(2000)
    copies = views("binary", vectors)[:, 1:]
    swapped = copies != vectors[:, None]
    assert (swapped == swapped[0, 0, 0]).all()
    assert swapped.mean() == pytest.approx(0.25, abs=0.03)
    assert set(copies[0].ravel()) == {0, 1, 2, 3}
    assert all(len(set(copy)) == 2 for copy in copies.reshape(-1, 2000))


@pytest.mark.parametrize(("method", "deviation"), [("perturbation", 1 / 3), ("gaussian", 0.1)])
def test_noise_is_unbiased_and_independent(method, deviation):
    copies = views(method, np.ones((2, 8, 500)))[:, 1:]
    assert (copies.mean(), copies.std()) == pytest.approx((1, deviation), abs=0.01)
    assert len({row.tobytes() for row in copies.reshape(-1, 500)}) == 80


@pytest.mark.slow
def test_the_mix_draws_one_of_four_methods_from_its_key():
    vectors = np.arange(1.0, 9).reshape(2, 4, 1) * np.ones(200)

    def kind(seed):
        values = np.unique(views("mix", vectors, seed)[0, 1, 0])
        return {1: "linear", 2: "perturbation" if values[0] == 0 else "binary"}.get(len(values), "gaussian")

    kinds, counts = np.unique([kind(seed) for seed in range(200)], return_counts=True)
    assert len(kinds) == 4
    assert counts.min() > 30
    assert np.array_equal(views("mix", vectors, 3), views("mix", vectors, 3))


@pytest.mark.slow
def test_gradients_reach_the_partner():
    gradient = jax.grad(
        lambda x: augment(jax.random.key(0), x, Augmentation("interpolation", 1))[0, 1, 0].sum()
    )
    assert np.count_nonzero(gradient(np.ones((2, 4, 1)))) == 2


@pytest.mark.slow
def test_a_config_can_choose_linear_which_goes_either_way():
    def loss(overrides):
        objective = Objective(settings_of(LossSettings, "dense", overrides))
        vectors = jax.random.normal(jax.random.key(0), (2, 4, 3))
        return float(jax.jit(objective)(vectors, np.arange(8).reshape(4, 2), None, jax.random.key(1)))

    linear = {"augment.method": "linear"}
    assert loss(linear) != loss(linear | {"augment.linear_range": 0})
    share = views("linear", np.stack([np.eye(16)] * 2))[:, 1:].diagonal(axis1=2, axis2=3)
    assert 0.9 <= share.min() < 1 < share.max() <= 1.1
