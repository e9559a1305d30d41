import jax
import numpy as np
import ot
import pytest
from scipy.spatial.distance import cdist
from scipy.special import xlogy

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
