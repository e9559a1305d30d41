"""Self-learning for samples in which no row has a partner: both sides as one mixture of Gaussians.

Each round clusters a batch of both sides together, and fits the rotation to every cluster's two means and two
covariances. The covariances turn with their space, so they fix the map within a cluster, which the means cannot.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgalign.alignment.problem import Cloud, Problem
from jgalign.alignment.refinement import loop
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.clustering import Clusters, clusters_of, spherical_kmeans
from jgalign.ops.compiling import stage
from jgalign.ops.control import both_ways, fori_loop, refuse_gradients
from jgalign.ops.gaussian_procrustes import covariance_cross
from jgalign.ops.normalise import lengths, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.sampling import sample_rows
from jgalign.ops.spectral import matrix_powers

# Rows a side in a round, rows a side in an average cluster, and the most that a cluster's Gaussian is estimated from.
BATCH_ROWS, CLUSTER_ROWS, CAPACITY = 6400, 32, 48
# A side of up to this many rows is mapped once. A larger one is mapped batch by batch, which bounds the memory.
MAPPED_ROWS = 50_000
KMEANS_TURNS = 2
WHITENING = 0.4
# What a cluster's covariances weigh beside its means, at a Frobenius norm of 1.
COVARIANCE_WEIGHT = 6.0
# Each axis is weighted by its singular value to this power: during the rounds, and on each side of the result.
ROUND_POWER, FINAL_POWER = 0.1, 0.15
# In the averaged rounds, this share of the earlier cross-product is kept.
MEMORY = 0.9


def mixture_frames(problem: Problem) -> Mapping:
    """The frames in which samples are clustered: all principal axes of the problem, partly whitened."""
    return Mapping(*(cloud.whitened_frame(len(cloud.squares), WHITENING) for cloud in problem.clouds))


def mapping_of(cross: Float[Array, "k k"], frames: Mapping, power: float = FINAL_POWER) -> Mapping:
    """The rotation nearest to a cross-product under `frames`. Each axis weighs this `power` of its singular value."""
    left, right = weighted_axes(cross, power)
    return Mapping(frames.source.then(left), frames.target.then(right))


def weighted_axes(cross: Array, power: float) -> tuple[Array, Array]:
    """U Sᵖ Vᵀ and V Sᵖ Vᵀ for the SVD of `cross`, with singular values S of at most about 1."""
    cross /= jnp.sqrt(lengths(matmul(cross.T, cross).ravel()))
    left, right = matrix_powers(matmul(cross.T, cross), ((power - 1) / 2, power / 2))
    return matmul(cross, left), right


@usual_promotion
@functools.partial(stage, effort="reduced")
def refine_mixture(
    key: PRNGKeyArray,
    mapping: Mapping,
    problem: Problem,
    rounds: Int[Array, ""] | int = 45,
    averaged: Int[Array, ""] | int = 15,
) -> Mapping:
    """The mapping that a Gaussian mixture reaches from any `mapping`, in the problem's leading principal axes.

    Each of the first `rounds` starts afresh from its own batch, which moves the map quickly. The `averaged` rounds that
    follow add up their batches, which removes the noise. The batches are drawn from all rows.

    >>> from jgalign import prepare
    >>> x = jax.random.exponential(jax.random.key(0), (2000, 12))
    >>> rough = Mapping.from_matrix(jnp.eye(12) + 0.2 * jax.random.normal(jax.random.key(1), (12, 12)))
    >>> mapping = refine_mixture(jax.random.key(2), rough, prepare(x[::2], x[1::2]))
    >>> bool(jnp.sum(unit(mapping.map_source(x)) * unit(mapping.map_target(x)), axis=1).mean() > 0.98)
    True
    """
    if problem.by_distance:
        raise ValueError("refine_mixture needs the geometry SPHERE")
    mapping, problem = refuse_gradients((mapping, problem), "refine_mixture")
    frames = mixture_frames(problem)
    known = loop.known_moments(problem, frames)
    rows = min(BATCH_ROWS, *(len(cloud.present) for cloud in problem.clouds))
    source_batch, target_batch = (_batches(*side, rows) for side in zip(problem.clouds, frames, strict=True))
    count = max(rows // CLUSTER_ROWS, 1)
    live = jnp.maximum(jnp.minimum(problem.source.present.sum(), problem.target.present.sum()) // CLUSTER_ROWS, 1)

    def turn(index: Array, cross: Array) -> Array:
        keys = jax.random.split(jax.random.fold_in(key, index), 3)
        (x, x_present), (y, y_present) = source_batch(keys[0]), target_batch(keys[1])
        rotation = weighted_axes(cross, ROUND_POWER)[0]
        together, present = jnp.concatenate([unit(matmul(x, rotation)), y]), jnp.concatenate([x_present, y_present])
        labels = spherical_kmeans(keys[2], together, present, live, count, KMEANS_TURNS)
        source, target = both_ways(lambda side, _: _gaussians(*side, count), (x, labels[:rows]), (y, labels[rows:]))
        found = _cross(source, target, rotation) + (0 if known is None else known.cross)
        return found + jnp.where(index > rounds, MEMORY, 0) * cross

    return mapping_of(fori_loop(0, rounds + averaged, turn, first_cross(mapping, problem, frames)), frames)


def _batches(cloud: Cloud, frame: SpaceMap, rows: int) -> Callable[[PRNGKeyArray], tuple[Array, Array]]:
    """A function from a key to so many random rows under `frame`, and which of them are present."""
    # Present rows come first, so that batches can be drawn from them.
    order = jnp.argsort(~cloud.present)
    whole = cloud.points(order, frame) if len(order) <= MAPPED_ROWS else None

    def batch(key: PRNGKeyArray) -> tuple[Array, Array]:
        drawn = sample_rows(key, len(order), rows, cloud.present.sum())
        if whole is not None:
            return whole.vectors[drawn], whole.present[drawn]
        points = cloud.points(order[drawn], frame)
        return points.vectors, points.present

    return batch


def _gaussians(vectors: Array, labels: Array, count: int) -> Clusters:
    """The clusters, with deviations scaled so that each covariance has a Frobenius norm of 1."""
    clusters = clusters_of(vectors, labels, count, CAPACITY)
    norms = lengths(matmul(clusters.deviations, clusters.deviations.mT).reshape(count, -1))
    return clusters._replace(deviations=clusters.deviations / jnp.sqrt(norms)[..., None])


def _cross(source: Clusters, target: Clusters, rotation: Array) -> Array:
    """The cross-product of the clusters' means, plus that of their covariances less the average covariance."""
    weights = jnp.sqrt(source.sizes * target.sizes)
    own = covariance_cross(source.deviations.mT, target.deviations.mT, rotation, weights)
    # The part that all clusters share agrees with any rotation, and would only hold the present one in place.
    left, right = (
        (side.deviations * jnp.sqrt(weights)[:, None, None]).reshape(-1, len(rotation)) for side in (source, target)
    )
    shared = matmul(matmul(matmul(left.T, left), rotation), matmul(right.T, right)) / jnp.maximum(weights.sum(), 1)
    return matmul(source.means.T * weights, target.means) + COVARIANCE_WEIGHT * (own - shared)


def first_cross(mapping: Mapping, problem: Problem, frames: Mapping) -> Float[Array, "k k"]:
    """A matrix between the frames that gives about the same inner products as a `mapping` of any form."""

    def regression(side: tuple[SpaceMap, SpaceMap, Array, Array], _: object) -> Array:
        own, frame, raw, present = side
        x, mapped = (jnp.where(present[:, None], each.apply(raw), 0) for each in (frame, own))
        # The frame's axes are uncorrelated, so each is regressed on by itself.
        return (matmul(x.T, mapped) / lengths(x.T) ** 2).astype(x.dtype)

    heads = [cloud.head(BATCH_ROWS) for cloud in problem.clouds]
    raw = [cloud.embedding.mean[head] for cloud, head in zip(problem.clouds, heads, strict=True)]
    present = [cloud.present[head] for cloud, head in zip(problem.clouds, heads, strict=True)]
    left, right = both_ways(regression, *zip(mapping, frames, raw, present, strict=True))
    return matmul(left, right.T)
