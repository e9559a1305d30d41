"""The paper's steps against plain float64 versions that form every matrix."""

import jax
import numpy as np
import optax
import ot
import pytest
from scipy.linalg import polar, sqrtm

from jgalign import Embedding
from jgalign.alignment import wasserstein
from jgalign.alignment.covariance import covariance_step, objective
from jgalign.alignment.refinement import reweight
from jgalign.alignment.relaxation import relaxation_start
from jgalign.ops.sampling import sample_rows
from tests.planted import clustered, covariances, gaussians_of, normal, rotation, unit

X, Y, START = unit(normal(0, 20, 5)), unit(normal(1, 20, 5)), rotation(2, 5)


def plan(cost, epsilon=0.05):
    n, m = cost.shape
    return ot.sinkhorn(np.ones(n), np.full(m, n / m), cost.astype(float), epsilon, "sinkhorn_log", 20_000, 1e-6)


@pytest.mark.parametrize("targets", [40, 33])
def test_low_rank_frank_wolfe_equals_the_dense_one(targets):
    x = clustered(0, 40, 5, 6)
    x = unit(x - x.mean(0))
    y = unit(x @ START + 0.1 * normal(1, 40, 5))[:targets]

    def root(rows):
        u, s, vt = np.linalg.svd(rows.astype(float), full_matrices=False)
        return u * np.sqrt(s) @ vt

    kx, ky = root(x) @ root(x).T, root(y) @ root(y).T
    ky *= np.linalg.norm(kx) / np.linalg.norm(ky)
    p = np.full((40, targets), 1 / targets)
    for t in range(1, 9):
        residual = kx @ p - p @ ky
        p += 2 / (2 + t) * (plan(kx @ residual - residual @ ky) - p)
    expected = polar(root(x).T @ p @ root(y))[0]
    np.testing.assert_allclose(relaxation_start(x, y, steps=8, tolerance=1e-5), expected, atol=2e-3)


def test_wasserstein_update_is_the_projected_gradient_step():
    optimiser = optax.sgd(50.0)
    state, info, _ = wasserstein.update(wasserstein.init(START, optimiser), X, Y, optimiser, tolerance=1e-4)
    p = plan(-X @ START @ Y.T)
    np.testing.assert_allclose(state.rotation, polar(START + 50 / 20 * X.T @ p @ Y)[0], atol=1e-3)
    assert info.similarity == pytest.approx(np.sum(p * (X @ START @ Y.T)) / 20, abs=1e-3)


def test_the_optimiser_keeps_its_state():
    optimiser = optax.sgd(optax.linear_schedule(50.0, 0.0, 1))
    first = wasserstein.update(wasserstein.init(START, optimiser), X, Y, optimiser)[0]
    second = wasserstein.update(first, X, Y, optimiser)[0]
    assert np.abs(first.rotation - START).max() > 0.05
    np.testing.assert_allclose(second.rotation, first.rotation, atol=1e-5)


def test_batches_are_distinct_rows_of_equal_chance():
    rows = np.asarray(jax.vmap(lambda key: sample_rows(key, 10, 7))(jax.random.split(jax.random.key(0), 4000)))
    assert all(len(set(batch)) == 7 for batch in rows)
    np.testing.assert_allclose(np.bincount(rows.ravel()) / 4000, 0.7, atol=0.03)


def test_covariance_step_and_objective_follow_the_paper():
    source, target = Embedding(X, np.exp(normal(3, 20, 5) / 4)), Embedding(Y, np.exp(normal(4, 20, 5) / 4))
    p = plan(-X @ START @ Y.T)
    second = plan(-source.variance @ (p @ target.variance).T)
    expected = START
    for _ in range(2):
        expected = polar(expected + 5 / 20 * X.T @ second @ p @ Y)[0]
    np.testing.assert_allclose(covariance_step(START, source, target, p.astype("f4"), rate=5.0), expected, atol=1e-3)
    value = np.sum((X @ START - p @ Y) ** 2) + np.sum((source.variance - p @ target.variance) ** 2)
    assert objective(START, source, target, p.astype("f4")) == pytest.approx(value, rel=1e-4)


def test_whole_covariances_are_compared_after_the_rotation():
    source, target = (
        gaussians_of("low rank", 0, 20, 5)._replace(mean=X),
        gaussians_of("full", 5, 20, 5)._replace(mean=Y),
    )
    p = plan(-X @ START @ Y.T)
    turned, matched = START.T @ covariances(source) @ START, np.einsum("ij,jab->iab", p, covariances(target))
    second = plan(-np.einsum("iab,jab->ij", turned, matched), 1.0)
    actual = covariance_step(START, source, target, p.astype("f4"), rate=5.0, epsilon=1.0, steps=1)
    np.testing.assert_allclose(actual, polar(START + 5 / 20 * X.T @ second @ p @ Y)[0], atol=1e-3)
    value = np.sum((X @ START - p @ Y) ** 2) + np.sum((turned - matched) ** 2)
    assert objective(START, source, target, p.astype("f4")) == pytest.approx(value, rel=1e-4)


def test_reweighting_equals_canonical_correlation_with_half_the_whitening_undone():
    x = normal(0, 4000, 6) * np.arange(1, 7, dtype="f4")
    y = x[:, :4] @ normal(1, 4, 4) + 3 * normal(2, 4000, 4)
    weights = np.random.default_rng(0).uniform(0, 50, 4000).astype("f4")
    cx, cy, cross = ((a.T * weights.astype(float)) @ b / weights.sum() for a, b in ((x, x), (y, y), (x, y)))
    wx, wy = np.linalg.inv(sqrtm(cx)), np.linalg.inv(sqrtm(cy))
    u, s, vt = np.linalg.svd(wx @ cross @ wy, full_matrices=False)
    expected = (wx @ u * s**0.75 @ u.T @ sqrtm(sqrtm(cx)) @ u) @ (wy @ vt.T * s**0.75 @ vt @ sqrtm(sqrtm(cy)) @ vt.T).T
    left, right = reweight(x, y, weights)
    actual = left @ right.T
    np.testing.assert_allclose(actual / np.linalg.norm(actual), expected / np.linalg.norm(expected), atol=5e-3)
