"""Entropic transport plans, by over-relaxed and stabilised scaling."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.ops.control import some_turns
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion

# Each update overshoots, which cuts the iterations by about three. A problem that takes long wants
# more, so the share grows. Taken of a log-step clipped to 1, every update still raises the dual objective.
# A higher cap amplifies rounding errors.
FIRST_OVERSHOOT, OVERSHOOT_GROWTH, MAX_OVERSHOOT = 0.38, 0.012, 0.55
# Scalings are folded into the kernel when their logarithm passes this. Entries of the kernel that
# underflow float32, below exp(-87), then stand for less than exp(-37) of mass.
MAX_LOG_SCALING = 25.0
# Stands in for a sum that has underflowed; its scaling is then out of range, and is folded in.
MIN_SUM = 1e-20
# Rounding alone can leave an error of this many machine epsilons for each row and column.
ROUNDING = 4
# An accelerator makes so many iterations between checks, which is enough for a start and most of the paper's plans.
UNCHECKED = 20


class Transport(NamedTuple):
    """A transport plan in factored form, and how well it meets its marginals.

    Attributes:
        row_scaling: The plan is diag(row_scaling) kernel diag(column_scaling).
        kernel: See `row_scaling`.
        column_scaling: See `row_scaling`.
        potential: The columns' dual potential, in the cost's units. It is the next call's `warm_start`.
        error: The Euclidean norm of what all row and column sums miss by.
        iterations: How many updates of both sides were made.
        converged: Whether `error` is within the tolerance, or has stopped falling at the level of rounding.
    """

    row_scaling: Float[Array, " n"]
    kernel: Float[Array, "n m"]
    column_scaling: Float[Array, " m"]
    potential: Float[Array, " m"]
    error: Float[Array, ""]
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]

    @property
    @usual_promotion
    def plan(self) -> Float[Array, "n m"]:
        """Rows sum to 1 and columns to n/m, counting only rows and columns that are not masked."""
        return self.row_scaling[..., None] * self.kernel * self.column_scaling[..., None, :]

    @usual_promotion
    def match(self, target: Float[Array, "m d"]) -> Float[Array, "n d"]:
        """`plan @ target`, without forming the plan: what each row is matched to, on average."""
        return self.row_scaling[:, None] * matmul(self.kernel, self.column_scaling[:, None] * target)

    @usual_promotion
    def match_back(self, source: Float[Array, "n d"]) -> Float[Array, "m d"]:
        """`plan.T @ source`, without forming the plan."""
        return self.column_scaling[:, None] * matmul(source.T * self.row_scaling, self.kernel).T


class _Scaling(NamedTuple):
    log_rows: Array
    log_columns: Array
    column_sums: Array
    error: Array
    iterations: Array
    converged: Array


def marginals(
    cost: Float[Array, "n m"], source_mask: Bool[Array, " n"] | None, target_mask: Bool[Array, " m"] | None
) -> tuple[Float[Array, " n"], Float[Array, " m"]]:
    """The mass of each row and column: 1 for a row, an equal share for a column, 0 where masked."""
    if cost.ndim != 2:
        raise ValueError(f"cost must be a matrix, but has shape {cost.shape}")
    rows, columns = (
        jnp.ones(size, cost.dtype) if mask is None else jnp.asarray(mask, cost.dtype)
        for size, mask in zip(cost.shape, (source_mask, target_mask), strict=True)
    )
    return rows, columns * (rows.sum() / columns.sum())


@jax.jit
@usual_promotion
def sinkhorn(
    cost: Float[Array, "n m"],
    epsilon: Float[Array, ""] | float,
    *,
    source_mask: Bool[Array, " n"] | None = None,
    target_mask: Bool[Array, " m"] | None = None,
    warm_start: Float[Array, " m"] | None = None,
    floor: Float[Array, " n"] | None = None,
    tolerance: Float[Array, ""] | float = 1e-3,
    max_iterations: Int[Array, ""] | int = 1000,
) -> Transport:
    """The plan P that minimises <P, cost> - epsilon H(P), with a unit of mass in every row.

    An iteration is two matrix-vector products. Large scalings are folded back into the kernel
    (Schmitzer 2019), so no cost overflows. For gradients use `log_sinkhorn`.

    Args:
        cost: The cost of sending each row to each column.
        epsilon: The weight of the entropy; smaller gives a sharper plan and needs more iterations.
        source_mask: False for rows that are padding. Their costs may be anything, and their plan is 0.
        target_mask: The same for columns.
        warm_start: The `potential` of a similar problem.
        floor: A number that no cost in the row is below, for each row. Without a warm start, it saves a
            pass over the costs.
        tolerance: The `error` at which to stop.
        max_iterations: When to stop regardless.

    >>> transport = sinkhorn(jnp.array([[900.0, 0.0], [0.0, 900.0]]), 0.05)
    >>> transport.plan.round(2).tolist(), bool(transport.converged)
    ([[0.0, 1.0], [1.0, 0.0]], True)
    """
    rows, columns = marginals(cost, source_mask, target_mask)
    dtype = rows.dtype
    epsilon = jnp.asarray(epsilon, dtype)
    rounding = ROUNDING * float(jnp.finfo(dtype).eps) * sum(cost.shape)
    if source_mask is not None or target_mask is not None:
        cost = jnp.where((rows > 0)[:, None] & (columns > 0), cost, jnp.inf)

    def unfinished(state: _Scaling) -> Array:
        return ~state.converged & ~jnp.isnan(state.error) & (state.iterations < max_iterations)

    def in_range(state: _Scaling) -> Array:
        return jnp.max(jnp.abs(jnp.concatenate([state.log_rows, state.log_columns]))) < MAX_LOG_SCALING

    def stalled(before: Array, error: Array) -> Array:
        return (before <= error) & (error <= rounding)

    def row_minima(shifted: Array) -> Array:
        return jnp.where(rows > 0, jnp.min(shifted, axis=1), 0)[:, None]

    def solve(row_shift: Array, column_shift: Array, iterations: Array) -> tuple[Array, Array, _Scaling]:
        kernel = jnp.exp((row_shift - cost + column_shift) * (1 / epsilon))

        def iterate(before: _Scaling) -> _Scaling:
            overshoot = jnp.minimum(FIRST_OVERSHOOT + OVERSHOOT_GROWTH * before.iterations.astype(dtype), MAX_OVERSHOOT)
            # Overshooting adds to the error, so the last iteration before an accelerator's check does without.
            done = before.iterations - iterations
            overshoot = jnp.where((done == 0) | (done % UNCHECKED == UNCHECKED - 1), 0, overshoot)
            allowed = (done == 0) | (before.iterations < max_iterations)
            log_columns = _rescale(before.log_columns, columns, before.column_sums, overshoot, allowed)
            scaling = jnp.exp(log_columns)
            row_sums = matmul(kernel, scaling)
            log_rows = _rescale(before.log_rows, rows, row_sums, overshoot, allowed)
            column_sums = matmul(jnp.exp(log_rows), kernel)
            missed = jnp.concatenate([jnp.exp(log_rows) * row_sums - rows, scaling * column_sums - columns])
            error = jnp.sqrt(matmul(missed, missed))
            converged = (error <= tolerance) | stalled(before.error, error)
            after = _Scaling(log_rows, log_columns, column_sums, error, before.iterations + allowed, converged)
            return after._replace(converged=converged & in_range(after))

        # The columns begin as if they were right, so the first iteration scales the rows alone.
        zeros = jnp.zeros_like(rows), jnp.zeros_like(columns)
        unscaled = _Scaling(*zeros, columns, jnp.array(jnp.inf, dtype), iterations, jnp.array(False))
        state = some_turns(
            lambda state: (state.iterations == iterations) | (unfinished(state) & in_range(state)),
            iterate,
            unscaled,
            UNCHECKED,
        )
        return kernel, column_shift + epsilon * state.log_columns, state

    def fold(outer: tuple[Array, Array, _Scaling]) -> tuple[Array, Array, _Scaling]:
        _, potential, state = outer
        row_shift = row_minima(cost - potential)
        # A column whose entries would all underflow is lifted at once, however far down it lies.
        lowest = jnp.min(cost - row_shift, axis=0) - epsilon * MAX_LOG_SCALING / 2
        *solved, after = solve(row_shift, jnp.where(columns > 0, jnp.maximum(potential, lowest), 0), state.iterations)
        # An accelerator sees the error only here, from one check to the next.
        return solved[0], solved[1], after._replace(converged=after.converged | stalled(state.error, after.error))

    potential = jnp.zeros_like(columns) if warm_start is None else jnp.where(columns > 0, warm_start, 0).astype(dtype)
    if warm_start is None:
        row_shift = row_minima(cost) if floor is None else jnp.where(rows > 0, floor, 0)[:, None]
    else:
        row_shift = row_minima(cost - potential)
    first = solve(row_shift, potential, jnp.array(0, jnp.int32))
    kernel, potential, state = jax.lax.while_loop(lambda outer: unfinished(outer[2]), fold, first)
    scalings = jnp.exp(state.log_rows), jnp.exp(state.log_columns)
    return Transport(scalings[0], kernel, scalings[1], potential, state.error, state.iterations, state.converged)


def _rescale(log_scaling: Array, mass: Array, sums: Array, overshoot: Array, allowed: Array) -> Array:
    exact = jnp.log(jnp.where(mass > 0, mass / jnp.maximum(sums, MIN_SUM), 1))
    return jnp.where(allowed, exact + overshoot * jnp.clip(exact - log_scaling, -1, 1), log_scaling)
