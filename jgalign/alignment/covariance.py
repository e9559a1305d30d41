"""The Gaussians' part of the paper's method: lines 11-21 of Algorithm 1, and equation 5."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.alignment.wasserstein import move
from jgalign.embedding import Embedding
from jgalign.ops.control import fori_loop
from jgalign.ops.gaussian import diagonals
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.transport import sinkhorn


@jax.jit(static_argnames="steps")
@usual_promotion
def covariance_step(
    rotation: Float[Array, "d d"],
    source: Embedding,
    target: Embedding,
    plan: Float[Array, "b c"],
    *,
    rate: Float[Array, ""] | float = 50.0,
    epsilon: Float[Array, ""] | float = 0.05,
    steps: int = 2,
) -> Float[Array, "d d"]:
    """Move `rotation` toward the matching that the variances of two batches suggest.

    `plan` P has matched the batches by their means. A second plan P' matches Σx to the matched
    variances P Σy by their products, and `steps` projected steps follow on (rate / b) Xᵀ P' P Y.
    As in the paper, diagonals are compared as they are. If a side has a `factor`, whole matrices are
    compared, the source's as RᵀΣR, at d times the cost.

    >>> batch = Embedding(jnp.eye(2), jnp.array([[2.0, 0.1], [0.1, 2.0]]))
    >>> bool(jnp.allclose(covariance_step(jnp.eye(2), batch, batch, jnp.eye(2)), jnp.eye(2), atol=1e-4))
    True
    """
    source_variance, matched_variance = _matched_variances(rotation, source, target, plan)
    second_plan = sinkhorn(matmul(-source_variance, matched_variance.T), epsilon).plan
    matched = matmul(second_plan, matmul(plan, target.mean))
    change = rate / len(plan) * matmul(source.mean.T, matched)
    return fori_loop(0, steps, lambda _, rotation: move(rotation, change), rotation)


@usual_promotion
def objective(
    rotation: Float[Array, "d d"], source: Embedding, target: Embedding, plan: Float[Array, "n m"]
) -> Float[Array, ""]:
    """Equation 5: ||Mx R - P My||² + ||Σx - P Σy||². The second term needs variances on both sides.

    >>> points = Embedding(jnp.eye(2))
    >>> float(objective(jnp.eye(2), points, points, jnp.eye(2)[::-1]))
    4.0
    """
    value = jnp.sum((matmul(source.mean, rotation) - matmul(plan, target.mean)) ** 2)
    if not (source.gaussian and target.gaussian):
        return value
    source_variance, matched_variance = _matched_variances(rotation, source, target, plan)
    return value + jnp.sum((source_variance - matched_variance) ** 2)


def _matched_variances(rotation: Array, source: Embedding, target: Embedding, plan: Array) -> tuple[Array, Array]:
    if variances := diagonals(source, target):
        shape = source.mean.shape
        return jnp.broadcast_to(variances[0], shape), jnp.broadcast_to(matmul(plan, variances[1]), shape)
    turned = matmul(rotation.T, source.root())
    rows, columns = plan.shape
    return matmul(turned, turned.mT).reshape(rows, -1), matmul(plan, target.covariance().reshape(columns, -1))
