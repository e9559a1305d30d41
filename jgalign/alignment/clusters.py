"""A first guess for clouds without an order: k-means centres, matched by their products with each other."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jgalign.alignment.wasserstein import sample_rows
from jgalign.ops.normalise import lengths, unit
from jgalign.ops.products import matmul

CLUSTERS, CLUSTERINGS, LLOYD_STEPS = 48, 50, 15
RESTARTS, SCALINGS = 100, 4
TEMPERATURES = np.geomspace(0.07, 0.02, 30)


def cluster_start(key: PRNGKeyArray, source: Float[Array, "n d"], target: Float[Array, "m d"]) -> Float[Array, "d d"]:
    """The mean of xᵀy over the matched centres of many clusterings. Wrong matches differ, and average out."""
    count = min(CLUSTERS, len(source), len(target))

    def one(key: PRNGKeyArray) -> Array:
        keys = jax.random.split(key, 3)
        x, y = unit(centres(keys[0], source, count)), unit(centres(keys[1], target, count))
        return matmul(x.T, matmul(graduated_assignment(keys[2], matmul(x, x.T), matmul(y, y.T)), y)) / count

    return jax.lax.map(one, jax.random.split(key, CLUSTERINGS)).mean(0)


def centres(key: PRNGKeyArray, points: Float[Array, "n d"], count: int) -> Float[Array, "count d"]:
    """Lloyd's k-means, from random points."""

    def step(_: Array, means: Array) -> Array:
        scores = matmul(means, points.T) - jnp.sum(means**2, axis=1, keepdims=True) / 2
        members = (scores == scores.max(axis=0)).astype(points.dtype)
        return matmul(members, points) / jnp.maximum(members.sum(axis=1, keepdims=True), 1)

    return jax.lax.fori_loop(0, LLOYD_STEPS, step, points[sample_rows(key, len(points), count)])


def graduated_assignment(
    key: PRNGKeyArray, first: Float[Array, "k k"], second: Float[Array, "k k"]
) -> Float[Array, "k k"]:
    """A plan P that makes P second Pᵀ most like `first`: the best of many coolings (Gold and Rangarajan 1996)."""
    apart = 1 - jnp.eye(len(first), dtype=first.dtype)
    first, second = first * apart, second * apart
    scale = len(first) / lengths(first.ravel()) / lengths(second.ravel())

    def cool(plan: Array, temperature: Array) -> tuple[Array, None]:
        plan = jax.nn.softmax(matmul(matmul(first, plan), second) * (scale / temperature)) + 1e-12
        for _ in range(SCALINGS):
            plan /= plan.sum(axis=0)
            plan /= plan.sum(axis=1, keepdims=True)
        return plan, None

    def descend(key: PRNGKeyArray) -> tuple[Array, Array]:
        plan = jax.nn.softmax(2 * jax.random.normal(key, first.shape, first.dtype))
        plan = jax.lax.scan(cool, plan, jnp.asarray(TEMPERATURES, first.dtype))[0]
        return plan, jnp.sum(plan * matmul(matmul(first, plan), second))

    plans, fits = jax.vmap(descend)(jax.random.split(key, RESTARTS))
    return plans[jnp.argmax(fits)]
