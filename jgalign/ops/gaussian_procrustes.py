"""Procrustes for paired Gaussians: the rotation that matches their means and their covariances."""

from jaxtyping import Array, Float

from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion


@usual_promotion
def covariance_cross(
    source_factor: Float[Array, "n d r"],
    target_factor: Float[Array, "n e s"],
    rotation: Float[Array, "d e"],
    weights: Float[Array, " n"],
) -> Float[Array, "d e"]:
    """The weighted sum of Σx R Σy over pairs whose covariances are Σ = F Fᵀ, for a factor F.

    This is half the gradient of Σ w ⟨Rᵀ Σx R, Σy⟩, and so is to covariances what xᵀy is to points. No covariance is
    formed, and the cost is O(n d e r) for a rank r below the dimensions.

    >>> factor = jnp.array([[[2.0], [0.0]]])
    >>> covariance_cross(factor, factor, jnp.eye(2), jnp.ones(1)).tolist()
    [[16.0, 0.0], [0.0, 0.0]]
    """
    overlaps = matmul(matmul(source_factor.mT, rotation), target_factor)
    partners = matmul(weights[:, None, None] * overlaps, target_factor.mT)
    return matmul(source_factor.mT.reshape(-1, len(rotation)).T, partners.reshape(-1, rotation.shape[1]))
