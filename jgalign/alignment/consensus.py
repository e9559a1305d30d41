"""A costly start for hard pairs: short runs that each fail are averaged, and what they share is grown.

The runs carry the mean of xᵀy over matched pairs and not a rotation, so the axes on which they
disagree fade, and count for less in the next matching.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgalign.alignment.cloud import FILE, Cloud, whitened_axes
from jgalign.alignment.clusters import cluster_start
from jgalign.alignment.config import Config
from jgalign.alignment.dispersion import rank_dispersion
from jgalign.alignment.wasserstein import sample_batches
from jgalign.ops.control import when
from jgalign.ops.neighbours import CSLS_NEIGHBOURS, Neighbours, top_products
from jgalign.ops.normalise import lengths, unit
from jgalign.ops.orthogonal import nearest_orthogonal
from jgalign.ops.products import matmul

COMPONENTS, WHITENING = 100, 0.3
GENERATIONS, RUNS, STEPS, BATCH_SIZE = 16, 3, 20, 1000
# Plans are only roughly balanced.
SCALINGS = 3
# Each run leaves the consensus by this share of its size.
MUTATION = 0.15
# Self-learning follows, in which a word sees each of its nearest neighbours with this chance.
ROUNDS, KEEP = 50, 0.15
# The weight of known pairs, beside that of a cheap start.
PULL = 0.5
SLACK = 0.01


def consensus_start(
    key: PRNGKeyArray,
    source: Cloud,
    target: Cloud,
    parent: Float[Array, "k k"],
    clustered: Bool[Array, ""],
    anchors: Float[Array, "k k"],
    config: Config,
) -> Float[Array, "k k"]:
    """A matrix M such that `source.points @ M @ target.points.T` roughly scores translations; see `coarse_start`.

    It is bred from the rotation `parent`, on the first words and with their ranks. If `clustered`, it is
    bred from matched clusters, on all the words and without an order.
    """
    x, y = (cloud.points(cloud.head(jnp.array(FILE), config.refine_words)) for cloud in (source, target))
    source_axes, target_axes = (whitened_axes(points, COMPONENTS, WHITENING) for points in (x, y))
    x, y = unit(matmul(x, source_axes)), unit(matmul(y, target_axes))
    pull, first = (matmul(matmul(source_axes.T, matrix), target_axes) for matrix in (PULL * anchors, parent))
    cluster_key, breed_key, learn_key = jax.random.split(key, 3)
    first = when(clustered, lambda key: cluster_start(key, x, y), cluster_key, first)
    words = min(config.start_words, len(x)), min(config.start_words, len(y))
    ranks = rank_dispersion(max(words)).astype(x.dtype) * ~clustered

    def step(cross: Array, key: PRNGKeyArray) -> tuple[Array, None]:
        batch_key, offset_key = jax.random.split(key)
        rows, columns = sample_batches(batch_key, *words, BATCH_SIZE)
        apart = config.dispersion_weight * (ranks[rows][:, None] - ranks[columns]) ** 2

        def spread(points: Array, places: Array, count: int) -> Array:
            stride = jnp.where(clustered, len(points) // count, 1)
            return points[places * stride + jax.random.randint(offset_key, places.shape, 0, stride)]

        return _transport_step(cross, spread(x, rows, words[0]), spread(y, columns, words[1]), apart, config), None

    def generation(cross: Array, keys: Array) -> tuple[Array, None]:
        def run(key: Array) -> Array:
            first_key, step_key = jax.random.split(key)
            first = unit(cross.ravel()) + MUTATION * unit(jax.random.normal(first_key, (cross.size,), cross.dtype))
            return jax.lax.scan(step, first.reshape(cross.shape), jax.random.split(step_key, STEPS))[0]

        return jax.lax.map(run, keys).mean(0) + pull, None

    def learn(index: Array, cross: Array) -> Array:
        # One word may have many forms in the other language, so the target is given more words.
        sides = x[: config.start_words], y[: config.search_words]
        return _neighbour_step(jax.random.fold_in(learn_key, index), cross, *sides) + pull

    cross = jax.lax.scan(generation, first, jax.random.split(breed_key, (GENERATIONS, RUNS)))[0]
    cross = jax.lax.fori_loop(0, jnp.where(clustered, 0, ROUNDS), learn, cross)
    return matmul(matmul(source_axes, nearest_orthogonal(cross)), target_axes.T)


def _weighted(cross: Array, source: Array, target: Array) -> tuple[Array, Array]:
    """Both sides in one space, with each axis of `cross` scaled by about its singular value to the power 0.15."""
    rotation, identity = nearest_orthogonal(cross, slack=SLACK), jnp.eye(len(cross), dtype=cross.dtype)
    strength = matmul(rotation.T, cross)
    strength = strength + strength.T
    strength /= lengths(strength.ravel())
    # The norm of a power bounds the largest singular value closely, and a polynomial stands in for the power.
    strength /= lengths(_squared(strength, 2).ravel()) ** 0.25
    weak = _squared(identity - strength, 1)
    scales = identity - 0.28 * weak - 0.25 * _squared(weak, 3)
    return unit(matmul(source, matmul(rotation, scales))), unit(matmul(target, scales))


def _squared(matrix: Array, times: int) -> Array:
    for _ in range(times):
        matrix = matmul(matrix, matrix)
    return matrix


def _transport_step(cross: Array, x: Array, y: Array, apart: Array, config: Config) -> Array:
    left, right = _weighted(cross, x, y)
    kernel = jnp.exp((matmul(left, right.T) - 1) / config.epsilon - apart)
    scaling, tiny = jnp.ones(len(y), x.dtype), jnp.finfo(x.dtype).tiny ** 0.5
    for _ in range(SCALINGS):
        row_scaling = 1 / (matmul(kernel, scaling) + tiny)
        scaling = 1 / (matmul(row_scaling, kernel) + tiny)
    return matmul(x.T * row_scaling, matmul(kernel, scaling[:, None] * y)) / len(y)


def _neighbour_step(key: PRNGKeyArray, cross: Array, source: Array, target: Array) -> Array:
    """Every word takes the best by CSLS of the neighbours that it happens to see (Artetxe et al. 2018)."""
    left, right = _weighted(cross, source, target)
    forward, backward = top_products(left, right, CSLS_NEIGHBOURS), top_products(right, left, CSLS_NEIGHBOURS)

    def partners(key: Array, found: Neighbours, opposite: Neighbours) -> Array:
        scores = 2 * found.scores - opposite.scores.mean(axis=1)[found.indices]
        best = jnp.argmax(jnp.where(jax.random.bernoulli(key, KEEP, scores.shape), scores, scores - 10), axis=1)
        return jnp.take_along_axis(found.indices, best[:, None], axis=1)[:, 0]

    forward_key, backward_key = jax.random.split(key)
    there = matmul(source.T, target[partners(forward_key, forward, backward)]) / len(source)
    back = matmul(source[partners(backward_key, backward, forward)].T, target) / len(target)
    return (there + back) / 2
