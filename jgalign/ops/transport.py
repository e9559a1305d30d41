"""Entropic transport plans, by over-relaxed and stabilised scaling."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from jgalign.ops.control import some_turns, with_restarts
from jgalign.ops.normalise import average
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion

# Over-relaxation cuts the iterations by about three. Each update overshoots by a share of its step, and the share grows
# with the iterations, because slow problems gain from more. The logarithm of the step is clipped to 1, so that every
# update still raises the dual objective. A higher cap amplifies rounding errors.
FIRST_OVERSHOOT, OVERSHOOT_GROWTH, MAX_OVERSHOOT = 0.38, 0.012, 0.55
# Scalings are absorbed into the kernel when their logarithm passes this. Entries of the kernel that
# underflow float32, below exp(-87), then stand for less than exp(-37) of mass.
MAX_LOG_SCALING = 25.0
# The iteration raises positive weights to this share of the mean weight, so that their scalings can stay in range.
MIN_WEIGHT = 1e-9
# Replaces a sum that has underflowed. Its scaling is then out of range, and is absorbed.
MIN_SUM = 1e-20
# Rounding alone can leave an error of this many machine epsilons for each row and column.
ROUNDING = 4
# An accelerator makes this many iterations between checks, which is enough for most plans of the search.
UNCHECKED = 20


class Transport(NamedTuple):
    """A transport plan in factored form, and how well it meets its marginals.

    Attributes:
        row_scaling: The plan is diag(row_scaling) kernel diag(column_scaling).
        kernel: See `row_scaling`.
        column_scaling: See `row_scaling`.
        potential: The columns' dual potential, in the cost's units. It is the next call's `warm_start`.
        error: The Euclidean norm of the errors of all row and column sums, in units of a row's mean weight.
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
        """Rows sum to their weights, by default 1. Columns share the same total in proportion to their weights."""
        return self.row_scaling[..., None] * self.kernel * self.column_scaling[..., None, :]

    @usual_promotion
    def match(self, target: Float[Array, "m d"]) -> Float[Array, "n d"]:
        """`plan @ target`, without forming the plan: for rows of weight 1, the mean of their matches."""
        return self.row_scaling[:, None] * matmul(self.kernel, _scaled_rows(target, self.column_scaling))

    @usual_promotion
    def match_back(self, source: Float[Array, "n d"]) -> Float[Array, "m d"]:
        """`plan.T @ source`, without forming the plan."""
        return self.column_scaling[:, None] * matmul(_scaled_rows(source, self.row_scaling).T, self.kernel).T


def _scaled_rows(points: Array, scaling: Array) -> Array:
    """Padding has a scaling of 0, and may hold NaN."""
    return jnp.where(scaling[:, None] == 0, 0, points) * scaling[:, None]


def point_weights(size: int, dtype: DTypeLike, weights: Array | None, mask: Array | None, side: str) -> Array:
    """One side's weights, with 1 by default, 0 outside `mask`, and NaN for a negative one. `side` is for messages.

    A weight of 0 marks padding, and gets no gradient.
    """
    for name, given in (("weights", weights), ("mask", mask)):
        if given is not None and (shape := jnp.asarray(given).shape) != (size,):
            raise ValueError(f"{side}_{name} must have shape ({size},), but has shape {shape}")
    if weights is None:
        return jnp.ones(size, dtype) if mask is None else jnp.asarray(mask, dtype)
    weights = jnp.asarray(weights, dtype)
    padding = weights == 0 if mask is None else (weights == 0) | ~jnp.asarray(mask, bool)
    return jnp.where(padding, 0, jnp.where(weights > 0, weights, jnp.nan))


def marginals(
    cost: Float[Array, "n m"],
    source_mask: Bool[Array, " n"] | None = None,
    target_mask: Bool[Array, " m"] | None = None,
    source_weights: Float[Array, " n"] | None = None,
    target_weights: Float[Array, " m"] | None = None,
) -> tuple[Float[Array, " n"], Float[Array, " m"]]:
    """The row and column sums of a plan: the source's weights, and the target's scaled to the same total."""
    if cost.ndim != 2:
        raise ValueError(f"cost must be a matrix, but has shape {cost.shape}")
    rows = point_weights(cost.shape[0], cost.dtype, source_weights, source_mask, "source")
    columns = point_weights(cost.shape[1], cost.dtype, target_weights, target_mask, "target")
    return rows, columns * (rows.sum() / columns.sum())


