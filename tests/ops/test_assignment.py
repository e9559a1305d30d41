import jax
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from jgalign.ops.assignment import assign
from tests.planted import normal

compiled = jax.jit(assign)


@pytest.mark.parametrize("shape", [(30, 30), (12, 20), (20, 12)])
@pytest.mark.parametrize("decimals", [0, 6])
def test_the_total_cost_equals_scipys_with_and_without_ties(shape, decimals):
    for seed in range(10):
        cost = normal(seed, *shape).round(decimals)
        columns = np.asarray(compiled(cost))
        rows = np.flatnonzero(columns >= 0)
        assert len(rows) == len(set(columns[rows])) == min(shape)
        assert cost[rows, columns[rows]].sum() == pytest.approx(cost[linear_sum_assignment(cost)].sum(), abs=1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_costs_that_are_not_finite_still_give_a_permutation(value):
    cost = np.where(normal(0, 30, 30) > -1, value, normal(1, 30, 30))
    assert sorted(compiled(cost).tolist()) == list(range(30))
