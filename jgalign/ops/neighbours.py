"""Nearest-neighbour and CSLS retrieval, in blocks so that no full similarity matrix is held."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.ops.control import for_device
from jgalign.ops.normalise import average, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.selection import leading

# A block holds about this many scores: few enough for a CPU's cache, or enough to fill an accelerator. It has at
# least `MIN_BLOCK_ROWS` rows, because a product of fewer rows is slow.
BLOCK_SCORES = 4_000_000, 64_000_000
MIN_BLOCK_ROWS = 256
# The neighbourhood size of Conneau et al. 2018.
CSLS_NEIGHBOURS = 10
# Up to this dimension a point's length is as informative as its direction, and hubs are rare.
MAX_DISTANCE_DIMENSION = 8

Tree = TypeVar("Tree")


class Neighbours(NamedTuple):
    """Each query's best candidates, best first. Where only masked ones are left, the score is -inf."""

    indices: Int[Array, "n k"]
    scores: Float[Array, "n k"]


def by_distance(dimension: int) -> bool:
    """The default rule: whether points of this dimension are compared by distance, and not by cosine or CSLS."""
    return dimension <= MAX_DISTANCE_DIMENSION


def csls(similarity: Array, query_hubness: Array | float, candidate_hubness: Array | float) -> Array:
    """Cross-domain similarity local scaling (Conneau et al. 2018), which discounts words that are near many others."""
    return 2 * similarity - (query_hubness + candidate_hubness)


def mean_score(scores: Float[Array, "n k"]) -> Float[Array, " n"]:
    """The mean of each row's unmasked scores. For the cosines of a word's nearest neighbours, that is its hubness."""
    return average(scores.T, ~jnp.isneginf(scores.T))


def best_first(indices: Int[Array, "n l"], scores: Float[Array, "n l"], k: int | None = None) -> Neighbours:
    """Each row's candidates sorted by falling score: the first `k`, or all."""
    scores, places = jax.lax.top_k(scores, min(k or scores.shape[1], scores.shape[1]))
    return Neighbours(_along(indices, places), scores)


def _along(table: Array, places: Array) -> Array:
    return jnp.take_along_axis(table, places, axis=1, mode="promise_in_bounds")


