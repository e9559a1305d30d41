"""Two sides prepared for a criterion, and the similarities and hubness that the search ranks by."""

from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jgalign.ops.neighbours import (
    CSLS_NEIGHBOURS,
    Neighbours,
    by_distance,
    csls,
    mean_score,
    top_products,
)
from jgalign.ops.normalise import median, unit

# The criteria by which whole spaces are matched, and those by which the search can rank.
MatchCriterion = Literal["csls", "euclidean"]
SearchCriterion = Literal["nn", MatchCriterion]

# The centre of a cloud is the median of this many rows.
CENTRE_ROWS = 4000


class Side(NamedTuple):
    """One side's rows, as `comparable` prepares them.

    Attributes:
        vectors: Unit vectors or, for "euclidean", centred ones. An absent row is zero.
        present: False for a row that is masked or has no usable vector.
        trait: An optional number for each row. A pair's CSLS loses the squared difference of its two traits.
    """

    vectors: Float[Array, "n d"]
    present: Bool[Array, " n"]
    trait: Float[Array, " n"] | None = None

    def take(self, rows: Array | slice) -> "Side":
        """Some of the rows."""
        taken: Side = jax.tree.map(lambda part: part[rows], self)
        return taken


class Bilinear(NamedTuple):
    """Similarities in the form `queries @ candidates.T + candidate_bias + query_bias[:, None]`."""

    queries: Float[Array, "q f"]
    candidates: Float[Array, "m f"]
    query_bias: Float[Array, " q"]
    candidate_bias: Float[Array, " m"]

    def top(self, k: int, hubness: Float[Array, " m"] | None = None) -> Neighbours:
        """The `k` best candidates and their similarities. With the candidates' `hubness`, they are the best by CSLS."""
        bias = self.candidate_bias if hubness is None else csls(self.candidate_bias, 0, hubness) / 2
        indices, scores = top_products(self.queries, self.candidates, k, bias=bias)
        scores = scores if hubness is None else scores + hubness[indices] / 2
        return Neighbours(indices, scores + self.query_bias[:, None])


def match_criterion(criterion: MatchCriterion | None, dimension: int) -> MatchCriterion:
    """`criterion`, checked, or the default for a shared space of this dimension."""
    if criterion is None:
        return "euclidean" if by_distance(dimension) else "csls"
    if criterion not in get_args(MatchCriterion):
        raise ValueError(f"criterion must be one of {get_args(MatchCriterion)} or None, but is {criterion!r}")
    return criterion


def has_vector(vectors: Float[Array, "n d"], criterion: SearchCriterion) -> Bool[Array, " n"]:
    """Which rows are finite and, where directions are compared, not zero."""
    finite = jnp.isfinite(vectors).all(axis=1)
    return finite if criterion == "euclidean" else finite & jnp.any(vectors != 0, axis=1)


def comparable(source: Side, target: Side, criterion: SearchCriterion) -> tuple[Side, Side]:
    """Two mapped sides, normalised for a criterion. Their absent rows may hold anything."""
    if criterion == "euclidean":
        # Far from the origin, distances that are computed from products lose their digits.
        centre = median(target.vectors[:CENTRE_ROWS], target.present[:CENTRE_ROWS, None])
        vectors = source.vectors - centre, target.vectors - centre
    else:
        vectors = unit(source.vectors), unit(target.vectors)
    return (
        source._replace(vectors=jnp.where(source.present[:, None], vectors[0], 0)),
        target._replace(vectors=jnp.where(target.present[:, None], vectors[1], 0)),
    )


def similarities(queries: Side, target: Side, criterion: SearchCriterion) -> Bilinear:
    """The cosine of every pair or, for "euclidean", minus half its squared distance, which ranks unit vectors alike."""
    x, y = queries.vectors, target.vectors
    x_bias, y_bias = jnp.zeros(len(x), x.dtype), jnp.zeros(len(y), y.dtype)
    if criterion == "euclidean":
        x_bias, y_bias = -jnp.sum(x**2, axis=1) / 2, -jnp.sum(y**2, axis=1) / 2
    if queries.trait is not None and target.trait is not None:
        x, y = jnp.column_stack([x, queries.trait]), jnp.column_stack([y, target.trait])
        x_bias, y_bias = x_bias - queries.trait**2 / 2, y_bias - target.trait**2 / 2
    return Bilinear(x, y, jnp.where(queries.present, x_bias, -jnp.inf), jnp.where(target.present, y_bias, -jnp.inf))


def nearest_cosines(side: Side, other: Side) -> Neighbours:
    """The nearest rows of the `other` side, whose mean cosine is a row's hubness."""
    return similarities(side._replace(trait=None), other, "nn").top(CSLS_NEIGHBOURS)


def exact_hubness(side: Side, other: Side) -> Float[Array, " n"]:
    """Each row's mean cosine with its nearest rows on the `other` side, or 0 for an absent row."""
    return mean_score(nearest_cosines(side, other).scores)
