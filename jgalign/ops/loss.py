"""A differentiable measure of how far apart two clouds lie, whichever points correspond."""

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jgalign.embedding import Embedding, as_embedding
from jgalign.ops.gaussian import squared_wasserstein
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.transport import sinkhorn
from jgalign.settings import Scalar

# The default epsilon, as a share of a cloud's mean squared distance from its centre.
BLUR = 0.05
# A plan whose sums miss by more than this share, in root mean square, gives a gradient that is as far off.
MAX_MISS = 0.01
# From one stage of the annealing to the next, epsilon falls by this factor.
COOLING = 3.0


@usual_promotion
def alignment_loss(
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    epsilon: Scalar | None = None,
    *,
    tolerance: Scalar = 1e-3,
    max_iterations: int = 1000,
) -> Float[Array, ""]:
    """The Sinkhorn divergence T(x, y) - T(x, x)/2 - T(y, y)/2 of two clouds in one space (Feydy et al. 2019).

    T is the least mean cost of a transport plan, less `epsilon` times its entropy. The cost is the
    squared distance between points or, if both sides are Gaussians, the squared 2-Wasserstein distance.
    The loss is 0 for equal clouds in any order. At the best plan the gradient needs no pass back
    through the solver, so it takes no more memory than the loss. Second derivatives are not exact.

    Args:
        source: One cloud.
        target: The other.
        epsilon: By default 0.05 times a point's mean squared distance from its cloud's centre, so that the loss of
            scaled clouds is the scaled loss. A smaller one is reached by annealing.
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
    loss: Array = _loss(x, y, epsilon, tolerance, max_iterations)
    return loss


@jax.jit
def _loss(x: Embedding, y: Embedding, epsilon: Scalar | None, tolerance: Scalar, max_iterations: int) -> Array:
    # A shift changes no plan, and would take the costs' digits.
    centres, gaussian = (x.mean.mean(0), y.mean.mean(0)), x.gaussian and y.gaussian
    x, y = x._replace(mean=x.mean - centres[0]), y._replace(mean=y.mean - centres[1])
    costs = [_costs(first, second, gaussian) for first, second in ((x, y), (x, x), (y, y))]
    spread = (costs[1].mean() + costs[2].mean()) / 4
    blur = BLUR * jnp.where(spread > 0, spread, 1)
    epsilon = blur if epsilon is None else jnp.asarray(epsilon, blur.dtype)

    def transport(cost: Array) -> Array:
        plan, sound = _annealed(*jax.lax.stop_gradient((cost, blur, epsilon, tolerance)), max_iterations)
        total = jnp.sum(plan * cost + epsilon * xlogy(plan, plan * plan.shape[1])) / len(plan)
        return total * jnp.where(sound, 1, jnp.nan).astype(total.dtype)

    across, *within = map(transport, costs)
    return jnp.sum((centres[0] - centres[1]) ** 2) + across - sum(within) / 2


def _annealed(cost: Array, first: Array, last: Array, tolerance: Scalar, max_iterations: int) -> tuple[Array, Array]:
    """The plan for the `last` epsilon, each stage starting from the one before, and whether it can be used."""

    def stage(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        epsilon = jnp.maximum(jnp.minimum(carry[0] / COOLING, first), last)
        found = sinkhorn(cost, epsilon, warm_start=carry[1], tolerance=tolerance, max_iterations=max_iterations)
        return epsilon, found.potential, found.plan, found.converged | (found.error <= MAX_MISS * len(cost) ** 0.5)

    start: tuple[Array, ...] = (
        jnp.full_like(last, jnp.inf),
        jnp.zeros_like(cost[0]),
        jnp.zeros_like(cost),
        jnp.array(False),
    )
    _, _, plan, sound = jax.lax.while_loop(lambda carry: (carry[0] > last) & (last > 0), stage, start)
    return plan, sound


def _costs(first: Embedding, second: Embedding, gaussian: bool) -> Float[Array, "n m"]:
    if gaussian and (first.factor is not None or second.factor is not None):
        return squared_wasserstein(jax.tree.map(lambda part: part[:, None], first), second)

    def point(side: Embedding) -> Array:
        # Between diagonal Gaussians, the distance is that of their means and deviations side by side.
        if not gaussian or side.variance is None:
            return side.mean
        return jnp.concatenate([side.mean, jnp.broadcast_to(jnp.sqrt(side.variance), side.mean.shape)], axis=1)

    centre = jax.lax.stop_gradient(point(second).mean(0))
    x, y = point(first) - centre, point(second) - centre
    return jnp.sum(x**2, axis=1)[:, None] + jnp.sum(y**2, axis=1) - 2 * matmul(x, y.T)
