"""Each row's few likeliest partners by the geometry alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.ops.neighbours import CSLS_NEIGHBOURS, by_distance, hubness, in_blocks, top_products
from jgalign.ops.normalise import average, median, unit

# The right word is among so many for 70 to 97% of words.
CANDIDATES = 30
# Rows from which a median is taken.
SAMPLE = 4000

# Vectors, and which of them are there. The others may hold anything.
Side = tuple[Float[Array, "n d"], Bool[Array, " n"]]


class Shortlist(NamedTuple):
    """Some source rows and their candidates, the best first.

    Attributes:
        rows: The source rows.
        indices: Each one's target rows.
        scores: CSLS or, in few dimensions, minus the squared distance; -inf where a row is not there.
        gaps: The squared distance to each candidate; infinite where the score is.
    """

    rows: Int[Array, " n"]
    indices: Int[Array, "n k"]
    scores: Float[Array, "n k"]
    gaps: Float[Array, "n k"]


def comparable(source: Side, target: Side) -> tuple[Side, Side]:
    """Both sides as they are compared: as directions or, in few dimensions, near the origin. Absent rows are zero."""
    # Distances lose their digits far from the origin.
    centre = median(target[0][:SAMPLE], target[1][:SAMPLE, None])
    x, y = (
        (jnp.where(there[:, None], side - centre if by_distance(side.shape[1]) else unit(side), 0), there)
        for side, there in (source, target)
    )
    return x, y


def shortlist(source: Side, target: Side, k: int) -> Shortlist:
    """The `k` best candidates of every row of `comparable` sides."""
    (x, there), (y, present) = source, target
    flat = by_distance(x.shape[1])
    penalty = jnp.sum(y**2, axis=1) if flat else hubness(y, x, mask=there)
    indices, scores = top_products(x, y, k, bias=jnp.where(present, -penalty / 2, -jnp.inf))
    indices, found = jnp.minimum(indices, len(y) - 1), jnp.isfinite(scores) & there[:, None]
    if flat:
        exact = in_blocks(lambda x, rows: -jnp.sum((x[:, None] - y[rows]) ** 2, axis=-1), k * x.shape[1], x, indices)
        scores, order = jax.lax.top_k(jnp.where(found, exact, -jnp.inf), indices.shape[1])
        indices, gaps = jnp.take_along_axis(indices, order, axis=1), -scores
    else:
        # A word's nearest are nearly all among its candidates, which saves a third pass over all pairs.
        cosines = jnp.where(found, scores + penalty[indices] / 2, -jnp.inf)
        gaps = jnp.maximum(2 - 2 * cosines, 0)
        nearest = jax.lax.top_k(cosines, min(CSLS_NEIGHBOURS, cosines.shape[1]))[0].T
        scores = jnp.where(found, 2 * scores - average(nearest, jnp.isfinite(nearest))[:, None], -jnp.inf)
    return Shortlist(jnp.arange(len(x), dtype=jnp.int32), indices, scores, gaps)


def best_claims(scores: Float[Array, "n k"], indices: Int[Array, "n k"], targets: int) -> Float[Array, "n k"]:
    """For each candidate, the highest score that any row gives it."""
    return jnp.full(targets, -jnp.inf, scores.dtype).at[indices].max(scores)[indices]
