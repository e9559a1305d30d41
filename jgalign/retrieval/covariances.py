"""Gaussians as vectors, so that the search for points can compare their covariances too.

A covariance Σ is described by ΣV / √tr Σ, for fixed orthonormal probes V. The squared distance between two such
descriptions is a Frobenius distance between the covariances. It is exact in up to 22 dimensions, where V is square, and
a random sketch in more. The description is appended to the mean, with a weight that the data choose.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jgalign.embedding import Embedding, usable
from jgalign.ops.normalise import average
from jgalign.ops.products import matmul
from jgalign.retrieval.confidence import NEAREST
from jgalign.retrieval.sides import MatchCriterion, Side, comparable

# A covariance's description has about this many numbers, and at least this many probes.
DESCRIPTION_SIZE, MIN_PROBES = 512, 2
# A diagonal term takes d more columns in the factor. It is left out if a side would then have more numbers than this.
MAX_ROOT_NUMBERS = 2**24
# The shares of the squared distance that the covariances can have. Even at the last one, the means break ties.
SHARES = (0.0, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.999)
# The share is chosen on this many source rows. The covariances must gain this many standard errors to get any.
SAMPLE, MIN_GAIN = 256, 5.0
# Squared distances and spreads under this share of their typical size are taken for rounding errors.
ROUNDING = 1e-5

Factors = tuple[Float[Array, "n d r"], Float[Array, "m d s"]]


def have_factors(source: Embedding, target: Embedding) -> bool:
    """Whether both sides have covariances that turn with their space, which a diagonal one does not."""
    return source.factor is not None and target.factor is not None


def has_gaussian(side: Embedding) -> Bool[Array, " n"]:
    """Which rows are finite, have positive variances, and are not all zeros as an empty class is."""
    # `usable` sets the mean of an unsound row to zero.
    sound = usable(side._replace(mean=jnp.where(jnp.isfinite(side.mean), 1, side.mean))).mean[:, 0] > 0
    return sound & ~is_empty(side)


def is_empty(side: Embedding) -> Bool[Array, " n"]:
    """Which rows hold only zeros, as `Embedding.from_samples` gives for a class with no sample."""
    return jnp.stack([jnp.all(part.reshape(len(part), -1) == 0, axis=1) for part in side if part is not None]).all(0)


def as_factor(gaussians: Embedding) -> Embedding:
    """The Gaussians with only a `factor`, which includes their `variance` unless that would take too much memory."""
    assert gaussians.factor is not None
    rows, dimension, rank = gaussians.factor.shape
    affordable = rows * dimension * (dimension + rank) <= MAX_ROOT_NUMBERS or rank >= dimension
    return Embedding(gaussians.mean, None, gaussians.root() if affordable else gaussians.factor)


def traces(factors: Float[Array, "n d r"]) -> Float[Array, " n"]:
    """Each covariance's trace, raised to a tiny positive number if it is 0."""
    return jnp.maximum(jnp.sum(factors**2, axis=(1, 2)), jnp.finfo(factors.dtype).tiny ** 0.5)


def effective_rank(factors: Float[Array, "n d r"], present: Bool[Array, " n"]) -> Float[Array, ""]:
    """The mean of (tr Σ)² / tr Σ² over the first rows, which is r for r equal eigenvalues."""
    shapes = factors[:SAMPLE] / jnp.sqrt(traces(factors[:SAMPLE]))[:, None, None]
    squares = jnp.sum(matmul(shapes.mT, shapes) ** 2, axis=(1, 2))
    return jnp.maximum(average(1 / jnp.where(squares > 0, squares, 1), present[:SAMPLE]), 1)


