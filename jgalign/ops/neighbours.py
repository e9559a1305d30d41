"""Nearest-neighbour and CSLS retrieval, in blocks so that no full similarity matrix is held."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.ops.control import for_device
from jgalign.ops.normalise import unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion

# A block holds about this many scores, within a CPU's cache or enough to fill an accelerator, but never so few rows
# that the product is slow.
BLOCK_SCORES = 4_000_000, 64_000_000
MIN_BLOCK_ROWS = 256
# The neighbourhood size of Conneau et al. 2018.
CSLS_NEIGHBOURS = 10
# Up to this dimension a point's length says as much as its direction, and there are no hubs.
MAX_DISTANCE_DIMENSION = 8

Tree = TypeVar("Tree")


class Neighbours(NamedTuple):
    """Each query's best candidates, best first. Where only masked ones are left, the score is -inf."""

    indices: Int[Array, "n k"]
    scores: Float[Array, "n k"]


def by_distance(dimension: int) -> bool:
    """Whether points of this dimension are compared by distance, and not by cosine or CSLS."""
    return dimension <= MAX_DISTANCE_DIMENSION


def in_blocks(function: Callable[..., Tree], width: int, *arrays: Array) -> Tree:
    """`function(*arrays)` a block of rows at a time, where it needs `width` scores for each row."""
    count = len(arrays[0])
    blocks = max(1, -(-count // max(MIN_BLOCK_ROWS, for_device(*BLOCK_SCORES) // width)))
    if blocks == 1:
        return function(*arrays)
    rows = -(-count // blocks)

    def block(index: Array | int) -> Tree:
        # A slice that would pass the end is moved back, so the last block overlaps and no array is copied.
        return compiled(*(jax.lax.dynamic_slice_in_dim(array, index * rows, rows) for array in arrays))

    def fill(index: Array, whole: Tree) -> Tree:
        put = functools.partial(jax.lax.dynamic_update_slice_in_dim, start_index=index * rows, axis=0)
        filled: Tree = jax.tree.map(put, whole, block(index))
        return filled

    compiled = jax.jit(function)
    empty = jax.tree.map(lambda part: jnp.zeros((count, *part.shape[1:]), part.dtype), jax.eval_shape(block, 0))
    results: Tree = jax.lax.fori_loop(0, blocks, fill, empty)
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
    # Selection costs several times more a score than a maximum does. The k best scores lie in the k
    # groups with the best maxima, so only those are searched; this depth balances the two selections.
    depth = max(1, round((size / k) ** 0.5 / 2))
    groups = -(-size // depth)
    padding = depth * groups - size
    columns, lowest = jnp.pad(candidates, ((0, padding), (0, 0))).T, float(jnp.finfo(queries.dtype).min) / 4
    if padding or bias is not None:
        # As one more coordinate, the bias needs no pass over the scores. In a product it has to be finite.
        bias = jnp.zeros(size, queries.dtype) if bias is None else jnp.maximum(bias, lowest)
        columns = jnp.concatenate([columns, jnp.pad(bias, (0, padding), constant_values=2 * lowest)[None]])
        queries = jnp.pad(queries, ((0, 0), (0, 1)), constant_values=1)

    def search(block: Array) -> Neighbours:
        scores = matmul(block, columns)
        _, best_groups = jax.lax.top_k(scores.reshape(-1, depth, groups).max(axis=1), k)
        members = (best_groups[:, None] + groups * jnp.arange(depth, dtype=jnp.int32)[:, None]).reshape(-1, k * depth)
        best, places = jax.lax.top_k(jnp.take_along_axis(scores, members, axis=1, mode="promise_in_bounds"), k)
        indices = jnp.take_along_axis(members, places, axis=1, mode="promise_in_bounds")
        return Neighbours(indices, jnp.where(best < lowest / 2, -jnp.inf, best))

    return in_blocks(search, size, queries)


@usual_promotion
def nearest_neighbours(
    queries: Float[Array, "n d"], candidates: Float[Array, "m d"], k: int = 1, *, mask: Bool[Array, " m"] | None = None
) -> Neighbours:
    """Each query's `k` nearest candidates by cosine, among those where `mask` is true.

    >>> nearest_neighbours(jnp.array([[1.0, 0.0]]), jnp.array([[1.0, 0.0], [3.0, 9.0]])).indices.tolist()
    [[0]]
    """
    return _penalised(queries, candidates, k, jnp.zeros(len(candidates), queries.dtype), mask)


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
    return jnp.mean(scores, axis=1, where=scores != -jnp.inf)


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
    return Neighbours(indices, 2 * scores - hubness(queries, candidates, mask=mask)[:, None])


def _penalised(queries: Array, candidates: Array, k: int, penalty: Array, mask: Array | None) -> Neighbours:
    if mask is not None:
        candidates, penalty = jnp.where(mask[:, None], candidates, 0), jnp.where(mask, penalty, jnp.inf)
    return top_products(unit(queries), unit(candidates), k, bias=-penalty)
