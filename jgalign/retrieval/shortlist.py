"""What the geometry alone says of each row's few likeliest partners."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.ops.neighbours import CSLS_NEIGHBOURS, by_distance, hubness, in_blocks, top_products
from jgalign.ops.normalise import average, median, unit

# The right word is among so many for 70 to 97% of words.
CANDIDATES = 30
# The distances of words from their translations vary as those of normal noise in this many dimensions do.
FREEDOM = 16
# The log-odds, against a candidate with a CSLS of 0, that a word's translation is not among its candidates.
ELSEWHERE = 1.5
# At this many times the typical squared distance of partners, a stranger is as likely as a partner. The odds rise
# with this power of it.
REACH, STEEPNESS = 10.0, 4.0
# However exact a copy is, partners are allowed this share of the squared distance between neighbours.
ROUNDING = 0.002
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
        gaps: The squared distance to the first candidate.
    """

    rows: Int[Array, " n"]
    indices: Int[Array, "n k"]
    scores: Float[Array, "n k"]
    gaps: Float[Array, " n"]


class Odds(NamedTuple):
    """The log-odds of each candidate, and of none of them. They compare across rows too."""

    candidates: Float[Array, "n k"]
    none: Float[Array, " n"]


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
        indices = jnp.take_along_axis(indices, order, axis=1)
    else:
        # A word's nearest are nearly all among its candidates, which saves a third pass over all pairs.
        cosines = jnp.where(found, scores + penalty[indices] / 2, -jnp.inf)[:, :CANDIDATES]
        nearest = jax.lax.top_k(cosines, min(CSLS_NEIGHBOURS, cosines.shape[1]))[0].T
        scores = jnp.where(found, 2 * scores - average(nearest, jnp.isfinite(nearest))[:, None], -jnp.inf)
    return Shortlist(jnp.arange(len(x), dtype=jnp.int32), indices, scores, jnp.sum((x - y[indices[:, 0]]) ** 2, axis=1))


def odds(found: Shortlist, target: Side, targets: int) -> Odds:
    """The scores, at a temperature that follows from how far partners lie apart, as under normal noise.

    `target` may be only the first rows of so many `targets`.
    """
    (y, present), there = target, jnp.isfinite(found.scores[:, 0])
    flat, tiny = by_distance(y.shape[1]), jnp.finfo(y.dtype).eps
    rivals = top_products(y[:SAMPLE], y, 2, bias=jnp.where(present, -jnp.sum(y**2, axis=1) / 2, -jnp.inf)).indices
    own = jnp.sum((y[:SAMPLE, None] - y[rivals]) ** 2, axis=-1).max(axis=1)
    spacing = median(own, present[:SAMPLE] & (own > 0))
    mutual = there & (found.scores[:, 0] >= best_claims(found.scores, found.indices, targets)[:, 0])
    typical = median(found.gaps, mutual)
    if flat:
        # In a crowd, a stranger is often nearer than the partner. Mutual pairs of strangers lie at half the spacing.
        typical /= jnp.maximum(1 - 2 * typical / (spacing + tiny**2), 0.1)
    typical += ROUNDING * spacing + tiny**2
    scaled = found.scores * (min(y.shape[1], FREEDOM) / (2 * typical))
    none = jnp.where(there, scaled[:, 0] + STEEPNESS * jnp.log(found.gaps / (REACH * typical) + tiny), 0)
    return Odds(scaled, none if flat else jnp.logaddexp(none, ELSEWHERE))


def best_claims(scores: Float[Array, "n k"], indices: Int[Array, "n k"], targets: int) -> Float[Array, "n k"]:
    """For each candidate, the highest score that any row gives it."""
    return jnp.full(targets, -jnp.inf, scores.dtype).at[indices].max(scores)[indices]
