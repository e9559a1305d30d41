"""How many directions of a map its data determine."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.ops.promotion import usual_promotion

# A singular value counts as zero below this many rounding errors of the matrix's Frobenius norm.
ROUNDING_ERRORS = 4


@usual_promotion
def numerical_rank(matrix: Float[Array, "d e"]) -> Int[Array, ""]:
    """The number of singular values that rounding cannot explain."""
    values = jnp.linalg.svd(jax.lax.stop_gradient(matrix), compute_uv=False)
    return jnp.sum(values > ROUNDING_ERRORS * jnp.finfo(values.dtype).eps * jnp.linalg.norm(values), dtype=jnp.int32)


@usual_promotion
def open_directions(cross: Float[Array, "d e"], spanned: Int[Array, ""] | int | None = None) -> Int[Array, ""]:
    """In how many directions a map that is fitted to `cross` could be turned or reflected, and fit as well.

    Args:
        cross: The sum of xᵀy over centred pairs, plus `covariance_cross` at the fitted rotation for Gaussians.
        spanned: How many directions the map has to determine, by default the smaller dimension. Where the spaces may
            lie in a subspace, pass the smaller `numerical_rank` of their two second moments xᵀx.

    >>> x = jnp.array([[1.0, 2.0, 0.0], [0.0, 1.0, 3.0]])
    >>> int(open_directions(x.T @ x))
    1
    """
    return jnp.maximum((min(cross.shape) if spanned is None else spanned) - numerical_rank(cross), 0)
