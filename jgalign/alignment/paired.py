"""The map for known pairs of points or of Gaussians."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from jgalign.alignment.fits import Moments, explained, fit_reweighted
from jgalign.alignment.geometry import Geometry, chosen_geometry
from jgalign.embedding import Embedding, as_array, as_embedding
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.buckets import bucket, padded_to
from jgalign.ops.compiling import stage
from jgalign.ops.gaussian_procrustes import covariances_turn, gaussian_procrustes
from jgalign.ops.normalise import average
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion

# Added to each Gaussian's relative uncertainty, so that no pair counts for much more than ten typical ones.
LEAST_UNCERTAINTY = 0.1


@usual_promotion
def fit(
    source_rows: Embedding | ArrayLike,
    target_rows: Embedding | ArrayLike,
    weights: ArrayLike | None = None,
    *,
    geometry: Geometry | None = None,
) -> Mapping:
    """The mapping that takes each of `source_rows` to the same row of `target_rows`, of any two dimensions.

    Both sides are normalised, whitened, turned onto each other, and weighted by how well each axis correlates.
    The noisier the pairs, the less they are whitened. In up to 8 dimensions, distances in the shared space are the
    target's or the source's, up to a scale. This is pure and differentiable. It trusts the pairs, and gives no verdict.

    Gaussians with full or low-rank covariances are fitted by those too, as far as they agree; see
    `gaussian_procrustes`. Their map is affine, so it applies to their samples as well, and a pair with a large diagonal
    term counts for less. Of spherical and diagonal Gaussians only the means are used.

    Args:
        source_rows: Raw vectors, or Gaussians.
        target_rows: Their partners, row for row.
        weights: What each pair counts for; 1 by default. A pair of weight 0, or with a number that is not finite,
            is left out.
        geometry: As in `Config`. Only its normalisation counts here.

    >>> x = jax.random.normal(jax.random.key(0), (50, 3))
    >>> y = 2 * x[:, ::-1] + 5
    >>> bool(jnp.allclose(fit(x, y).to_target(x), y, atol=1e-3))
    True
    """
    return _paired(source_rows, target_rows, weights, geometry)[0]


def fit_with_trust(
    source_rows: Embedding | ArrayLike, target_rows: Embedding | ArrayLike, weights: ArrayLike | None = None
) -> tuple[Mapping, float]:
    """`fit`, and how much it relied on covariances, from 0 to 1. This is a host function."""
    mapping, trust = _paired(source_rows, target_rows, weights, None)
    return mapping, float(trust)


def _paired(
    source_rows: Embedding | ArrayLike,
    target_rows: Embedding | ArrayLike,
    weights: ArrayLike | None,
    geometry: Geometry | None,
) -> tuple[Mapping, Array | float]:
    source, target = as_embedding(source_rows, "source_rows"), as_embedding(target_rows, "target_rows")
    (count, source_size), (partners, target_size) = source.mean.shape, target.mean.shape
    if count != partners:
        advice = "give from_samples the same classes=, or " if source.gaussian and target.gaussian else ""
        raise ValueError(
            f"fit takes paired rows, but got {count} and {partners}; {advice}for rows with no pairs, use align"
        )
    weights = as_array(np.ones(count) if weights is None else weights, jnp.result_type(source.mean, target.mean))
    if weights.shape != (count,):
        raise ValueError(f"weights must have shape ({count},), but has shape {weights.shape}")
    geometry = chosen_geometry(geometry, source_size, target_size)
    if covariances_turn(source, target):
        return _fit_gaussians(source, target, weights, flat=not geometry.on_sphere)
    if not geometry.on_sphere and (source.gaussian or target.gaussian):
        weights = jnp.where(_present(source) & _present(target), weights, 0)
    parts = (padded_to(part.astype(weights.dtype), bucket(count)) for part in (source.mean, target.mean, weights))
    # The second stage sees only small matrices, and so compiles with the least effort.
    return _fit_moments(*_moments(*parts, geometry=geometry)), 0.0


def _present(side: Embedding) -> Array | bool:
    """Which rows are not the Gaussian of all zeros, which stands for a class with no sample."""
    parts = [jnp.any(part.reshape(len(part), -1) != 0, axis=1) for part in side if part is not None]
    return jnp.stack(parts).any(axis=0) if side.gaussian else True


@functools.partial(stage, static=("geometry",))
def _moments(x: Array, y: Array, weights: Array, *, geometry: Geometry) -> tuple[Mapping, Moments]:
    """Each side's normalisation, and the moments of the normalised pairs."""
    flat = not geometry.on_sphere
    used = weights > 0
    for side in (x, y):
        used &= jnp.isfinite(side).all(axis=1) & (flat | jnp.any(side != 0, axis=1))
    x, y, weights = jnp.where(used[:, None], x, 0), jnp.where(used[:, None], y, 0), jnp.where(used, weights, 0)
    weights = _as_counts(weights)
    frames = Mapping(*(geometry.normalisation(side, weights=weights) for side in (x, y)))
    return frames, Moments.of(frames.source.apply(x), frames.target.apply(y), weights)


