import jax
import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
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


def weighted_problem(n, m):
    """A cost and weights, where row 1 and column 2 are padding that holds NaN."""
    cost, rows, columns = normal(0, n, m), np.exp(normal(1, n)), np.exp(normal(2, m))
    cost[1], cost[:, 2], rows[1], columns[2] = np.nan, np.nan, 0, 0
    return cost, rows, columns


def weighted_oracle(cost, epsilon, rows, columns):
    plan, present = np.zeros(cost.shape), np.ix_(rows > 0, columns > 0)
    rows, columns = rows[rows > 0].astype(float), columns[columns > 0].astype(float)
    masses = rows / rows.sum(), columns / columns.sum()
    plan[present] = rows.sum() * ot.sinkhorn(*masses, cost[present].astype(float), epsilon, stopThr=1e-13)
    return plan


@both_solvers
@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_weights_of_any_scale_give_pots_plan(solve, scale):
    cost, rows, columns = weighted_problem(9, 7)
    transport = solve(cost, 0.5, source_weights=scale * rows, target_weights=columns, tolerance=1e-5)
    expected = weighted_oracle(cost, 0.5, rows, columns)
    assert transport.converged
    np.testing.assert_allclose(transport.plan / scale, expected, atol=1e-4)
    target = np.where(columns[:, None] > 0, normal(3, 7, 2), np.nan)
    np.testing.assert_allclose(transport.match(target) / scale, expected @ np.nan_to_num(target), atol=1e-3)


def test_a_mask_sets_weights_to_zero():
    cost, rows, columns = weighted_problem(9, 7)
    found = sinkhorn(cost, 0.5, source_weights=rows + 1, source_mask=rows > 0, target_weights=columns, tolerance=1e-5)
    np.testing.assert_allclose(found.plan, weighted_oracle(cost, 0.5, (rows + 1) * (rows > 0), columns), atol=1e-4)


def test_isolated_points_of_tiny_weight_converge():
    weights = np.array([1, 1e-30, 2, 1e-12], "f4")
    transport = sinkhorn(100 * (1 - np.eye(4)), 0.5, source_weights=weights, target_weights=weights)
    assert transport.converged
    np.testing.assert_allclose(transport.plan, np.diag(weights), atol=1e-3)


@both_solvers
def test_bad_weights_are_refused_or_reported(solve):
    cost, rows, columns = weighted_problem(9, 7)
    with pytest.raises(ValueError, match=r"target_weights must have shape \(7,\)"):
        solve(cost, 0.5, target_weights=rows)
    rows[0] = -0.1
    assert not solve(cost, 0.5, source_weights=rows, target_weights=columns, tolerance=1e-5).converged


@pytest.mark.parametrize("shape", [(9, 7), (5, 8)])
def test_gradients_equal_finite_differences_of_pots_plans(shape):
    cost, rows, columns = weighted_problem(*shape)
    arguments, probe = [cost, np.float32(0.5), rows, columns], normal(4, *shape)

    def score(cost, epsilon, rows, columns):
        plan = log_sinkhorn(cost, epsilon, source_weights=rows, target_weights=columns, tolerance=1e-5).plan
        return (plan * probe).sum()

    for place, gradient in enumerate(jax.jit(jax.grad(score, (0, 1, 2, 3)))(*arguments)):
        value = arguments[place].astype(float)
        padding = np.isnan(value) | (value == 0)
        step = 1e-5 * np.random.default_rng(place).normal(size=value.shape) * ~padding
        above, below = (
            weighted_oracle(*arguments[:place], moved, *arguments[place + 1 :])
            for moved in (value + step, value - step)
        )
        assert np.sum(gradient * step) == pytest.approx(np.sum((above - below) * probe) / 2, rel=2e-3)
        assert not np.any(gradient * padding)


def test_a_weighted_plan_equals_otts():
    from ott.geometry.geometry import Geometry
    from ott.solvers.linear import solve

    cost, rows, columns = normal(1, 9, 7) / 4, np.exp(normal(1, 9)), np.exp(normal(2, 7))
    rows, columns = rows / rows.sum(), columns / columns.sum()
    expected = solve(Geometry(cost_matrix=cost, epsilon=0.05), rows, columns, threshold=1e-5).matrix
    found = log_sinkhorn(cost, 0.05, source_weights=rows, target_weights=columns, tolerance=1e-5)
    np.testing.assert_allclose(found.plan, expected, atol=1e-4)


def test_the_gradient_of_a_sharp_plan_equals_finite_differences_of_pots_plans():
    cost, probe, step = normal(1, 12, 12), normal(2, 12, 12), 1e-4 * normal(3, 12, 12).astype(float)
    above, below = (
        ot.sinkhorn(np.ones(12), np.ones(12), moved, 0.1, numItermax=200_000, stopThr=1e-11)
        for moved in (cost + step, cost - step)
    )
    found = jax.grad(lambda cost: (log_sinkhorn(cost, 0.1, tolerance=1e-5, max_iterations=20_000).plan * probe).sum())
    assert np.sum(found(cost) * step) == pytest.approx(np.sum((above - below) * probe) / 2, rel=0.01)


def test_a_plan_that_is_a_permutation_has_no_gradient():
    gradient = jax.grad(lambda cost: (log_sinkhorn(cost, 0.1).plan * normal(2, 12, 12)).sum())
    np.testing.assert_allclose(gradient(100 * (1 - np.eye(12, dtype="f4"))), 0, atol=1e-4)


def test_the_potential_and_second_derivatives_equal_finite_differences():
    def solved(cost, columns):
        transport = log_sinkhorn(cost, 0.7, target_weights=columns, tolerance=1e-12)
        return transport.plan, transport.potential

    with jax.enable_x64():
        arguments = normal(0, 4, 3).astype(float), np.array([1.0, 2.0, 0.5])
        check_grads(solved, arguments, order=2, modes=["fwd"], eps=1e-5)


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
