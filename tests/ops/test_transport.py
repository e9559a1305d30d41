import jax
import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from jgalign.ops.log_transport import log_sinkhorn
from jgalign.ops.transport import sinkhorn
from tests.planted import normal

both_solvers = pytest.mark.parametrize("solve", [sinkhorn, log_sinkhorn])
compiled = jax.jit(sinkhorn)


def oracle(cost, epsilon):
    n, m = cost.shape
    return ot.sinkhorn(np.ones(n), np.full(m, n / m), cost.astype(float), epsilon, "sinkhorn_log", 20_000, 1e-8)


@both_solvers
@pytest.mark.parametrize("shape", [(12, 12), (9, 14), (1, 3)])
def test_plan_equals_pot_in_float64(solve, shape):
    cost = normal(0, *shape)
    transport = solve(cost, 0.2, tolerance=1e-4)
    assert transport.converged
    np.testing.assert_allclose(transport.plan, oracle(cost, 0.2), atol=3e-4)


def test_scaling_loop_equals_ott():
    cost = normal(1, 60, 50) / 4
    np.testing.assert_allclose(sinkhorn(cost, 0.05).plan, log_sinkhorn(cost, 0.05).plan, atol=2e-3)


@given(st.integers(0, 1000), st.sampled_from([0.0, 1.0, 30.0]), st.sampled_from([0.0, 10.0, 100.0]))
def test_offsets_that_overflow_plain_scaling_change_nothing(seed, row_scale, column_scale):
    cost = normal(seed, 10, 8) / 8
    shifted = cost + row_scale * normal(seed + 1, 10, 1) + column_scale * normal(seed + 2, 1, 8)
    transport = compiled(shifted, 0.05)
    assert transport.converged
    np.testing.assert_allclose(transport.plan, compiled(cost, 0.05).plan, atol=5e-3)


@pytest.mark.parametrize("slack", [0, 1, 100])
def test_a_loose_floor_changes_nothing(slack):
    cost = normal(0, 10, 8) / 8
    np.testing.assert_allclose(sinkhorn(cost, 0.05, floor=cost.min(1) - slack).plan, oracle(cost, 0.05), atol=2e-3)


def test_a_cost_of_hundreds_of_epsilons_gives_the_assignment():
    cost = 5 * normal(3, 12, 12)
    plan = sinkhorn(cost, 0.05, max_iterations=20_000).plan
    np.testing.assert_array_equal(plan.argmax(1), linear_sum_assignment(cost)[1])
    np.testing.assert_allclose(plan.sum(0), 1, atol=2e-3)


@both_solvers
def test_padding_changes_nothing(solve):
    cost = normal(2, 6, 5)
    padded = np.pad(cost, ((0, 3), (0, 2)), constant_values=np.nan)
    transport = solve(padded, 0.3, source_mask=np.arange(9) < 6, target_mask=np.arange(7) < 5, tolerance=1e-5)
    np.testing.assert_allclose(transport.plan, np.pad(oracle(cost, 0.3), ((0, 3), (0, 2))), atol=1e-4)


@both_solvers
def test_a_warm_start_saves_iterations(solve):
    cost = normal(4, 30, 30)
    cold = solve(cost, 0.1)
    warm = solve(cost, 0.1, warm_start=cold.potential)
    assert warm.converged
    assert warm.iterations < cold.iterations / 2


@both_solvers
def test_stopping_early_is_reported(solve):
    assert not solve(normal(5, 30, 30), 0.01, max_iterations=10).converged


def test_a_cost_that_is_not_finite_is_reported():
    assert not sinkhorn(np.full((3, 3), np.nan, np.float32), 0.1).converged


def test_matching_equals_products_with_the_plan():
    transport, x, y = sinkhorn(normal(0, 6, 5), 0.3), normal(1, 6, 3), normal(2, 5, 3)
    np.testing.assert_allclose(transport.match(y), transport.plan @ y, atol=1e-5)
    np.testing.assert_allclose(transport.match_back(x), transport.plan.T @ x, atol=1e-5)


def test_a_tolerance_under_rounding_does_not_spend_every_iteration():
    transport = sinkhorn(normal(0, 1500, 1500) / 10, 0.05, tolerance=1e-9)
    assert transport.converged
    assert transport.iterations < 200
    np.testing.assert_allclose(np.asarray(transport.plan, float).sum(0), 1, atol=1e-4)


def test_the_gradient_in_epsilon_is_right_where_a_pair_is_forbidden():
    cost = np.array([[0.3, np.inf, 0.1], [0.2, 0.9, 0.6], [0.5, 0.4, 0.8]])

    def trace(epsilon):
        return ot.sinkhorn(np.ones(3), np.ones(3), np.minimum(cost, 1e3), epsilon, stopThr=1e-14).trace()

    found = jax.grad(lambda epsilon: log_sinkhorn(cost.astype("f4"), epsilon, tolerance=1e-5).plan.trace())(0.3)
    assert found == pytest.approx((trace(0.3001) - trace(0.2999)) / 2e-4, abs=0.005)
