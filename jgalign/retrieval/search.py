"""The candidate search: each query's best target rows by cosine, CSLS or distance."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.ops.control import both_ways
from jgalign.ops.neighbours import (
    CSLS_NEIGHBOURS,
    Neighbours,
    best_first,
    csls,
    in_blocks,
    mean_score,
)
from jgalign.ops.normalise import average
from jgalign.retrieval.bounds import bounded_search, bounds_pay
from jgalign.retrieval.sides import MatchCriterion, SearchCriterion, Side, exact_hubness, similarities


class Candidates(NamedTuple):
    """Each query's best target rows, the best first. Scores are -inf where the query or the candidate is absent.

    Attributes:
        indices: The target rows.
        scores: The cosine, the CSLS, or minus the squared distance.
        similarity: The same without the correction for hubs: for CSLS, the cosine.
    """

    indices: Int[Array, "q k"]
    scores: Float[Array, "q k"]
    similarity: Float[Array, "q k"]


def squared_distances(queries: Float[Array, "q d"], target: Side, indices: Int[Array, "q k"]) -> Float[Array, "q k"]:
    """From each query to some target rows, computed from differences and so with full precision. Absent rows: inf."""

    def block(vectors: Array, rows: Array) -> Array:
        return jnp.sum((vectors[:, None] - target.vectors[rows]) ** 2, axis=-1)

    distances = in_blocks(block, indices.shape[1] * queries.shape[1], queries, indices)
    return jnp.where(target.present[indices], distances, jnp.inf)


def nearest_by_distance(queries: Side, target: Side, k: int) -> Neighbours:
    """Each query's `k` nearest target rows, scored by minus the squared distance.

    Products find them. In few dimensions neighbours lie too close together for products to order them, so they are
    then sorted by exact distance.
    """
    indices = similarities(queries, target, "euclidean").top(k).indices
    distances = squared_distances(queries.vectors, target, indices)
    return best_first(indices, jnp.where(queries.present[:, None], -distances, -jnp.inf))


def search(
    source: Side,
    target: Side,
    rows: Int[Array, " q"] | None,
    k: int,
    criterion: SearchCriterion,
    *,
    query_hubness: Float[Array, " q"] | None = None,
    exact: int | None = None,
) -> Candidates:
    """The `k` best target rows for some `rows` of the source, or for all.

    Args:
        source: The whole source, from `comparable`. The targets' hubness is measured against it.
        target: The target, or a part of it.
        rows: The queries' rows in the source.
        k: How many candidates each query gets, if the target has so many.
        criterion: What the candidates are ranked by.
        query_hubness: For CSLS. It changes no query's order, so it defaults to 0.
        exact: How many of each query's first places must be exactly those of CSLS. The default is all `k`. Later
            places may be ranked by a close lower bound on their hubness.
    """
    queries, k = source if rows is None else source.take(rows), min(k, len(target.vectors))
    if criterion != "csls":
        by_cosine = criterion == "nn"
        found = similarities(queries, target, "nn").top(k) if by_cosine else nearest_by_distance(queries, target, k)
        return Candidates(found.indices, found.scores, found.scores)
    exact = min(exact or k, k)
    if bounds_pay(len(queries.vectors), exact, len(source.vectors), len(target.vectors)):
        (indices, similarity), hubness = bounded_search(queries, source, target, k, exact)
    else:
        hubness = exact_hubness(target, source)
        indices, similarity = similarities(queries, target, criterion).top(k, hubness)
    own = 0 if query_hubness is None else query_hubness[:, None]
    return Candidates(indices, csls(similarity, own, hubness[indices]), similarity)


def search_both_ways(
    source: Side, target: Side, criterion: MatchCriterion
) -> tuple[Neighbours, Neighbours, Float[Array, ""]]:
    """Each side's ten nearest rows on the other, the best first, and the mean squared distance to the very nearest.

    This takes one pass each way. Those neighbours are all that hubness needs, so CSLS costs nothing more, but it only
    reorders the ten. It is computed from minus half the squared distance, which for unit vectors is the cosine less 1.
    """

    def nearest(side: Side, other: Side) -> Neighbours:
        if criterion == "euclidean":
            return nearest_by_distance(side, other, CSLS_NEIGHBOURS)
        return similarities(side, other, "euclidean").top(CSLS_NEIGHBOURS)

    forward, backward = both_ways(nearest, source, target)
    best = jnp.concatenate([forward.scores[:, 0], backward.scores[:, 0]])
    mean = average(best, jnp.isfinite(best))
    if criterion == "euclidean":
        return forward, backward, -mean
    source_hubness, target_hubness = mean_score(forward.scores), mean_score(backward.scores)
    return (
        best_first(forward.indices, csls(forward.scores, source_hubness[:, None], target_hubness[forward.indices])),
        best_first(backward.indices, csls(backward.scores, target_hubness[:, None], source_hubness[backward.indices])),
        jnp.maximum(-2 * mean, 0),
    )