@functools.partial(stage, long_sums=True)
def _fit_moments(frames: Mapping, moments: Moments) -> Mapping:
    maps = _shared_space(moments, flat=not frames.source.on_sphere)
    return Mapping(*map(SpaceMap.followed_by, frames, maps))


@functools.partial(stage, static=("flat",), effort="reduced", long_sums=True)
def _fit_gaussians(source: Embedding, target: Embedding, weights: Array, *, flat: bool) -> tuple[Mapping, Array]:
    used = (weights > 0) & _present(source) & _present(target)
    for part in jax.tree.leaves((source, target)):
        used &= jnp.isfinite(part).reshape(len(part), -1).all(axis=1)
    source, target, weights = jax.tree.map(
        lambda part: jnp.where(used.reshape(-1, *[1] * (part.ndim - 1)), part, 0).astype(weights.dtype),
        (source, target, weights),
    )
    weights = _as_counts(weights / (_uncertainty(source, used) + _uncertainty(target, used)))
    found = gaussian_procrustes(source, target, weights, whitening=0.0 if flat else 0.5)
    # Covariances that agree are worth about one more pair for each dimension.
    pairs = weights.sum() + found.trust * min(found.cross.shape)
    (source_squares, target_squares), (source_sum, target_sum) = found.squares, map(jnp.zeros_like, found.centres)
    moments = Moments(
        pairs * source_squares, pairs * found.cross, pairs * target_squares, source_sum, target_sum, pairs
    )
    maps = _shared_space(moments, flat)
    sides = []
    for side, centre, frame, squares in zip(maps, found.centres, found.frames, found.squares, strict=True):
        # No normalisation follows an affine map, so partners must come out with the same length.
        energy = jnp.sum(side.matrix * matmul(squares, side.matrix))
        matrix = matmul(frame, side.matrix) / jnp.sqrt(jnp.where(energy > 0, energy, 1))
        sides.append(dataclasses.replace(side, centre=centre, matrix=matrix))
    return Mapping(*sides), found.trust


def _uncertainty(side: Embedding, used: Array) -> Array:
    """Each Gaussian's diagonal term beside the mean one. From samples, that term grows as the samples get fewer."""
    if side.variance is None:
        return jnp.ones(len(used), side.mean.dtype)
    variance = jnp.maximum(side.variance.mean(axis=1), 0)
    typical = average(variance, used)
    return variance / jnp.where(typical > 0, typical, 1) + LEAST_UNCERTAINTY


def _as_counts(weights: Array) -> Array:
    """The weights scaled to add up to the effective number of pairs, which sets the fit's ridge."""
    return weights * (weights.sum() / jnp.maximum(jnp.sum(weights**2), jnp.finfo(weights.dtype).tiny))


def _shared_space(moments: Moments, flat: bool) -> Mapping:
    """Both sides' affine maps. If `flat`, they keep distances, and the way back is their exact inverse."""
    if flat:
        maps = fit_reweighted(moments, power=0.0, dewhitening=1.0, alike=1.0)
        return Mapping(*(SpaceMap.affine(side.matrix) for side in maps))
    # Noisy pairs count as fewer, and so get a larger ridge. Only a close fit gains by equal de-whitening.
    share = jnp.clip(explained(moments), 0.01, 0.5)
    fewer = jax.tree.map(lambda part: part * share / (1 - share), moments)
    return fit_reweighted(fewer, power=0.5, alike=(2 * share) ** 2)
