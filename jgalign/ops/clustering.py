"""Clusters of directions, in arrays of fixed shape."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgalign.ops.control import fori_loop
from jgalign.ops.normalise import unit
from jgalign.ops.products import matmul
from jgalign.ops.selection import first_largest


def spherical_kmeans(
    key: PRNGKeyArray,
    vectors: Float[Array, "n d"],
    present: Bool[Array, " n"],
    live: Int[Array, ""],
    count: int,
    turns: int,
) -> Int[Array, " n"]:
    """Each unit vector's cluster, after so many `turns` from random rows. A row that is not `present` gets `count`.

    Only the first `live` of the `count` clusters are used, so that one program serves any number of them.

    >>> corners = jnp.eye(2).repeat(3, axis=0)
    >>> labels = spherical_kmeans(jax.random.key(0), corners, jnp.arange(6) < 5, jnp.array(5), 5, 2)
    >>> len(set(labels[:3].tolist())), bool(labels[3] != labels[0]), int(labels[5])
    (1, True, 5)
    """
    seeds = jax.lax.top_k(jnp.where(present, jax.random.uniform(key, present.shape, jnp.float32), -1), count)[1]

    def turn(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        scores = jnp.where(jnp.arange(count) < live, matmul(vectors, carry[0].T), -jnp.inf)
        labels = jnp.where(present, first_largest(scores), count)
        # A product is faster than a scatter here, and deterministic on a GPU too.
        return unit(matmul(jax.nn.one_hot(labels, count, dtype=vectors.dtype, axis=0), vectors)), labels

    return fori_loop(0, turns, turn, (vectors[seeds], jnp.zeros(len(vectors), jnp.int32)))[1]


class Clusters(NamedTuple):
    """Each cluster as a Gaussian.

    Attributes:
        sizes: How many of its rows were used.
        means: Their mean.
        deviations: The rows less that mean, followed by zeros. This is a factor of the cluster's scatter matrix.
    """

    sizes: Float[Array, " k"]
    means: Float[Array, "k d"]
    deviations: Float[Array, "k rows d"]


def clusters_of(vectors: Float[Array, "n d"], labels: Int[Array, " n"], count: int, capacity: int) -> Clusters:
    """The Gaussians of the labels below `count`, each from its first `capacity` rows.

    >>> clusters_of(jnp.array([[1.0], [5.0], [3.0]]), jnp.array([0, 1, 0]), 2, 2).means.tolist()
    [[2.0], [5.0]]
    """
    sizes = jnp.bincount(labels, length=count)
    places = (jnp.cumsum(sizes) - sizes)[:, None] + jnp.arange(capacity)
    used = (jnp.arange(capacity) < sizes[:, None])[..., None]
    members = jnp.where(used, vectors[jnp.argsort(labels)[places]], 0)
    counts = jnp.minimum(sizes, capacity).astype(vectors.dtype)
    means = members.sum(axis=1) / jnp.maximum(counts, 1)[:, None]
    return Clusters(counts, means, jnp.where(used, members - means[:, None], 0))
