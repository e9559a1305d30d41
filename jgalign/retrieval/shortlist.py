"""Each row's few likeliest partners by the geometry alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.ops.neighbours import CSLS_NEIGHBOURS, mean_score
from jgalign.retrieval.search import search
from jgalign.retrieval.sides import MatchCriterion, Side

# The right translation is among this many candidates for 70 to 97% of words.
CANDIDATES = 30


class Shortlist(NamedTuple):
    """Some source rows and their candidates, the best first.

    Attributes:
        rows: The source rows.
        indices: Each one's target rows.
        scores: CSLS or minus the squared distance. It is -inf where the row or the candidate is absent.
        gaps: The squared distance to each candidate, which is infinite where the score is.
    """

    rows: Int[Array, " n"]
    indices: Int[Array, "n k"]
    scores: Float[Array, "n k"]
    gaps: Float[Array, "n k"]


def shortlist(
    source: Side,
    target: Side,
    criterion: MatchCriterion,
    rows: Int[Array, " n"] | None = None,
    k: int = CANDIDATES,
    exact: int | None = None,
) -> Shortlist:
    """The `k` best candidates of some `rows`, or of all. The arguments are those of `search`."""
    indices, scores, similarity = search(source, target, rows, k, criterion, exact=exact)
    rows = jnp.arange(len(indices), dtype=jnp.int32) if rows is None else rows
    if criterion == "euclidean":
        return Shortlist(rows, indices, scores, -scores)
    # A word's nearest neighbours are nearly all among its candidates, so its own hubness needs no further search.
    nearest = jax.lax.top_k(similarity[:, :CANDIDATES], min(CSLS_NEIGHBOURS, indices.shape[1]))[0]
    return Shortlist(rows, indices, scores - mean_score(nearest)[:, None], jnp.maximum(2 - 2 * similarity, 0))


def best_claims(scores: Float[Array, "n k"], indices: Int[Array, "n k"], targets: int) -> Float[Array, "n k"]:
    """For each candidate, the highest score that any row gives it."""
    return jnp.full(targets, -jnp.inf, scores.dtype).at[indices].max(scores)[indices]
