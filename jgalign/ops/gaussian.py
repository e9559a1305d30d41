"""Distances between Gaussians, row by row. Leading axes broadcast, so one Gaussian can be compared with many.

Spherical and diagonal Gaussians cost O(d) a pair, and those with a `factor` O(d³).
"""

import math

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jgalign.embedding import Embedding
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion


@jax.jit
@usual_promotion
def squared_wasserstein(first: Embedding, second: Embedding) -> Float[Array, "..."]:
    """The squared 2-Wasserstein distance: that of the means, plus the squared Bures distance of the covariances.

    >>> narrow, wide = (Embedding(jnp.zeros((1, 2)), jnp.full((1, 1), variance)) for variance in (1.0, 4.0))
    >>> squared_wasserstein(narrow, wide).tolist()
    [2.0]
    """
    squares = (first.mean - second.mean) ** 2
    if variances := diagonals(first, second):
        return jnp.sum(squares + (jnp.sqrt(variances[0]) - jnp.sqrt(variances[1])) ** 2, axis=-1)
    left, right = first.root(), second.root()
    fidelity = jnp.linalg.svd(matmul(left.mT, right), compute_uv=False).sum(axis=-1)
    return squares.sum(axis=-1) + jnp.maximum(_squares(left) + _squares(right) - 2 * fidelity, 0)


@jax.jit
@usual_promotion
def kl_divergence(first: Embedding, second: Embedding) -> Float[Array, "..."]:
    """KL(first || second), which is small where `second` covers `first`.

    >>> narrow, wide = (Embedding(jnp.zeros((1, 2)), jnp.full((1, 1), variance)) for variance in (1.0, 4.0))
    >>> (kl_divergence(narrow, wide) < kl_divergence(wide, narrow)).tolist()
    [True]
    """
    gap = first.mean - second.mean
    if variances := diagonals(first, second):
        spread = jnp.sum((variances[0] + gap**2) / variances[1], axis=-1)
    else:
        lower, root = jnp.linalg.cholesky(second.covariance()), first.root()
        spread = _whitened_squares(lower, root) + _whitened_squares(lower, gap[..., None])
    return (spread + gap.shape[-1] * (second.log_volume() - first.log_volume() - 1)) / 2


@jax.jit
@usual_promotion
def log_expected_likelihood(first: Embedding, second: Embedding) -> Float[Array, "..."]:
    """The logarithm of ∫ first(x) second(x) dx; higher is more alike.

    >>> half = Embedding(jnp.zeros((1, 1)), jnp.full((1, 1), 0.5))
    >>> round(float(jnp.exp(log_expected_likelihood(half, half))[0]), 4)
    0.3989
    """
    gap = first.mean - second.mean
    if variances := diagonals(first, second):
        total = variances[0] + variances[1]
        terms = jnp.sum(gap**2 / total + jnp.log(total), axis=-1)
    else:
        lower = jnp.linalg.cholesky(first.covariance() + second.covariance())
        terms = _whitened_squares(lower, gap[..., None]) + 2 * jnp.log(jnp.linalg.diagonal(lower)).sum(axis=-1)
    return -(terms + gap.shape[-1] * math.log(2 * math.pi)) / 2


def diagonals(first: Embedding, second: Embedding) -> tuple[Array, Array] | None:
    """Both sides' variances, if those are their whole covariances."""
    if first.variance is None or second.variance is None or first.factor is not None or second.factor is not None:
        return None
    return first.variance, second.variance


def _squares(matrices: Array) -> Array:
    return jnp.sum(matrices**2, axis=(-2, -1))


def _whitened_squares(lower: Array, columns: Array) -> Array:
    batch = jnp.broadcast_shapes(lower.shape[:-2], columns.shape[:-2])
    lower, columns = (jnp.broadcast_to(part, batch + part.shape[-2:]) for part in (lower, columns))
    return _squares(solve_triangular(lower, columns, lower=True))
