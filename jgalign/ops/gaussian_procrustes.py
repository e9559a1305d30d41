"""Procrustes for paired Gaussians: the rotation that matches their means and their covariances."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jgalign.embedding import Embedding
from jgalign.ops.control import scan
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.spectral import matrix_powers

# An axis enters the rotation once its singular value passes a threshold, which falls from the first of these values to
# the second. Both are multiples of the mean singular value of covariances that agree exactly.
THRESHOLDS = 3.0, 0.2
# The means weigh 1 / (MEAN_NOISE + RESIDUAL_WEIGHT × their residual variance) beside the covariances, where the unit
# of variance is that within the Gaussians.
MEAN_NOISE, RESIDUAL_WEIGHT = 0.3, 5.0
# However far apart the means lie, their term is at most this many times as large as that of the covariances. It would
# otherwise drown the axes that only the covariances determine.
MAX_MEAN_TERM = 4.0
# Whitening adds this share of the mean variance to every axis, so that it does not amplify empty ones.
RIDGE = 0.01
# For n pairs, unrelated covariances correlate by up to these numbers over √n, and for few pairs by up to the second
# number: under the rotation of the means alone, and under a rotation that was fitted to the covariances.
CHANCE_BEFORE, CHANCE_AFTER = (1.0, 0.4), (3.2, 0.85)
# A rotation in d dimensions can also fit n unrelated covariances of rank r, to a correlation of up to this √(d / n r).
CHANCE_OF_LOW_RANK = 1.2


class GaussianFit(NamedTuple):
    """A fit to paired Gaussians. A side's raw vector x has the coordinates `(x - centre) @ frame`.

    Attributes:
        centres: Each side's weighted mean.
        frames: Each side's symmetric matrix, which scales and partly whitens it.
        rotation: From source to target coordinates. Its singular values are near 1 on the axes that the data settle,
            and near 0 on those that they leave open.
        cross: The sum of the means' and the covariances' cross-products at `rotation`, each by its weight.
        squares: The same sum for each side with itself. With `cross`, these stand in for the moments of paired points.
        trust: From 0, if chance explains how well the covariances agree, to 1. At 0, all of the above come from the
            means alone.
    """

    centres: tuple[Float[Array, " d"], Float[Array, " e"]]
    frames: tuple[Float[Array, "d d"], Float[Array, "e e"]]
    rotation: Float[Array, "d e"]
    cross: Float[Array, "d e"]
    squares: tuple[Float[Array, "d d"], Float[Array, "e e"]]
    trust: Float[Array, ""]


class _Side(NamedTuple):
    """One side in whitened coordinates, scaled so that its covariances' deviations from their mean have norm 1.

    Attributes:
        centre: The weighted mean of the raw means.
        frame: From centred raw vectors to these coordinates, but for the scale.
        unframe: The inverse of `frame`.
        means: The centred means.
        variance: The mean variance within the Gaussians, in the units of `means`.
        spread: Each covariance's deviation from their mean, or each one's low-rank factor.
        pooled: The mean covariance that is still to be subtracted if `spread` holds factors, and otherwise None.
    """

    centre: Array
    frame: Array
    unframe: Array
    means: Array
    variance: Array
    spread: Array
    pooled: Array | None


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


def covariances_turn(source: Embedding, target: Embedding) -> bool:
    """Whether the covariances can tell anything about a rotation. Variances on each side's own axes cannot."""
    return _dense(source, target) or (source.factor is not None and target.factor is not None)


def _dense(source: Embedding, target: Embedding) -> bool:
    """Whether a factor is so wide that whole covariance matrices cost no more."""
    size = min(source.mean.shape[1], target.mean.shape[1])
    wide = any(side.factor is not None and 2 * side.factor.shape[2] >= size for side in (source, target))
    return wide and source.gaussian and target.gaussian


