"""A differentiable measure of how far apart two clouds lie, whichever points correspond."""

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jgalign.embedding import Embedding, as_embedding
from jgalign.ops.gaussian import squared_wasserstein
from jgalign.ops.products import matmul
from jgalign.ops.transport import sinkhorn
from jgalign.settings import Scalar


def alignment_loss(
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    epsilon: Scalar = 0.05,
    *,
    tolerance: Scalar = 1e-3,
    max_iterations: int = 1000,
) -> Float[Array, ""]:
    """The Sinkhorn divergence T(x, y) - T(x, x)/2 - T(y, y)/2 of two clouds in one space (Feydy et al. 2019).

    T is the least mean cost of a transport plan, less `epsilon` times its entropy. The cost is the
    squared distance between points or, if both sides are Gaussians, the squared 2-Wasserstein distance.
    The loss is 0 for equal clouds in any order. At the best plan the gradient needs no pass back
    through the solver, so it takes no more memory than the loss. Second derivatives are not exact.

    >>> x = jnp.eye(3)
    >>> round(abs(float(alignment_loss(x, x[::-1]))), 3), round(float(alignment_loss(x, x + 1)), 2)
    (0.0, 3.0)
    """
    x, y = as_embedding(source, "source"), as_embedding(target, "target")
    if x.mean.shape[1] != y.mean.shape[1]:
        raise ValueError(f"source and target must be in one space, but have shapes {x.mean.shape} and {y.mean.shape}")

    def transport(first: Embedding, second: Embedding) -> Array:
        cost = _costs(first, second, x.gaussian and y.gaussian)
        fixed_cost, fixed_epsilon = jax.lax.stop_gradient((cost, epsilon))
        plan = sinkhorn(fixed_cost, fixed_epsilon, tolerance=tolerance, max_iterations=max_iterations).plan
        return jnp.sum(plan * cost + epsilon * xlogy(plan, plan * len(second.mean))) / len(plan)

    return transport(x, y) - (transport(x, x) + transport(y, y)) / 2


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
