import jax
import numpy as np
import ot
import pytest
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from jgalign import Embedding
from jgalign.ops.gaussian import squared_wasserstein
from jgalign.ops.loss import alignment_loss
from tests.planted import KINDS, gaussians_of, normal


@pytest.mark.parametrize("kind", ["points", *KINDS])
def test_the_loss_equals_pots_plans_in_float64(kind):
    def entropic(first, second):
        if kind == "points":
            cost = cdist(first, second, "sqeuclidean")
        else:
            cost = np.asarray(squared_wasserstein(jax.tree.map(lambda part: part[:, None], first), second), float)
        plan = ot.sinkhorn(*map(ot.unif, cost.shape), cost, 2.0, numItermax=10_000)
        return np.sum(plan * cost + 2 * xlogy(plan, plan * plan.size))

    x, y = (normal(0, 6, 3), normal(1, 4, 3)) if kind == "points" else (gaussians_of(kind, 0), gaussians_of(kind, 9, 4))
    expected = entropic(x, y) - entropic(x, x) / 2 - entropic(y, y) / 2
    assert alignment_loss(x, y, 2.0, tolerance=1e-5) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("scale", "epsilon"), [(1e-3, None), (1.0, None), (10.0, None), (1e4, None), (10.0, 5.0)])
def test_the_gradient_is_that_of_pots_plans_at_any_scale(scale, epsilon):
    x, y = normal(0, 60, 100).astype(float), normal(1, 60, 100).astype(float) + 3

    def divergence(x):
        blur = 0.05 * (x.var(0).sum() + y.var(0).sum()) / 2 if epsilon is None else epsilon / scale**2

        def entropic(first, second):
            cost = cdist(first, second, "sqeuclidean")
            if epsilon is None:
                plan = ot.sinkhorn(*map(ot.unif, cost.shape), cost, blur, method="sinkhorn_log", stopThr=1e-10)
            else:
                # At so small an epsilon the plan is nearly the exact one.
                plan = ot.emd(*map(ot.unif, cost.shape), cost)
            return np.sum(plan * cost + blur * xlogy(plan, plan * plan.size))

        return entropic(x, y) - entropic(x, x) / 2 - entropic(y, y) / 2

    gradient = jax.grad(alignment_loss)((scale * x).astype("f4"), (scale * y).astype("f4"), epsilon) / scale
    for direction in (x, normal(2, 60, 100)):
        slope = (divergence(x + 1e-5 * direction) - divergence(x - 1e-5 * direction)) / 2e-5
        assert np.sum(gradient * direction) == pytest.approx(slope, rel=0.01, abs=0.3 if epsilon else 0.01)


def test_a_plan_that_has_not_converged_gives_no_number():
    loss, gradient = jax.value_and_grad(alignment_loss)(normal(0, 60, 100), normal(1, 60, 100), 0.05, max_iterations=1)
    assert np.isnan(loss)
    assert np.isnan(gradient).all()


def covariances(side):
    return np.asarray(side.covariance(), float) if side.gaussian else np.zeros(side.mean.shape + side.mean.shape[1:])


def weighted_divergence(x, y, a, b, epsilon):
    """By POT and SciPy in float64. Points have a covariance of 0."""

    def bures(one, other):
        overlap = np.trace(sqrtm(one @ other)).real if one.any() and other.any() else 0
        return np.trace(one + other) - 2 * overlap

    def costs(first, second):
        spread = [[bures(one, other) for other in covariances(second)] for one in covariances(first)]
        return cdist(first.mean, second.mean, "sqeuclidean") + spread

    a, b = a / a.sum(), b / b.sum()
    problems = (a, b, costs(x, y)), (a, a, costs(x, x)), (b, b, costs(y, y))
    epsilon = epsilon or 0.05 * (a @ problems[1][2] @ a + b @ problems[2][2] @ b) / 4
    totals = []
    for rows, columns, cost in problems:
        plan = ot.sinkhorn(rows, columns, cost, epsilon, numItermax=2000, stopThr=1e-12, warn=False)
        totals.append(np.sum(plan * cost + epsilon * xlogy(plan, plan / np.outer(rows, columns))))
    return totals[0] - totals[1] / 2 - totals[2] / 2


@pytest.mark.parametrize(
    ("source", "target", "epsilon"),
    [("points", "points", None), ("diagonal", "points", 4.0), ("points", "full", 4.0), ("full", "diagonal", 4.0)],
)
def test_weights_padding_and_mixed_sides_give_pots_loss_and_gradients(source, target, epsilon):
    x, y = (
        Embedding(gaussians_of("diagonal", seed, size).mean) if kind == "points" else gaussians_of(kind, seed, size)
        for kind, seed, size in ((source, 0, 5), (target, 9, 4))
    )
    a, b = np.exp(normal(1, 5)).astype(float), np.exp(normal(2, 4)).astype(float)

    def padded(tree, value):
        return jax.tree.map(lambda part: np.concatenate([part, np.full_like(part[:2], value)]).astype("f4"), tree)

    def loss(x, y, a, b):
        return alignment_loss(x, y, epsilon, source_weights=a, target_weights=b, tolerance=1e-5)

    found, gradients = jax.jit(jax.value_and_grad(loss, (0, 1, 2, 3)))(*padded((x, y), np.nan), *padded((a, b), 0))
    assert found == pytest.approx(weighted_divergence(x, y, a, b, epsilon), rel=1e-3)
    for gradient in jax.tree.leaves(gradients):
        assert np.isfinite(gradient).all()
        assert not gradient[-2:].any()
    da, db = 1e-3 * a * normal(3, 5), 1e-3 * b * normal(4, 4)
    change = weighted_divergence(x, y, a + da, b + db, epsilon) - weighted_divergence(x, y, a - da, b - db, epsilon)
    assert gradients[2][:-2] @ da + gradients[3][:-2] @ db == pytest.approx(change / 2, rel=0.01)


@pytest.mark.parametrize("weights", [[0.0, 0.0, 0.0], [1.0, -0.5, 1.0]])
def test_weights_that_are_no_distribution_give_no_number(weights):
    assert np.isnan(alignment_loss(normal(0, 3, 2), normal(1, 3, 2), source_weights=np.array(weights)))
