"""Differentiable transport plans, by implicit differentiation of the optimality conditions."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.transport import Transport, marginals, sinkhorn

# A sharp plan falls into blocks that exchange no mass, which makes the derivative's linear system singular. This many
# machine epsilons are added to its diagonal.
RIDGE = 8

Pair = tuple[Array, Array]


@jax.jit
@usual_promotion
def log_sinkhorn(
    cost: Float[Array, "n m"],
    epsilon: Float[Array, ""] | float,
    *,
    source_weights: Float[Array, " n"] | None = None,
    target_weights: Float[Array, " m"] | None = None,
    source_mask: Bool[Array, " n"] | None = None,
    target_mask: Bool[Array, " m"] | None = None,
    warm_start: Float[Array, " m"] | None = None,
    tolerance: Float[Array, ""] | float = 1e-3,
    max_iterations: Int[Array, ""] | int = 1000,
) -> Transport:
    """`sinkhorn`, with derivatives of the plan and the potential in `cost`, `epsilon` and the weights.

    The derivatives are those of the optimal plan, so check `converged`. They take one linear solve of size min(n, m),
    however many iterations the plan took. Padding and forbidden pairs get a gradient of 0. The potential is shifted
    to a weighted mean of 0.

    >>> trace = lambda cost: jnp.trace(log_sinkhorn(cost, 1.0).plan)
    >>> jax.grad(trace)(jnp.zeros((2, 2))).round(2).tolist()
    [[-0.25, 0.25], [0.25, -0.25]]
    """
    rows, columns = marginals(cost, source_mask, target_mask, source_weights, target_weights)
    epsilon = jnp.asarray(epsilon, cost.dtype)
    fixed = jax.lax.stop_gradient
    found: Transport = sinkhorn(
        fixed(cost),
        fixed(epsilon),
        source_weights=fixed(rows),
        target_weights=fixed(columns),
        warm_start=fixed(warm_start),
        tolerance=fixed(tolerance),
        max_iterations=max_iterations,
    )
    has_row, has_column = rows != 0, columns != 0
    # Padding and infinite costs stay out of the division, whose gradient in epsilon would be NaN.
    scaled_cost = jnp.where(has_row[:, None] & has_column & (cost != jnp.inf), cost, 0) / epsilon
    log_rows, log_columns = jnp.log(jnp.where(has_row, rows, 1)), jnp.log(jnp.where(has_column, columns, 1))
    plan, potential = _optimum(found.plan, found.potential / fixed(epsilon), scaled_cost, log_rows, log_columns)
    potential = jnp.where(has_column, potential - matmul(columns, potential) / columns.sum(), 0)
    return found._replace(
        row_scaling=has_row.astype(plan.dtype),
        kernel=plan,
        column_scaling=has_column.astype(plan.dtype),
        potential=epsilon * potential,
    )


@jax.custom_jvp
def _optimum(plan: Array, potential: Array, cost: Array, log_rows: Array, log_columns: Array) -> Pair:
    """The optimal plan and potential for an epsilon of 1, unchanged, but as functions of the other arguments."""
    return plan, potential


@_optimum.defjvp
@usual_promotion
def _optimum_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Pair, Pair]:
    # The plan is a_i b_j exp(f_i + g_j - cost_ij). The potentials f and g change so that its sums remain a and b.
    plan, potential = _optimum(*primals)
    cost_change, row_change, column_change = tangents[2:]
    direct = plan * (row_change[:, None] + column_change - cost_change)
    row_gap = plan.sum(axis=1) * row_change - direct.sum(axis=1)
    column_gap = plan.sum(axis=0) * column_change - direct.sum(axis=0)
    if plan.shape[1] <= plan.shape[0]:
        f_change, g_change = _potential_changes(plan, row_gap, column_gap)
    else:
        g_change, f_change = _potential_changes(plan.T, column_gap, row_gap)
    return (plan, potential), (direct + plan * (f_change[:, None] + g_change), g_change)


def _potential_changes(plan: Array, row_gap: Array, column_gap: Array) -> Pair:
    """The f and g for which plan_ij (f_i + g_j) has these row and column sums."""
    rows, columns = plan.sum(axis=1), plan.sum(axis=0)
    row_divisor, column_divisor = jnp.where(rows == 0, 1, rows), jnp.where(columns == 0, 1, columns)
    by_row, by_column = plan / row_divisor[:, None], plan / column_divisor
    # Eliminating f leaves the Laplacian of a random walk from column to row to column. Its diagonal is summed from
    # the other entries, because subtracting it from 1 would cancel for a sharp plan.
    identity = jnp.eye(len(columns), dtype=plan.dtype)
    walk = matmul(by_column.T, by_row) * (1 - identity)
    diagonal = jnp.where(columns == 0, 1, walk.sum(axis=1)) + RIDGE * jnp.finfo(plan.dtype).eps
    # A constant can move from f to g. The last term chooses the g whose weighted mean is 0.
    system = identity * diagonal - walk + columns / columns.sum()
    g = jnp.linalg.solve(system, (column_gap - matmul(row_gap, by_row)) / column_divisor)
    return row_gap / row_divisor - matmul(by_row, g), g
