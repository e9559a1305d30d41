"""What paired covariances add to a fit.

A covariance's shape is the covariance divided by its trace, less the average of those. The size and the average are
left out because they fit every rotation about equally well, and so would hold a fit at the rotation that it began with.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.alignment.fits import Moments
from jgalign.ops.gaussian_procrustes import covariance_cross
from jgalign.ops.normalise import average
from jgalign.ops.products import matmul
from jgalign.retrieval.covariances import ROUNDING, traces

# Correlations are clipped to this range when they become weights. So the means and the covariances both keep a say,
# and each fixes the directions that the other leaves open.
MIN_CORRELATION, MAX_CORRELATION = 0.05, 0.99
# Means whose variance is under this share of a side's total variance count for less than their correlation suggests.
MIN_MEAN_VARIANCE = 1e-4


class Shapes(NamedTuple):
    """The shapes of one side's covariances, under weights that sum to 1.

    Attributes:
        factors: The factors, scaled so that each covariance has a trace of 1.
        weights: The weight of each row.
        centre: The average of the scaled covariances.
        spread: The root mean square of their Frobenius distances from `centre`.
    """

    factors: Float[Array, "n d r"]
    weights: Float[Array, " n"]
    centre: Float[Array, "d d"]
    spread: Float[Array, ""]

    @staticmethod
    def of(factors: Float[Array, "n d r"], weights: Float[Array, " n"]) -> "Shapes":
        """From the factors and any weights that are not negative."""
        weights = weights / jnp.maximum(weights.sum(), jnp.finfo(weights.dtype).tiny)
        factors = factors / jnp.sqrt(traces(factors))[:, None, None]
        centre = summed_covariance(factors, weights)
        squares = matmul(weights, jnp.sum(smaller_gram(factors) ** 2, axis=(1, 2)))
        variance = jnp.maximum(squares - jnp.sum(centre**2), ROUNDING * squares + jnp.finfo(weights.dtype).tiny)
        return Shapes(factors, weights, centre, jnp.sqrt(variance))

    def cross(self, partners: "Shapes", rotation: Float[Array, "d e"]) -> Float[Array, "d e"]:
        """`covariance_cross` of the standardised shapes. Its inner product with `rotation` is their correlation."""
        cross = covariance_cross(self.factors, partners.factors, rotation, self.weights)
        return (cross - matmul(matmul(self.centre, rotation), partners.centre)) / (self.spread * partners.spread)


class Agreement(NamedTuple):
    """The correlation of partners' means, and that of their covariances' shapes."""

    means: Float[Array, ""]
    covariances: Float[Array, ""]


def summed_covariance(factors: Float[Array, "n d r"], weights: Float[Array, " n"]) -> Float[Array, "d d"]:
    """The weighted sum of the covariances."""
    columns = factors.mT.reshape(-1, factors.shape[1])
    return matmul(columns.T * weights.repeat(factors.shape[2]), columns)


def smaller_gram(factors: Float[Array, "n d r"]) -> Float[Array, "n k k"]:
    """The smaller of F Fᵀ and Fᵀ F for each factor F. Both have the covariance's nonzero eigenvalues."""
    return matmul(factors.mT, factors) if factors.shape[2] < factors.shape[1] else matmul(factors, factors.mT)


def standardised_means(means: Float[Array, "n d"], weights: Float[Array, " n"]) -> Float[Array, "n d"]:
    """The means, centred and with a mean squared length of 1. Equal means give zeros."""
    centred = means - average(means, weights)
    variance = average(jnp.sum(centred**2, axis=1), weights)
    return centred / jnp.sqrt(jnp.where(variance > 0, variance, 1))


def agreement(means: tuple[Array, Array], factors: tuple[Array, Array], weights: Float[Array, " n"]) -> Agreement:
    """How well weighted pairs of Gaussians agree, where both sides are in one space."""
    x, y = (standardised_means(side, weights) for side in means)
    source, target = (Shapes.of(side, weights) for side in factors)
    cross = source.cross(target, jnp.eye(x.shape[1], dtype=x.dtype))
    return Agreement(average(jnp.sum(x * y, axis=1), weights), jnp.trace(cross))


def with_shapes(
    moments: Moments,
    factors: tuple[Array, Array],
    weights: Float[Array, " n"],
    rotation: Float[Array, "d e"],
    agreed: Agreement,
) -> Moments:
    """The `moments` of paired means, plus what their covariances add at the present `rotation`.

    The means and the covariances are weighted as in the likelihood of normal noise: by c / (1 - c²) for a correlation
    of c, times the number of vectors that each row gives.
    """

    def precision(correlation: Array) -> Array:
        correlation = jnp.clip(correlation, MIN_CORRELATION, MAX_CORRELATION)
        return correlation / (1 - correlation**2)

    source, target = (Shapes.of(side, weights) for side in factors)
    vectors = min(*source.factors.shape[1:], *target.factors.shape[1:])
    means = moments.means()
    variances = [
        jnp.trace(squares) - jnp.sum(centre**2)
        for squares, centre in ((means.source, means.source_sum), (means.target, means.target_sum))
    ]
    scale = moments.weight * (jnp.sqrt(jnp.abs(variances[0] * variances[1])) + MIN_MEAN_VARIANCE)
    scale *= vectors * precision(agreed.covariances) / precision(jnp.abs(agreed.means))
    # Covariances fit a rotation and its negative equally well, so the means choose the sign.
    sign = jnp.where(agreed.means < 0, -1, 1)
    rotation *= sign * jnp.sqrt(min(rotation.shape) / (jnp.sum(rotation**2) + jnp.finfo(rotation.dtype).tiny))
    # The fit takes the ratio of the two sides' scales from their second moments.
    squares = [summed_covariance(side, source.weights) for side in factors]
    size = jnp.sqrt(jnp.trace(squares[0]) * jnp.trace(squares[1])) + jnp.finfo(scale.dtype).eps
    return moments._replace(
        source=moments.source + scale / size * squares[0],
        cross=moments.cross + scale * source.cross(target, rotation),
        target=moments.target + scale / size * squares[1],
    )


def means_significance(
    source: Float[Array, "n d"], partners: Float[Array, "n d"], weights: Float[Array, " n"]
) -> Float[Array, ""]:
    """By how many standard errors paired means agree better than shuffled ones. It is negative if they are opposed."""
    x, y = (jnp.sqrt(weights)[:, None] * standardised_means(side, weights) for side in (source, partners))
    variance = jnp.sum(matmul(x.T, x) * matmul(y.T, y)) / jnp.maximum(weights.sum(), 1)
    return jnp.sum(x * y) / jnp.sqrt(jnp.where(variance > 0, variance, 1))