class _Problem(NamedTuple):
    """What the iteration needs. The marginals are in units of a row's mean weight, and padding costs infinity."""

    cost: Array
    epsilon: Array
    rows: Array
    columns: Array
    tolerance: Array | float
    max_iterations: Array | int


class _Scaling(NamedTuple):
    """The plan is diag(rows exp(log_rows)) kernel diag(columns exp(log_columns))."""

    log_rows: Array
    log_columns: Array
    column_sums: Array
    error: Array
    iterations: Array
    converged: Array


class _Attempt(NamedTuple):
    """A kernel, the columns' potential that it has absorbed, its scalings, and the error of the attempt before."""

    kernel: Array
    absorbed: Array
    scaling: _Scaling
    earlier_error: Array


@jax.jit
@usual_promotion
def sinkhorn(
    cost: Float[Array, "n m"],
    epsilon: Float[Array, ""] | float,
    *,
    source_weights: Float[Array, " n"] | None = None,
    target_weights: Float[Array, " m"] | None = None,
    source_mask: Bool[Array, " n"] | None = None,
    target_mask: Bool[Array, " m"] | None = None,
    warm_start: Float[Array, " m"] | None = None,
    floor: Float[Array, " n"] | None = None,
    tolerance: Float[Array, ""] | float = 1e-3,
    max_iterations: Int[Array, ""] | int = 1000,
) -> Transport:
    """The plan P that minimises <P, cost> - epsilon H(P), among those whose sums are the points' weights.

    An iteration is two matrix-vector products. Large scalings are absorbed into the kernel
    (Schmitzer 2019), so no cost overflows. For gradients use `log_sinkhorn`.

    Args:
        cost: The cost of sending each row to each column. An infinite cost forbids a pair.
        epsilon: The weight of the entropy; smaller gives a sharper plan and needs more iterations.
        source_weights: The mass of each row, by default 1. A row of weight 0 is padding: its costs may be anything,
            and its plan is 0. With a negative weight the plan is NaN and has not converged.
        target_weights: The same for columns. They are scaled to the rows' total.
        source_mask: False sets a row's weight to 0.
        target_mask: The same for columns.
        warm_start: The `potential` of a similar problem.
        floor: A lower bound on each row's costs. Without a warm start, it saves a pass over the costs.
        tolerance: The `error` at which to stop.
        max_iterations: When to stop regardless.

    >>> transport = sinkhorn(jnp.array([[900.0, 0.0], [0.0, 900.0]]), 0.05)
    >>> transport.plan.round(2).tolist(), bool(transport.converged)
    ([[0.0, 1.0], [1.0, 0.0]], True)
    >>> sinkhorn(jnp.zeros((2, 2)), 1.0, source_weights=jnp.array([3.0, 1.0])).plan.round(2).tolist()
    [[1.5, 1.5], [0.5, 0.5]]
    """
    rows, columns = marginals(cost, source_mask, target_mask, source_weights, target_weights)
    dtype = rows.dtype
    if any(each is not None for each in (source_weights, target_weights, source_mask, target_mask)):
        cost = jnp.where((rows != 0)[:, None] & (columns != 0), cost, jnp.inf)
    unit: Array | float = 1.0
    masses = rows, columns
    if source_weights is not None or target_weights is not None:
        unit = jnp.where(rows.any(), average(rows, rows != 0), 1)
        masses = jax.tree.map(lambda mass: jnp.where(mass == 0, 0, jnp.maximum(mass / unit, MIN_WEIGHT)), masses)
    problem = _Problem(cost, jnp.asarray(epsilon, dtype), *masses, tolerance, max_iterations)
    infinity = jnp.array(jnp.inf, dtype)

    def row_minima(shifted: Array) -> Array:
        return jnp.where(rows != 0, jnp.min(shifted, axis=1), 0)

    def potential_of(attempt: _Attempt) -> Array:
        return attempt.absorbed + problem.epsilon * attempt.scaling.log_columns

    def begin(row_shift: Array, column_shift: Array, iterations: Array, earlier_error: Array) -> _Attempt:
        kernel = jnp.exp((row_shift[:, None] - cost + column_shift) * (1 / problem.epsilon))
        # Column sums of 1 need no update, so the first iteration scales only the rows.
        zeros = jnp.zeros_like(rows), jnp.zeros_like(columns)
        scaling = _Scaling(*zeros, jnp.ones_like(columns), infinity, iterations, jnp.array(False))
        return _Attempt(kernel, column_shift, scaling, earlier_error)

    def absorb(attempt: _Attempt) -> _Attempt:
        potential = potential_of(attempt)
        row_shift = row_minima(cost - potential)
        # A column whose entries would all underflow is raised in one step, however small they are.
        lowest = jnp.min(cost - row_shift[:, None], axis=0) - problem.epsilon * MAX_LOG_SCALING / 2
        column_shift = jnp.where(columns != 0, jnp.maximum(potential, lowest), 0)
        return begin(row_shift, column_shift, attempt.scaling.iterations, attempt.scaling.error)

    if warm_start is None:
        potential = jnp.zeros_like(columns)
        row_shift = row_minima(cost) if floor is None else jnp.where(rows != 0, floor, 0).astype(dtype)
    else:
        potential = jnp.where(columns != 0, warm_start, 0).astype(dtype)
        row_shift = row_minima(cost - potential)
    last = with_restarts(
        lambda attempt: _scaled(attempt, problem),
        lambda attempt: _unfinished(attempt.scaling, problem),
        absorb,
        begin(row_shift, potential, jnp.array(0, jnp.int32), infinity),
    )
    log_rows, log_columns, _, error, iterations, converged = last.scaling
    row_scaling, column_scaling = rows * jnp.exp(log_rows), columns / unit * jnp.exp(log_columns)
    return Transport(row_scaling, last.kernel, column_scaling, potential_of(last), error, iterations, converged)


