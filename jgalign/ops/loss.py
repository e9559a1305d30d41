"""A differentiable measure of how far apart two clouds lie, whichever points correspond."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jgalign.embedding import Embedding, as_embedding
from jgalign.ops.control import while_loop
from jgalign.ops.gaussian import diagonals, squared_wasserstein
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.transport import point_weights, sinkhorn
from jgalign.settings import Scalar

# The default epsilon, as a share of a cloud's mean squared distance from its centre.
BLUR = 0.05
# The largest relative error of a plan's sums, in root mean square, that is accepted. The gradient's error is as large.
MAX_MISS = 0.01
# From one stage of the annealing to the next, epsilon falls by this factor.
COOLING = 3.0


@usual_promotion
def alignment_loss(
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    epsilon: Scalar | None = None,
    *,
    source_weights: Float[Array, " n"] | None = None,
    target_weights: Float[Array, " m"] | None = None,
    tolerance: Scalar = 1e-3,
    max_iterations: int = 1000,
) -> Float[Array, ""]:
    """The Sinkhorn divergence T(x, y) - T(x, x)/2 - T(y, y)/2 of two clouds in one space (Feydy et al. 2019).

    T is the least mean cost of a transport plan, plus `epsilon` times its KL divergence from the independent plan.
    The cost is the squared 2-Wasserstein distance, for which a point is a Gaussian of zero covariance. So against
    points, a side's covariances add to the loss; pass its `mean` to compare only the means.
    The loss is 0 for equal clouds in any order. The gradient needs no backward pass through the solver, so it
    takes no more memory than the loss. Second derivatives are not exact.

    Args:
        source: One cloud.
        target: The other.
        epsilon: By default 0.05 times a point's mean squared distance from its cloud's centre, so that the loss of
            scaled clouds is the scaled loss. A smaller one is reached by annealing.
        source_weights: Each point's mass, equal by default. Only their ratios matter, and the loss is differentiable
            in them. A point of weight 0 is padding: it may hold anything, and its gradients are 0. A negative weight,
            or a side with no weight at all, makes the loss NaN.
        target_weights: The same for the target.
        tolerance: See `sinkhorn`.
        max_iterations: For each stage of the annealing. If a plan's sums then miss both the tolerance and 1%, the loss
            and its gradient are NaN: raise this, or `epsilon`.

    >>> x = jnp.eye(3)
    >>> round(abs(float(alignment_loss(x, x[::-1]))), 3), round(float(alignment_loss(x, x + 1)), 2)
    (0.0, 3.0)
    """
    x, y = as_embedding(source, "source"), as_embedding(target, "target")
    if x.mean.shape[1] != y.mean.shape[1]:
        raise ValueError(f"source and target must be in one space, but have shapes {x.mean.shape} and {y.mean.shape}")
    loss: Array = _loss(x, y, source_weights, target_weights, epsilon, tolerance, max_iterations)
    return loss


class _Cloud(NamedTuple):
    """Centred points or Gaussians with finite padding, their weights, which sum to 1, and their former centre."""

    points: Embedding
    weights: Array
    centre: Array


def _centred(points: Embedding, weights: Array | None, side: str) -> _Cloud:
    weights = point_weights(len(points.mean), points.mean.dtype, weights, None, side)
    padding, weights = weights == 0, weights / weights.sum()
    # Ones are a valid mean, variance and factor.
    points = jax.tree.map(lambda part: jnp.where(jnp.expand_dims(padding, range(1, part.ndim)), 1, part), points)
    centre = matmul(weights, points.mean)
    return _Cloud(points._replace(mean=jnp.where(padding[:, None], 0, points.mean - centre)), weights, centre)


@jax.jit
def _loss(
    source: Embedding,
    target: Embedding,
    source_weights: Array | None,
    target_weights: Array | None,
    epsilon: Scalar | None,
    tolerance: Scalar,
    max_iterations: int,
) -> Array:
    # Centring changes no plan, and keeps a large offset from rounding away the differences between costs.
    x, y = _centred(source, source_weights, "source"), _centred(target, target_weights, "target")
    problems = [(_costs(one, other), one.weights, other.weights) for one, other in ((x, y), (x, x), (y, y))]
    spread = sum(matmul(matmul(rows, cost), columns) for cost, rows, columns in problems[1:]) / 4
    blur = BLUR * jnp.where(spread > 0, spread, 1)
    epsilon = blur if epsilon is None else jnp.asarray(epsilon, blur.dtype)

    def transport(cost: Array, rows: Array, columns: Array) -> Array:
        fixed = jax.lax.stop_gradient((rows, columns, cost, blur, epsilon, tolerance))
        fixed_rows, fixed_columns = fixed[:2]
        plan, column_potential, usable = _annealed(*fixed, max_iterations)
        density = plan / _nonzero(fixed_rows)[:, None] / _nonzero(fixed_columns)
        row_totals = jnp.sum(plan * cost + epsilon * xlogy(plan, density), axis=1)
        # The gradients in the weights are the dual potentials, which enter by terms whose value is 0. A pair's share
        # of the total is its mass times the sum of its two potentials, which gives the rows' potential.
        row_potential = jax.lax.stop_gradient(row_totals - matmul(plan, column_potential)) / _nonzero(plan.sum(axis=1))
        by_weights = matmul(row_potential, rows - fixed_rows) + matmul(column_potential, columns - fixed_columns)
        total = row_totals.sum() + by_weights
        return total * jnp.where(usable, 1, jnp.nan).astype(total.dtype)

    across, *within = (transport(*problem) for problem in problems)
    return jnp.sum((x.centre - y.centre) ** 2) + across - sum(within) / 2


def _nonzero(divisor: Array) -> Array:
    return jnp.where(divisor == 0, 1, divisor)


def _annealed(
    rows: Array, columns: Array, cost: Array, first: Array, last: Array, tolerance: Scalar, max_iterations: int
) -> tuple[Array, Array, Array]:
    """Lower epsilon from `first` to `last`, with warm starts.

    Returns the last plan, its columns' potential, and whether it is accurate enough to use.
    """

    def stage(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        epsilon = jnp.maximum(jnp.minimum(carry[0] / COOLING, first), last)
        found = sinkhorn(
            cost,
            epsilon,
            source_weights=rows,
            target_weights=columns,
            warm_start=carry[1],
            tolerance=tolerance,
            max_iterations=max_iterations,
        )
        usable = found.converged | (found.error <= MAX_MISS * jnp.count_nonzero(rows) ** 0.5)
        return epsilon, found.potential, found.plan, usable

    start: tuple[Array, ...] = (
        jnp.full_like(last, jnp.inf),
        jnp.zeros_like(cost[0]),
        jnp.zeros_like(cost),
        jnp.array(False),
    )
    _, potential, plan, usable = while_loop(lambda carry: (carry[0] > last) & (last > 0), stage, start)
    return plan, potential, usable


def _costs(rows: _Cloud, columns: _Cloud) -> Float[Array, "n m"]:
    """The squared 2-Wasserstein distance of every pair."""
    first, second = rows.points, columns.points
    if not (first.gaussian and second.gaussian):
        return _squared_distances(first.mean, second.mean) + _trace(first)[:, None] + _trace(second)
    if not (variances := diagonals(first, second)):
        return squared_wasserstein(jax.tree.map(lambda part: part[:, None], first), second)
    # Between diagonal Gaussians, it is the squared distance of the means and standard deviations side by side.
    x, y = (
        jnp.concatenate([side.mean, jnp.broadcast_to(jnp.sqrt(variance), side.mean.shape)], axis=1)
        for side, variance in zip((first, second), variances, strict=True)
    )
    centre = jax.lax.stop_gradient(matmul(columns.weights, y))
    return _squared_distances(x - centre, y - centre)


def _squared_distances(x: Array, y: Array) -> Array:
    return jnp.sum(x**2, axis=1)[:, None] + jnp.sum(y**2, axis=1) - 2 * matmul(x, y.T)


def _trace(side: Embedding) -> Float[Array, " n"]:
    """The trace of each covariance, which is a Gaussian's squared distance from its own mean."""
    diagonal = jnp.zeros_like(side.mean) + (0 if side.variance is None else side.variance)
    return diagonal.sum(axis=1) + (0 if side.factor is None else jnp.sum(side.factor**2, axis=(1, 2)))
