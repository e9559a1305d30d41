import jax
import numpy as np
import pytest
from scipy.linalg import expm, polar
from scipy.optimize import minimize

from jgalign import Embedding
from jgalign.ops.gaussian_procrustes import covariance_cross, gaussian_procrustes
from jgalign.ops.rank import open_directions
from tests.planted import normal, rotation

TURN, ONES = rotation(0, 12), np.ones(8, np.float32)
SOURCE = Embedding(normal(0, 8, 12), None, normal(1, 8, 12, 3))
TARGET = Embedding(5 * SOURCE.mean @ TURN + 2, None, 5 * TURN.T @ SOURCE.factor)


def test_the_cross_product_of_factors_is_that_of_whole_covariances():
    x, y, matrix, weights = normal(0, 5, 6, 2), normal(1, 5, 4, 3), normal(2, 6, 4), normal(3, 5) ** 2
    expected = sum(weight * a @ a.T @ matrix @ b @ b.T for a, b, weight in zip(x, y, weights, strict=True))
    np.testing.assert_allclose(covariance_cross(x, y, matrix, weights), expected, rtol=1e-4, atol=1e-4)


def test_without_means_it_finds_the_least_squares_rotation_that_scipy_does():
    turn, factor, weights = rotation(0, 4), normal(0, 40, 4, 4), 1 + normal(1, 40) ** 2
    factors = factor, turn.T @ factor + normal(2, 40, 4, 4) / 2
    a, b = (each - np.average(each, 0, weights) for each in (side @ side.mT for side in factors))

    def turned(angles):
        return turn @ expm(angles.reshape(4, 4) - angles.reshape(4, 4).T)

    best = turned(minimize(lambda t: weights @ ((turned(t).T @ a @ turned(t) - b) ** 2).sum((1, 2)), np.zeros(16)).x)
    sides = (Embedding(np.zeros((40, 4), np.float32), None, side) for side in factors)
    found = polar(gaussian_procrustes(*sides, weights, whitening=0.0).rotation)[0]
    assert np.abs(best - turn).max() > 0.02
    np.testing.assert_allclose(found * np.sign(np.sum(found * best)), best, atol=0.003)


def test_covariances_determine_what_the_means_leave_open_only_if_they_agree():
    found = gaussian_procrustes(SOURCE, TARGET, ONES)
    np.testing.assert_allclose(polar(found.rotation)[0], TURN, atol=1e-3)
    assert (found.trust, open_directions(found.cross)) == (1, 0)
    for factor in (np.roll(TARGET.factor, 1, axis=0), TARGET.factor[[0] * 8], 0 * TARGET.factor):
        found = gaussian_procrustes(SOURCE, TARGET._replace(factor=factor), ONES)
        assert (found.trust, open_directions(found.cross)) == (0, 5)


def test_factors_and_whole_covariances_give_one_result():
    noisy = TARGET._replace(factor=TARGET.factor + normal(2, 8, 12, 3))
    wide = (side._replace(factor=np.pad(side.factor, [(0, 0), (0, 0), (0, 9)])) for side in (SOURCE, noisy))
    found, expected = gaussian_procrustes(SOURCE, noisy, ONES), gaussian_procrustes(*wide, ONES)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), found, expected)


def test_variances_alone_are_refused():
    diagonal = Embedding(SOURCE.mean, SOURCE.mean**2)
    with pytest.raises(ValueError, match="needs a factor"):
        gaussian_procrustes(diagonal, diagonal, ONES)
