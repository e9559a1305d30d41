"""Which regions of two samples a map fits, by whether the two sides spread alike within each region.

A wrong map can lay a cluster on another, but then the two clusters' covariances have nothing in common. This needs no
partners, and it measures the map as it is.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgalign.alignment.rules import MIN_AGREEMENT
from jgalign.embedding import Embedding, as_embedding
from jgalign.mapping import Mapping, check_mapping
from jgalign.ops.clustering import clusters_of, spherical_kmeans
from jgalign.ops.compiling import stage
from jgalign.ops.neighbours import top_products
from jgalign.ops.normalise import average, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.sampling import sample_rows
from jgalign.ops.spectral import matrix_powers, principal_axes

# Rows a side that are looked at, rows a side in an average region, and the most that are used of one region.
SAMPLE_ROWS, REGION_ROWS, CAPACITY = 4000, 48, 64
KMEANS_TURNS = 4
# Covariances are compared in this many leading axes, after this much whitening by the regions' average covariance.
AXES, WHITENING = 24, 0.5
# A region counts against a map only if it falls short by this many standard errors.
SIGNIFICANCE = 2.0
# A wrongly paired cluster can hide in regions that it shares with others, so the verdict tries this many clusterings.
CLUSTERINGS = 6


class Regions(NamedTuple):
    """How well a map fits, from 0 for a wrong map to 1 for two samples of one distribution.

    Attributes:
        quality: The mean over both sides' rows.
        source: For each source row, how well the two sides' covariances agree in its region. Under 0.4 is bad.
        target: The same for each target row.
    """

    quality: Float[Array, ""]
    source: Float[Array, " n"]
    target: Float[Array, " m"]


class _Measured(NamedTuple):
    """For each region: its direction, its share of the rows, its agreement, and whether that is surely bad."""

    centres: Float[Array, "k d"]
    shares: Float[Array, " k"]
    agreement: Float[Array, " k"]
    bad: Bool[Array, " k"]


@usual_promotion
def regions(
    key: PRNGKeyArray, mapping: Mapping, source: Embedding | ArrayLike, target: Embedding | ArrayLike
) -> Regions:
    """Estimate the quality of any `mapping` between two raw samples, and find the rows that it fits badly.

    It needs hundreds of rows and some clusters or curvature. A row that is zero or not finite gets 0.

    >>> x = jax.random.exponential(jax.random.key(0), (2000, 6)) ** 2
    >>> maps = Mapping.from_matrix(jnp.eye(6)), Mapping.from_matrix(jax.random.orthogonal(jax.random.key(1), 6))
    >>> [bool(regions(jax.random.key(2), each, x[::2], x[1::2]).quality > 0.6) for each in maps]
    [True, False]
    """
    check_mapping(mapping, "mapping")
    sides = as_embedding(source, "source").mean, as_embedding(target, "target").mean
    return _regions(key, *jax.lax.stop_gradient((mapping, sides)))


@stage
def _regions(key: PRNGKeyArray, mapping: Mapping, sides: tuple[Array, Array]) -> Regions:
    present = [jnp.isfinite(side).all(axis=1) & side.any(axis=1) for side in sides]
    mapped = [own.apply(side) for own, side in zip(mapping, sides, strict=True)]
    rows = [sample_rows(key, len(side), SAMPLE_ROWS) for side in sides]
    centre = average(mapped[1], present[1])
    x, y = (unit(side - centre) for side in mapped)
    found = _measure(key, x[rows[0]], y[rows[1]], present[0][rows[0]], present[1][rows[1]])
    unused = jnp.where(found.shares > 0, 0, -jnp.inf).astype(x.dtype)
    source, target = (
        jnp.where(there, found.agreement[top_products(side, found.centres, 1, bias=unused).indices[:, 0]], 0)
        for side, there in zip((x, y), present, strict=True)
    )
    return Regions(matmul(found.shares, found.agreement), source, target)


class RegionalFit(NamedTuple):
    """What the verdict takes from the regions: their quality, and the share of rows in those that surely fit badly."""

    quality: Float[Array, ""]
    misfit: Float[Array, ""]


@stage
def regional_fit(key: PRNGKeyArray, mapped: tuple[Array, ...]) -> RegionalFit:
    """The `RegionalFit` of two sides' `mapped` rows. Rows of zeros are padding."""
    x, y = mapped
    sides = unit(x), unit(y), x.any(axis=1), y.any(axis=1)
    found = jax.lax.map(lambda key: _measure(key, *sides), jax.random.split(key, CLUSTERINGS))
    quality = jnp.sum(found.shares * found.agreement) / CLUSTERINGS
    return RegionalFit(quality, jnp.sum(found.shares, axis=1, where=found.bad).max())


def _measure(key: PRNGKeyArray, x: Array, y: Array, x_present: Array, y_present: Array) -> _Measured:
    together, present = jnp.concatenate([x, y]), jnp.concatenate([x_present, y_present])
    count = max(min(len(x), len(y)) // REGION_ROWS, 1)
    live = jnp.maximum(jnp.minimum(x_present.sum(), y_present.sum()) // REGION_ROWS, 1)
    labels = spherical_kmeans(key, together, present, live, count, KMEANS_TURNS)
    reduced = matmul(together, principal_axes(together * present[:, None], AXES)[1])
    # The target's regions are numbered after the source's, so that one call gives both sides' Gaussians.
    numbered = jnp.where(present, labels + count * (jnp.arange(len(labels)) >= len(x)), 2 * count)
    sizes, _, deviations = clusters_of(reduced, numbered, 2 * count, CAPACITY)
    flat = deviations.reshape(-1, reduced.shape[1])
    flat = unit(matmul(flat, matrix_powers(matmul(flat.T, flat), (-WHITENING / 2,))[0]))
    shared = matmul(flat.T, flat) / jnp.maximum(sizes.sum(), 1)
    directions = flat.reshape(2, count, CAPACITY, -1)
    centring = jnp.sum(matmul(directions, shared) * directions, axis=-1) - jnp.sum(shared**2) / 2
    used = (jnp.arange(CAPACITY) < sizes[:, None]).reshape(2, count, CAPACITY)

    # For the source with the target, and for each side with itself: an unbiased estimate of the inner product of two
    # covariances, each less the shared one. It is a mean over pairs of different rows.
    left, right = jnp.array([0, 0, 1]), jnp.array([1, 0, 1])
    terms = (
        matmul(directions[left], directions[right].mT) ** 2 - centring[left][..., None] - centring[right][..., None, :]
    )
    itself = (left == right)[:, None, None, None] & jnp.eye(CAPACITY, dtype=bool)
    pairs = used[left][..., None] & used[right][..., None, :] & ~itself
    number = jnp.maximum(pairs.sum(axis=(2, 3), dtype=x.dtype), 1)
    cross, *own = jnp.sum(terms, axis=(2, 3), where=pairs) / number
    # By the Cauchy-Schwarz inequality, the sides cannot agree by more than this.
    bound = jnp.sqrt(jnp.maximum(own[0], 0) * jnp.maximum(own[1], 0))
    error = jnp.sqrt(jnp.sum(terms[0] ** 2, axis=(1, 2), where=pairs[0])) / number[0] + jnp.finfo(x.dtype).eps
    rows = jnp.bincount(labels, length=count).astype(x.dtype)
    return _Measured(
        unit(jax.ops.segment_sum(together, labels, count)),
        rows / jnp.maximum(rows.sum(), 1),
        jnp.clip(cross / (bound + error), 0, 1),
        cross + SIGNIFICANCE * error < MIN_AGREEMENT * bound,
    )
