"""Independent components of two spaces, matched by how they relate to each other.

The skewed axes of an embedding stand for things such as sport, names or the past tense, and many of them recur
in other spaces (Yamagiwa, Oyama and Shimodaira 2023). Unlike principal axes, they have a sign.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgalign.alignment.points import Points
from jgalign.alignment.starts.graph_matching import graduated_assignment
from jgalign.ops.control import both_ways, fori_loop
from jgalign.ops.normalise import lengths, standardised, unit
from jgalign.ops.orthogonal import nearest_orthogonal
from jgalign.ops.products import matmul
from jgalign.ops.spectral import principal_axes, whitened

ANALYSES, ANALYSIS_STEPS = 10, 25
TRAIT_WEIGHT = 0.04


class Graph(NamedTuple):
    """Components, described in ways that no rotation of the space changes.

    Attributes:
        relations: Several measures of how each two go together, standardised.
        traits: Several measures of each one, standardised.
    """

    relations: Float[Array, "measures k k"]
    traits: Float[Array, "k traits"]


def matched_components(key: PRNGKeyArray, source: Points, target: Points, count: int) -> Float[Array, "d d"]:
    """Roughly the mean of xᵀy over translations, from many analyses into `count` components.

    Their wrong matches differ, and average out.
    """

    def analyses(keyed: tuple[PRNGKeyArray, Points], _: object) -> tuple[Array, Graph]:
        (words_key, first_key), side = jax.random.split(keyed[0]), keyed[1]
        # Each side is cut short at random, by up to a half, so that starts do not repeat each other's mistakes.
        points, words = side.vectors, side.present.sum() * jax.random.uniform(words_key, minval=0.5)
        weights = (jnp.arange(len(points)) < words).astype(points.dtype)
        weights /= weights.sum()
        points = points - matmul(weights, points)
        white = matmul(points, whitened(*principal_axes(points * jnp.sqrt(weights)[:, None], count), 1.0))
        white *= count**0.5 / lengths((white * jnp.sqrt(weights)[:, None]).ravel())

        def analyse(key: PRNGKeyArray) -> tuple[Array, Graph]:
            scores = skewed_components(key, white, weights)
            directions = matmul(scores.T * weights, points)
            return directions, describe(scores, directions, weights)

        return jax.lax.map(analyse, jax.random.split(first_key, ANALYSES))

    (x, first), (y, second) = both_ways(analyses, *zip(jax.random.split(key), (source, target), strict=True))
    unlike = TRAIT_WEIGHT * jnp.mean((first.traits[:, :, None] - second.traits[:, None]) ** 2, axis=-1)
    plans = jax.vmap(graduated_assignment)(first.relations, second.relations, unlike)
    return matmul(x.mT, matmul(plans, y)).mean(0)


def skewed_components(
    key: PRNGKeyArray, white: Float[Array, "n k"], weights: Float[Array, " n"]
) -> Float[Array, "n k"]:
    """Whitened points, turned so that their coordinates have the largest third moments, by FastICA."""
    weighted = white.T * weights

    def step(_: Array, turn: Array) -> Array:
        return nearest_orthogonal(matmul(weighted, matmul(white, turn) ** 2), slack=0.01)

    first = jax.random.normal(key, (white.shape[1],) * 2, white.dtype)
    return matmul(white, fori_loop(0, ANALYSIS_STEPS, step, first))


def describe(scores: Float[Array, "n k"], directions: Float[Array, "k d"], weights: Float[Array, " n"]) -> Graph:
    """From each word's `scores` of unit variance, the components' `directions` and the words' `weights` of sum 1."""
    count = len(directions)
    apart = 1 - jnp.eye(count, dtype=scores.dtype)

    def correlations(values: Array) -> Array:
        rows = unit((values - matmul(weights, values)).T * jnp.sqrt(weights))
        return matmul(rows, rows.T)

    def relation(matrix: Array) -> Array:
        matrix = (matrix - jnp.sum(matrix * apart) / apart.sum()) * apart
        # Some components go with all others. Half of that is taken out of their relations.
        matrix = (matrix - (matrix.mean(0) + matrix.mean(1)[:, None]) / 2) * apart
        return matrix * count / lengths(matrix.ravel())

    high, skews = jax.nn.relu(scores - 1), matmul((scores**2).T * weights, scores)
    together = jax.vmap(correlations)(jnp.stack([high, jnp.minimum(jnp.abs(scores), 3)]))
    relations = [matmul(unit(directions), unit(directions).T), skews + skews.T, *together]
    ranks = jnp.log(jnp.arange(len(scores), dtype=scores.dtype) + 50)
    # Skewness, kurtosis, share of the variance, and how rare the words are that score high.
    traits = [
        jnp.log(jnp.abs(matmul(weights, scores**3)) + 0.05),
        jnp.log(matmul(weights, scores**4) + 0.05),
        jnp.log(lengths(directions)[:, 0]),
        matmul(ranks * weights, high) / (matmul(weights, high) + 1e-9),
    ]
    return Graph(jax.vmap(relation)(jnp.stack(relations)), standardised(jnp.column_stack(traits)))
