"""Pairs of words that are each other's neighbours: the dictionary that self-learning writes for itself."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.ops.neighbours import CSLS_NEIGHBOURS, Neighbours, is_flat, top_products

# Pairs weigh by how far their score is above this quantile, under which most are wrong.
IGNORED_SHARE = 0.3


class Matching(NamedTuple):
    """Each word's partner on the other side.

    Attributes:
        forward: For each source row, a target row.
        backward: For each target row, a source row.
        scores: The CSLS of the forward pairs, then of the backward pairs.
        distance: The mean squared distance from a word to its nearest neighbour on the other side.
    """

    forward: Int[Array, " n"]
    backward: Int[Array, " m"]
    scores: Float[Array, " n+m"]
    distance: Float[Array, ""]


def closest(queries: Float[Array, "n d"], candidates: Float[Array, "m d"], k: int = 1) -> Neighbours:
    """Nearest neighbours among `comparable` points, scored by minus half the squared distance."""
    if not is_flat(queries.shape[1]):
        # By product and not by distance, so that a zero vector is nobody's neighbour.
        indices, scores = top_products(queries, candidates, k)
        return Neighbours(indices, scores - 1)
    indices, scores = top_products(queries, candidates, k, bias=-jnp.sum(candidates**2, axis=1) / 2)
    return Neighbours(indices, scores - jnp.sum(queries**2, axis=1, keepdims=True) / 2)


def match(source: Float[Array, "n d"], target: Float[Array, "m d"]) -> Matching:
    """Give every word its best partner by CSLS, out of its ten nearest. Flat spaces have no hubs to discount."""
    forward, backward = closest(source, target, CSLS_NEIGHBOURS), closest(target, source, CSLS_NEIGHBOURS)

    def choose(found: Neighbours, opposite: Neighbours) -> tuple[Array, Array]:
        scores = found.scores
        if not is_flat(source.shape[1]):
            scores = 2 * scores - scores.mean(axis=1, keepdims=True) - opposite.scores.mean(axis=1)[found.indices]
        return jnp.take_along_axis(found.indices, scores.argmax(axis=1, keepdims=True), axis=1)[:, 0], scores.max(
            axis=1
        )

    (targets, forward_scores), (sources, backward_scores) = choose(forward, backward), choose(backward, forward)
    distance = -(forward.scores[:, 0].mean() + backward.scores[:, 0].mean())
    return Matching(targets, sources, jnp.concatenate([forward_scores, backward_scores]), distance)


def weighted_pairs(matching: Matching) -> tuple[Int[Array, " p"], Int[Array, " p"], Float[Array, " p"]]:
    """The source rows, target rows and weights of both directions' pairs. The weights have a mean of a half."""
    rows = jnp.concatenate([jnp.arange(len(matching.forward)), matching.backward])
    columns = jnp.concatenate([matching.forward, jnp.arange(len(matching.backward))])
    weights = jnp.maximum(matching.scores - jnp.quantile(matching.scores, IGNORED_SHARE), 0) + 1e-6
    return rows, columns, weights / (2 * weights.mean())
