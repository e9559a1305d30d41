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