def _scaled(attempt: _Attempt, problem: _Problem) -> _Attempt:
    """Update the scalings until the problem is finished or one of them is out of range."""
    cost, _, rows, columns, tolerance, max_iterations = problem
    kernel, start = attempt.kernel, attempt.scaling.iterations

    def iterate(before: _Scaling) -> _Scaling:
        done = before.iterations - start
        overshoot = FIRST_OVERSHOOT + OVERSHOOT_GROWTH * before.iterations.astype(kernel.dtype)
        # Overshooting adds to the error, so the last iteration before an accelerator's check does not overshoot.
        plain = (done == 0) | (jax.lax.rem(done, np.int32(UNCHECKED)) == UNCHECKED - 1)
        overshoot = jnp.where(plain, 0, jnp.minimum(overshoot, MAX_OVERSHOOT))
        allowed = (done == 0) | (before.iterations < max_iterations)

        def update(log_scaling: Array, mass: Array, sums: Array) -> Array:
            exact = -jnp.log(jnp.where(mass == 0, 1, jnp.maximum(sums, MIN_SUM)))
            return jnp.where(allowed, exact + overshoot * jnp.clip(exact - log_scaling, -1, 1), log_scaling)

        log_columns = update(before.log_columns, columns, before.column_sums)
        column_scaling = columns * jnp.exp(log_columns)
        row_sums = matmul(kernel, column_scaling)
        log_rows = update(before.log_rows, rows, row_sums)
        row_scaling = rows * jnp.exp(log_rows)
        column_sums = matmul(row_scaling, kernel)
        missed = jnp.concatenate([row_scaling * row_sums - rows, column_scaling * column_sums - columns])
        error = jnp.sqrt(matmul(missed, missed))
        converged = (error <= tolerance) | _stalled(before.error, error, cost)
        return _Scaling(log_rows, log_columns, column_sums, error, before.iterations + allowed, converged)

    def in_range(state: _Scaling) -> Array:
        return jnp.max(jnp.abs(jnp.concatenate([state.log_rows, state.log_columns]))) < MAX_LOG_SCALING

    state = some_turns(
        lambda state: (state.iterations == start) | (_unfinished(state, problem) & in_range(state)),
        iterate,
        attempt.scaling,
        UNCHECKED,
    )
    # An accelerator looks at the error only once in an attempt, so a stall must also be noticed between attempts.
    converged = (state.converged & in_range(state)) | _stalled(attempt.earlier_error, state.error, cost)
    return attempt._replace(scaling=state._replace(converged=converged))


def _unfinished(state: _Scaling, problem: _Problem) -> Array:
    return ~state.converged & ~jnp.isnan(state.error) & (state.iterations < problem.max_iterations)


def _stalled(before: Array, error: Array, cost: Array) -> Array:
    """Whether the error has stopped falling, at the level of rounding."""
    return (before <= error) & (error <= ROUNDING * float(jnp.finfo(error.dtype).eps) * sum(cost.shape))