def described(
    factors: Float[Array, "n d r"], present: Bool[Array, " n"], *, exact: bool = False
) -> Float[Array, "n f"]:
    """The covariances' descriptions, centred and with a mean squared length of 1. Equal covariances give zeros.

    `exact` ones have as many probes as dimensions, so that no rotation changes their inner products.
    """
    rows, dimension, _ = factors.shape
    count = dimension if exact else min(dimension, max(DESCRIPTION_SIZE // dimension, MIN_PROBES))
    probes = jnp.asarray(np.linalg.qr(np.random.default_rng(0).normal(size=(dimension, count)))[0], factors.dtype)
    vectors = matmul(factors, matmul(factors.mT, probes)).reshape(rows, -1) / jnp.sqrt(traces(factors))[:, None]
    centre = average(vectors, present)
    centred = jnp.where(present[:, None], vectors - centre, 0)
    spread = average(jnp.sum(centred**2, axis=1), present)
    varied = spread > ROUNDING**2 * jnp.sum(centre**2)
    return jnp.where(varied, centred / jnp.sqrt(jnp.where(varied, spread, 1)), 0)


class GaussianSides(NamedTuple):
    """Two mapped sides of Gaussians, prepared for a search and for ranking its candidates.

    Attributes:
        source: The source, with its covariances appended.
        target: The same for the target.
        spherical: Both sides' means, with the traces of their covariances as variances.
        rank: The covariances' `effective_rank`, or 0 if they have no share in the distance.
    """

    source: Side
    target: Side
    spherical: tuple[Embedding, Embedding]
    rank: Float[Array, ""]


def gaussian_sides(
    source: Embedding, target: Embedding, present: tuple[Array, Array], criterion: MatchCriterion
) -> GaussianSides:
    """Prepare two mapped sides that `have_factors`. Their rows that are not `present` may hold anything."""
    left, right = (as_factor(usable(side, mask)).factor for side, mask in zip((source, target), present, strict=True))
    assert left is not None
    assert right is not None
    means = comparable(Side(source.mean, present[0]), Side(target.mean, present[1]), criterion)
    x, y, share = with_covariances(*means, (left, right))
    if criterion == "csls":
        x, y = comparable(x, y, criterion)
    spherical = Embedding(source.mean, traces(left)[:, None]), Embedding(target.mean, traces(right)[:, None])
    return GaussianSides(x, y, spherical, jnp.where(share > 0, effective_rank(right, present[1]), 0))


def with_covariances(source: Side, target: Side, factors: Factors) -> tuple[Side, Side, Float[Array, ""]]:
    """Two `comparable` sides with their covariances appended, and the share of the distance that those have."""
    descriptions = described(factors[0], source.present), described(factors[1], target.present)
    spread = average(jnp.sum(target.vectors**2, axis=1), target.present)
    scale = jnp.sqrt(jnp.where(spread > 0, spread, 1))
    rows = jax.lax.top_k(source.present.astype(jnp.float32), min(SAMPLE, len(source.present)))[1]
    share = _best_share(
        squared_gaps(source.vectors[rows] / scale, target.vectors / scale),
        squared_gaps(descriptions[0][rows], descriptions[1]),
        source.present[rows],
        target.present,
    )

    def joined(side: Side, description: Array) -> Side:
        parts = jnp.sqrt(1 - share) * side.vectors, jnp.sqrt(share) * scale * description
        return side._replace(vectors=jnp.hstack(parts))

    return joined(source, descriptions[0]), joined(target, descriptions[1]), share


def squared_gaps(source: Float[Array, "n f"], target: Float[Array, "m f"]) -> Float[Array, "n m"]:
    """The squared distance of every pair of rows whose lengths are about 1, with `ROUNDING` added."""
    gaps = jnp.sum(source**2, axis=1)[:, None] + jnp.sum(target**2, axis=1) - 2 * matmul(source, target.T)
    return jnp.maximum(gaps, 0) + ROUNDING


def _best_share(
    mean_gaps: Float[Array, "q m"],
    covariance_gaps: Float[Array, "q m"],
    queries: Bool[Array, " q"],
    candidates: Bool[Array, " m"],
) -> Float[Array, ""]:
    """The one of `SHARES` under which the nearest candidates stand out most from their runners-up.

    As in `confidence`, the step in log distance from the kth stranger to the next has a mean proportional to 1 / k.
    So the first step over the mean of k times the kth is about 1 by chance, whatever the dimension.
    """
    dtype, count = mean_gaps.dtype, min(NEAREST, len(candidates))
    if count < 3:
        return jnp.asarray(0.5, dtype)

    def measure(share: Array) -> tuple[Array, Array]:
        gaps = jnp.where(candidates, (1 - share) * mean_gaps + share * covariance_gaps, jnp.inf)
        scores, nearest = jax.lax.top_k(-gaps, count)
        steps = jnp.diff(jnp.log(-scores)) * jnp.arange(1, count, dtype=dtype)
        used = queries[:, None] & jnp.isfinite(steps)
        later = average(steps[:, 1:].ravel(), used[:, 1:].ravel())
        partners_mean_gaps = jnp.take_along_axis(mean_gaps, nearest[:, :1], axis=1)[:, 0]
        return average(steps[:, 0], used[:, 0]) / (later + ROUNDING), average(partners_mean_gaps, queries)

    shares = jnp.asarray(SHARES, dtype)
    prominence, partners_gap = jax.lax.map(measure, shares)
    gain = 1 + MIN_GAIN / jnp.sqrt(jnp.maximum(queries.sum(dtype=dtype), 1))
    better = prominence > gain * jnp.maximum(prominence[0], 1)
    # Where the means find partners by themselves, the covariances may sharpen those matches but not overrule them.
    strangers_gap = average(average(mean_gaps.T, candidates), queries)
    consistent = (prominence[0] < gain) | (partners_gap < (partners_gap[0] + strangers_gap) / 2)
    return shares[jnp.argmax(jnp.where(better & consistent, prominence, 0))]