def in_blocks(function: Callable[..., Tree], width: int, *arrays: Array) -> Tree:
    """`function(*arrays)`, computed a block of rows at a time. `width` is how many numbers it holds for each row."""
    count = len(arrays[0])
    blocks = max(1, -(-count // max(MIN_BLOCK_ROWS, for_device(*BLOCK_SCORES) // width)))
    if blocks == 1:
        return function(*arrays)
    rows = -(-count // blocks)
    overlap = blocks * rows - count

    def block(first: Array) -> Tree:
        # A slice that would pass the end is moved back, so the last block overlaps and no input is copied.
        return function(*(jax.lax.dynamic_slice_in_dim(array, first, rows) for array in arrays))

    def joined(parts: Array) -> Array:
        whole = parts.reshape(blocks * rows, *parts.shape[2:])
        return jnp.concatenate([whole[:-rows], parts[-1, overlap:]]) if overlap else whole

    results: Tree = jax.tree.map(joined, jax.lax.map(block, jnp.arange(blocks, dtype=jnp.int32) * rows))
    return results


@jax.jit(static_argnames="k")
@usual_promotion
def top_products(
    queries: Float[Array, "n d"],
    candidates: Float[Array, "m d"],
    k: int,
    *,
    bias: Float[Array, " m"] | None = None,
) -> Neighbours:
    """The `k` largest of `queries @ candidates.T + bias` in each row; all of them if m < k.

    >>> top_products(jnp.array([[1.0, 0.0]]), jnp.array([[1.0, 0.0], [3.0, 9.0]]), 1).indices.tolist()
    [[1]]
    """
    if queries.ndim != 2 or queries.shape[1:] != candidates.shape[1:]:
        raise ValueError(f"expected rows of one dimension, but got shapes {queries.shape} and {candidates.shape}")
    size = len(candidates)
    k = min(k, size)
    # A top-k costs several times more for each score than a maximum does. The k best scores lie in the k groups with
    # the highest maxima, so only those groups are searched. This group size balances the two selections.
    depth = max(1, round((size / k) ** 0.5))
    groups = -(-size // depth)
    padding = depth * groups - size
    # Masked and padded candidates get finite scores, because an infinite term would make a product NaN.
    lowest = float(jnp.finfo(queries.dtype).min) / 4
    bias = jnp.zeros(size, queries.dtype) if bias is None else jnp.maximum(bias, lowest)
    bias = jnp.pad(bias, (0, padding), constant_values=2 * lowest)
    # As one more coordinate, the bias needs no pass over the scores. That copies the candidates, which pays only
    # while they are no larger than a block.
    folded = candidates.size <= for_device(*BLOCK_SCORES)
    if folded:
        candidates = jnp.column_stack([jnp.pad(candidates, ((0, padding), (0, 0))), bias])
        queries = jnp.pad(queries, ((0, 0), (0, 1)), constant_values=1)

    def scores_and_maxima(block: Array) -> tuple[Array, Array]:
        if folded:
            scores = matmul(block, candidates.T)
            return scores, scores.reshape(-1, depth, groups).max(axis=1)
        # A CPU copies a product's right factor, so the large one stands on the left.
        transposed = jnp.pad(matmul(candidates, block.T), ((0, padding), (0, 0))) + bias[:, None]
        return transposed.T, transposed.reshape(depth, groups, -1).max(axis=0).T

    def search(block: Array) -> Neighbours:
        scores, maxima = scores_and_maxima(block)
        best_groups = leading(maxima, k)
        members = (best_groups[:, None] + groups * jnp.arange(depth, dtype=jnp.int32)[:, None]).reshape(len(block), -1)
        # No score under all of k groups' maxima is wanted, and a top-k passes over masked scores faster.
        scores, threshold = _along(scores, members), _along(maxima, best_groups[:, :k]).min(axis=1, keepdims=True)
        indices, best = best_first(members, jnp.where(scores < threshold, -jnp.inf, scores), k)
        return Neighbours(indices, jnp.where(best < lowest / 2, -jnp.inf, best))

    return in_blocks(search, size, queries)


@jax.jit(static_argnames="k")
@usual_promotion
def nearest_neighbours(
    queries: Float[Array, "n d"], candidates: Float[Array, "m d"], k: int = 1, *, mask: Bool[Array, " m"] | None = None
) -> Neighbours:
    """Each query's `k` nearest candidates by cosine, among those where `mask` is true.

    >>> nearest_neighbours(jnp.array([[1.0, 0.0]]), jnp.array([[1.0, 0.0], [3.0, 9.0]])).indices.tolist()
    [[0]]
    """
    return _penalised(queries, candidates, k, jnp.zeros(len(candidates), queries.dtype), mask)


@jax.jit(static_argnames="neighbours")
@usual_promotion
def hubness(
    candidates: Float[Array, "m d"],
    others: Float[Array, "n d"],
    neighbours: int = CSLS_NEIGHBOURS,
    *,
    mask: Bool[Array, " n"] | None = None,
) -> Float[Array, " m"]:
    """Each candidate's mean cosine with its nearest `neighbours` among the `others` where `mask` is true.

    >>> hubness(jnp.eye(2), jnp.eye(2), 2).tolist()
    [0.5, 0.5]
    """
    scores = nearest_neighbours(candidates, others, neighbours, mask=mask).scores
    return mean_score(scores)


@jax.jit(static_argnames="k")
@usual_promotion
def csls_neighbours(
    queries: Float[Array, "n d"],
    candidates: Float[Array, "m d"],
    candidate_hubness: Float[Array, " m"],
    k: int = 1,
    *,
    mask: Bool[Array, " m"] | None = None,
) -> Neighbours:
    """Each query's `k` best candidates by CSLS: 2 cos(x, y) - hubness(x) - hubness(y).

    `candidate_hubness` is `hubness(candidates, vocabulary)`, against the whole vocabulary that the
    queries come from. It is the costly part, and serves any number of calls.

    >>> points = jnp.eye(3)
    >>> csls_neighbours(points[1:], points, hubness(points, points)).indices.tolist()
    [[1], [2]]
    """
    indices, scores = _penalised(queries, candidates, k, candidate_hubness / 2, mask)
    # The search has already deducted the candidates' hubness.
    return Neighbours(indices, csls(scores, hubness(queries, candidates, mask=mask)[:, None], 0))


def _penalised(queries: Array, candidates: Array, k: int, penalty: Array, mask: Array | None) -> Neighbours:
    """The `k` best candidates by cosine minus each one's `penalty`."""
    if mask is not None:
        candidates, penalty = jnp.where(mask[:, None], candidates, 0), jnp.where(mask, penalty, jnp.inf)
    return top_products(unit(queries), unit(candidates), k, bias=-penalty)