@jax.jit(static_argnames=("whitening", "steps"))
@usual_promotion
def gaussian_procrustes(
    source: Embedding, target: Embedding, weights: Float[Array, " n"], *, whitening: float = 0.5, steps: int = 24
) -> GaussianFit:
    """The rotation that takes each source Gaussian to the same row of the target, of any two dimensions and scales.

    With a and b the centred means, and A and B the covariances less their weighted mean, it climbs

        Σ w (k aᵀ R b + ½ ⟨Rᵀ A R, B⟩)    by    R ← polar(Σ w (k a bᵀ + A R B)).

    It starts from the means, and the polar factor is softened less and less, so that unsettled axes enter by degrees.
    The means' weight k falls with their residual. The covariances count only if they agree better than chance. If
    the means are all equal, the sign of R is arbitrary.

    A step costs O(n d e r) for factors of rank r, whose diagonal terms then serve only for whitening. If a factor's
    rank is half of the dimension or more, whole matrices are compared, at O(n d³).

    Args:
        source: Finite Gaussians.
        target: Their partners, row for row. `covariances_turn(source, target)` must hold.
        weights: What each pair counts for. A weight of 0 is padding.
        whitening: From 0, which keeps each side's shape, to 1, which makes its total covariance spherical.
        steps: The number of iterations.

    >>> mean, factor = jax.random.normal(jax.random.key(0), (8, 12)), jax.random.normal(jax.random.key(1), (8, 12, 3))
    >>> found = gaussian_procrustes(Embedding(mean, None, factor), Embedding(-mean, None, factor), jnp.ones(8))
    >>> bool(jnp.allclose(found.rotation, -jnp.eye(12), atol=0.1)), float(found.trust)
    (True, 1.0)
    """
    if not covariances_turn(source, target):
        raise ValueError("gaussian_procrustes needs a factor on both sides, or a full covariance beside variances")
    size, limits = min(source.mean.shape[1], target.mean.shape[1]), jnp.finfo(weights.dtype)
    weights = weights / jnp.where(weights.sum() > 0, weights.sum(), 1)
    x, y = (_side(side, weights, size, whitening, _dense(source, target)) for side in (source, target))
    mean_cross = matmul(x.means.T * weights, y.means)
    mean_squares = [matmul(side.means.T * weights, side.means) for side in (x, y)]
    mean_energy = _root(jnp.trace(mean_squares[0]) * jnp.trace(mean_squares[1]))
    least_noise = MEAN_NOISE + _root(size * jnp.sum(mean_cross**2)) / MAX_MEAN_TERM

    def mean_weight(rotation: Array) -> Array:
        mapped = jnp.sum(rotation * matmul(mean_squares[0], rotation))
        returned = jnp.sum(rotation * matmul(rotation, mean_squares[1]))
        correlation = jnp.sum(rotation * mean_cross) / _root(_root(mapped * returned) * mean_energy)
        residual = 2 * jnp.maximum(1 - correlation, 0) * mean_energy / (size * jnp.sqrt(x.variance * y.variance))
        return 1 / (least_noise + RESIDUAL_WEIGHT * residual)

    def step(rotation: Array, threshold: Array) -> tuple[Array, None]:
        return _soft_polar(mean_weight(rotation) * mean_cross + _cross(x, y, rotation, weights), threshold), None

    thresholds = jnp.asarray(np.geomspace(*THRESHOLDS, steps) / size, weights.dtype)
    of_means = _soft_polar(mean_cross / least_noise, thresholds[0])
    generic = jnp.asarray(np.random.default_rng(0).normal(size=mean_cross.shape) / size**0.5, weights.dtype)
    rotation = scan(step, jnp.where(mean_energy > limits.eps, of_means, generic), thresholds)[0]

    crosses, squares, correlations = jax.lax.map(
        functools.partial(_covariance_moments, x, y, weights), jnp.stack([of_means, rotation])
    )
    pairs = 1 / jnp.maximum(jnp.sum(weights**2), limits.eps)
    rank = min(size if side.factor is None else side.factor.shape[2] for side in (source, target))
    trust = _trust(correlations, pairs, size / rank)
    # Covariances that are not trusted must not shape the coordinates either, so their whitening is undone.
    undo = [trust * jnp.eye(len(side.frame), dtype=trust.dtype) + (1 - trust) * side.unframe for side in (x, y)]
    weight = trust * mean_weight(rotation) + (1 - trust) / least_noise

    def combined(of_means: Array, of_covariances: Array, left: Array, right: Array) -> Array:
        return matmul(matmul(left, weight * of_means + trust * of_covariances), right)

    cross = combined(mean_cross, crosses[1], *undo)
    source_squares, target_squares = (combined(mean_squares[i], squares[i][1], undo[i], undo[i]) for i in range(2))
    total = _root(jnp.trace(source_squares) * jnp.trace(target_squares))
    return GaussianFit(
        (x.centre, y.centre),
        (matmul(x.frame, undo[0]), matmul(y.frame, undo[1])),
        _soft_polar(cross / total, thresholds[-1] / 10),
        cross / total,
        (source_squares / total, target_squares / total),
        trust,
    )


