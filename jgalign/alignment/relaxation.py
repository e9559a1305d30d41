"""A first rotation from the Gold-Rangarajan relaxation of graph matching."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.ops.control import fori_loop
from jgalign.ops.normalise import lengths
from jgalign.ops.orthogonal import nearest_orthogonal
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.transport import sinkhorn


@jax.jit
@usual_promotion
def relaxation_start(
    source: Float[Array, "n d"],
    target: Float[Array, "m d"],
    *,
    epsilon: Float[Array, ""] | float = 0.05,
    steps: Int[Array, ""] | int = 100,
    extra_cost: Float[Array, "n m"] | None = None,
    source_mask: Bool[Array, " n"] | None = None,
    target_mask: Bool[Array, " m"] | None = None,
    tolerance: Float[Array, ""] | float = 1e-3,
    max_iterations: int = 1000,
) -> Float[Array, "d d"]:
    """A rotation of `source` toward `target`, found with no pairs and no earlier guess.

    Frank-Wolfe minimises ||Kx P - P Ky||² over transport plans P, where K is the Gram matrix of a
    side whose singular values are replaced by their square roots; Procrustes on P follows. Each K
    has rank d, so only P Uy and Pᵀ Ux are carried, and a step costs O(nmd).

    Args:
        source: Unit, centred rows.
        target: The same for the other side.
        epsilon: The entropy weight of each step's Sinkhorn plan.
        steps: Frank-Wolfe steps, of size 2/(2 + t).
        extra_cost: Added to the cost of every step's plan.
        source_mask: False for rows that are padding.
        target_mask: The same for the other side.
        tolerance: See `sinkhorn`.
        max_iterations: See `sinkhorn`.

    >>> from jgalign.mapping import sphere_map
    >>> raw = jax.random.exponential(jax.random.key(0), (200, 3)) ** 2 * jnp.array([3.0, 1.0, 0.3])
    >>> x = sphere_map(raw).apply(raw)
    >>> rotation = relaxation_start(x, -x, epsilon=0.01)
    >>> bool(jnp.allclose(rotation, -jnp.eye(3), atol=0.1))
    True
    """
    left, left_values, left_axes = _thin_svd(source, source_mask)
    right, right_values, right_axes = _thin_svd(target, target_mask)
    # Kx = left diag(a) leftᵀ and Ky = right diag(b) rightᵀ, of equal norm.
    a, b = left_values, right_values * (jnp.linalg.norm(left_values) / lengths(right_values))

    def step(t: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        plan_right, plan_left, potential = state
        core = a[:, None] * matmul(left.T, plan_right) * b
        # The gradient Kx² P + P Ky² - 2 Kx P Ky, as one product of inner dimension 2d.
        factors = jnp.concatenate([plan_right * b**2 - matmul(left, core), left], axis=1)
        cofactors = jnp.concatenate([right, plan_left * a**2 - matmul(right, core.T)], axis=1)
        cost = matmul(factors, cofactors.T)
        cost = cost if extra_cost is None else cost + extra_cost
        transport = sinkhorn(
            cost,
            epsilon,
            source_mask=source_mask,
            target_mask=target_mask,
            warm_start=potential,
            tolerance=tolerance,
            max_iterations=max_iterations,
        )
        size = (2 / (2 + t)).astype(source.dtype)
        return (
            plan_right + size * (transport.match(right) - plan_right),
            plan_left + size * (transport.match_back(left) - plan_left),
            transport.potential,
        )

    columns = len(right) if target_mask is None else target_mask.sum(dtype=source.dtype)
    uniform = (
        jnp.broadcast_to(right.sum(0) / columns, left.shape),
        jnp.broadcast_to(left.sum(0) / columns, right.shape),
        jnp.zeros(len(right), source.dtype),
    )
    plan_right, _, _ = fori_loop(1, steps + 1, step, uniform)
    core = jnp.sqrt(left_values)[:, None] * matmul(left.T, plan_right) * jnp.sqrt(right_values)
    return nearest_orthogonal(matmul(matmul(left_axes, core), right_axes.T))


def _thin_svd(rows: Array, mask: Array | None) -> tuple[Array, Array, Array]:
    """U, s and V with rows = U diag(s) Vᵀ, from the d by d Gram matrix. Null directions get U = s = 0."""
    rows = rows if mask is None else jnp.where(mask[:, None], rows, 0)
    squares, axes = jnp.linalg.eigh(matmul(rows.T, rows))
    present = squares > 10 * jnp.finfo(rows.dtype).eps * squares[-1]
    values = jnp.sqrt(jnp.where(present, squares, 1))
    return matmul(rows, axes) * (present / values), values * present, axes