def _side(gaussians: Embedding, weights: Array, size: int, whitening: float, dense: bool) -> _Side:
    """One side, ready for the iteration. `size` is the smaller of the two dimensions."""
    mean, variance, factor = gaussians
    identity, eps = jnp.eye(mean.shape[1], dtype=mean.dtype), jnp.finfo(mean.dtype).eps
    centre = matmul(weights, mean)
    mean = mean - centre
    variance = jnp.zeros_like(mean) if variance is None else jnp.broadcast_to(variance, mean.shape)
    factor = jnp.zeros_like(mean[..., None]) if factor is None else factor
    columns = factor.mT.reshape(-1, len(identity))
    pooled = matmul(columns.T * jnp.repeat(weights, factor.shape[2]), columns)
    within = pooled + jnp.diag(matmul(weights, variance))

    total = within + matmul(mean.T * weights, mean)
    scale = jnp.where(jnp.trace(total) > 0, jnp.trace(total), 1) / size
    white, unwhite = matrix_powers(total / scale + RIDGE * identity, (-whitening / 2, whitening / 2))
    frame = white / jnp.sqrt(scale)
    # From here on the unit of variance is that within the Gaussians.
    scaled = frame / jnp.sqrt(jnp.sum(frame * matmul(within, frame)) / size + eps)
    if dense:
        covariances = matmul(factor, factor.mT) + variance[..., None] * identity
        spread, remaining = matmul(matmul(scaled, covariances - within), scaled), None
        energy, rounding = matmul(weights, jnp.sum(spread**2, axis=(1, 2))), eps * size
    else:
        spread, remaining = matmul(scaled, factor), matmul(matmul(scaled, pooled), scaled)
        uncentred = matmul(weights, jnp.sum(matmul(spread.mT, spread) ** 2, axis=(1, 2)))
        energy, rounding = uncentred - jnp.sum(remaining**2), eps * size + jnp.sqrt(eps) * uncentred
    # Equal covariances deviate by rounding errors alone, which must not be scaled up.
    unit = 1 / jnp.sqrt(jnp.maximum(energy, rounding))
    spread *= unit if dense else jnp.sqrt(unit)
    remaining = None if remaining is None else unit * remaining
    return _Side(centre, frame, unwhite, unit * matmul(mean, scaled), unit**2, spread, remaining)


def _cross(x: _Side, y: _Side, matrix: Array, weights: Array) -> Array:
    """Σ w A `matrix` B, for the covariances' deviations A and B from their means."""
    if x.pooled is not None and y.pooled is not None:
        return covariance_cross(x.spread, y.spread, matrix, weights) - matmul(matmul(x.pooled, matrix), y.pooled)
    # Both products run over all pairs at once. The matrices are symmetric, so their rows serve as their columns.
    turned = matmul(x.spread, matrix) * weights[:, None, None]
    return matmul(turned.mT.reshape(-1, matrix.shape[0]).T, y.spread.reshape(-1, matrix.shape[1]))


def _covariance_moments(
    x: _Side, y: _Side, weights: Array, rotation: Array
) -> tuple[Array, tuple[Array, Array], Array]:
    """The covariances' cross-product, each side's with itself, and their correlation, on the axes of `rotation`."""
    cross, squares, energy = _cross(x, y, rotation, weights), [], jnp.ones((), weights.dtype)
    for side, gram in ((x, matmul(rotation, rotation.T)), (y, matmul(rotation.T, rotation))):
        axes = matrix_powers(gram, (0.5,))[0]
        squares.append(_cross(side, side, axes, weights))
        # Deviations that are rounding errors on these axes must not correlate.
        energy *= jnp.maximum(jnp.sum(axes * squares[-1]), jnp.finfo(weights.dtype).eps ** 0.5)
    return cross, (squares[0], squares[1]), jnp.sum(rotation * cross) / jnp.sqrt(energy)


def _trust(correlations: Array, pairs: Array, dimensions_per_rank: float) -> Array:
    """How far the covariances agree beyond chance, by the better of two tests.

    The first of the `correlations`, from before the iteration, is the stronger test where the means are good, since
    nothing was fitted to the covariances. The second, from after it, serves where they are not. Trust is 0 up to the
    correlation that chance reaches, and 1 from half as much again, or from halfway to a perfect one.
    """
    chance = [jnp.minimum(factor / jnp.sqrt(pairs), most) for factor, most in (CHANCE_BEFORE, CHANCE_AFTER)]
    chance[1] = jnp.maximum(chance[1], CHANCE_OF_LOW_RANK * jnp.sqrt(dimensions_per_rank / pairs))
    limits = jnp.stack(chance)
    ramps = jnp.maximum(jnp.minimum(limits, 1 - limits) / 2, jnp.finfo(pairs.dtype).eps)
    return jnp.clip((correlations - limits) / ramps, 0, 1).max()


def _soft_polar(matrix: Array, threshold: Array) -> Array:
    """`matrix` with s / √(s² + threshold²) for each singular value s, scaled so that the largest are near 1."""
    if matrix.shape[0] < matrix.shape[1]:
        return _soft_polar(matrix.T, threshold).T
    gram = matmul(matrix.T, matrix) + threshold**2 * jnp.eye(matrix.shape[1], dtype=matrix.dtype)
    soft = matmul(matrix, matrix_powers(gram, (-0.5,))[0])
    soft /= _root(jnp.sum(soft**2))
    return soft / _root(jnp.sum(matmul(soft.T, soft) ** 2))


def _root(value: Array) -> Array:
    """A square root that is safe to divide by and to differentiate."""
    return jnp.sqrt(jnp.maximum(value, jnp.finfo(value.dtype).eps ** 3))
