"""Retrieval by a named criterion, for points and for Gaussians."""

import functools
from collections.abc import Callable
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from jgalign.embedding import Embedding, as_array, usable
from jgalign.ops import gaussian
from jgalign.ops.compiling import stage
from jgalign.ops.control import traced
from jgalign.ops.neighbours import Neighbours, csls
from jgalign.ops.normalise import standardised
from jgalign.ops.products import matmul
from jgalign.options import Criterion
from jgalign.retrieval.search import search
from jgalign.retrieval.sides import (
    SearchCriterion,
    Side,
    comparable,
    exact_hubness,
    has_vector,
    match_criterion,
    similarities,
)

CRITERIA = get_args(Criterion)
# These criteria compare two Gaussians as wholes. They are no products, so every pair is scored.
SIMILARITIES: dict[str, Callable[[Embedding, Embedding], Array]] = {
    "wasserstein": lambda query, target: -gaussian.squared_wasserstein(query, target),
    "kl": lambda query, target: -gaussian.kl_divergence(query, target),
    "likelihood": gaussian.log_expected_likelihood,
}
# The other criteria, and what the search ranks the means by for each.
SEARCHED: dict[str, SearchCriterion] = {"csls": "csls", "dispersion": "csls", "nn": "nn", "euclidean": "euclidean"}
GAUSSIAN_CRITERIA = ("dispersion", *SIMILARITIES)
# What CSLS loses for a difference of one standard deviation in log-volume.
DISPERSION_PENALTY = 0.04


def checked_criterion(criterion: Criterion | None, source: Embedding, target: Embedding) -> Criterion:
    """`criterion`, if it applies to these two mapped vocabularies, or the default for them."""
    check_one_space(source, target)
    gaussians = source.gaussian and target.gaussian
    if criterion is None:
        default = match_criterion(None, source.mean.shape[1])
        return "dispersion" if default == "csls" and gaussians else default
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {CRITERIA}, but is {criterion!r}")
    if criterion in GAUSSIAN_CRITERIA and not gaussians:
        raise ValueError(f"the criterion {criterion} needs Gaussians on both sides")
    return criterion


def check_one_space(source: Embedding, target: Embedding) -> None:
    """Refuse two sides that differ in dimension."""
    if source.mean.shape[1] != target.mean.shape[1]:
        raise ValueError(
            f"both sides must be mapped into one space, but have shapes {source.mean.shape} and {target.mean.shape}"
        )


def checked_rows(rows: ArrayLike, count: int, name: str, least: int = 0) -> Array:
    """`rows` as an array. Unless they are traced, each must be from `least` to `count - 1`. `name` is for messages."""
    if traced(rows):
        return jnp.asarray(rows)
    rows = np.asarray(rows)
    if rows.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, but are {rows.dtype}")
    if len(outside := rows[(rows < least) | (rows >= count)]):
        raise ValueError(f"{name} must be from {least} to {count - 1}, but one is {outside[0]}")
    return as_array(rows, np.int32)


def only_in_range(found: Neighbours, rows: Array, count: int) -> Neighbours:
    """`found`, with the index -1 and the score -inf for queries whose row is not from 0 to `count - 1`."""
    inside = ((rows >= 0) & (rows < count))[:, None]
    return Neighbours(jnp.where(inside, found.indices, -1), jnp.where(inside, found.scores, -jnp.inf))


def similarity_by(criterion: str, query: Embedding, target: Embedding) -> Array:
    """One of the `SIMILARITIES`, with -inf where a singular covariance leaves it undefined."""
    scores = SIMILARITIES[criterion](query, target)
    return jnp.where(jnp.isfinite(scores), scores, -jnp.inf)


def dispersions(side: Embedding) -> Float[Array, " n"]:
    """Standardised log-volumes. An absent word, or one with a singular covariance, gets the mean, which is 0."""
    volumes = side.log_volume()
    known = jnp.isfinite(volumes) & jnp.any(side.mean != 0, axis=1)
    return jnp.where(known, standardised(volumes, known), 0)


def searched_sides(source: Embedding, target: Embedding, criterion: Criterion) -> tuple[Side, Side]:
    """Both vocabularies as the search takes them, for one of the `SEARCHED` criteria."""

    def side(words: Embedding) -> Side:
        trait = DISPERSION_PENALTY**0.5 * dispersions(usable(words)) if criterion == "dispersion" else None
        return Side(words.mean, has_vector(words.mean, SEARCHED[criterion]), trait)

    return comparable(side(source), side(target), SEARCHED[criterion])


@functools.partial(stage, static=("k", "criterion"))
def best_targets(source: Embedding, target: Embedding, rows: Array, k: int, criterion: Criterion) -> Neighbours:
    """`evaluation.retrieval.translate`, on arguments that are already checked."""
    if criterion in SIMILARITIES:
        score = scorer(source, target, rows, criterion)

        def best(place: Array) -> Neighbours:
            scores, indices = jax.lax.top_k(score(place[None])[0], min(k, len(target.mean)))
            return Neighbours(indices, scores)

        return only_in_range(jax.lax.map(best, jnp.arange(len(rows))), rows, len(source.mean))
    x, y = searched_sides(usable(source), usable(target), criterion)
    query_hubness = exact_hubness(x.take(rows), y) if SEARCHED[criterion] == "csls" else None
    found = search(x, y, rows, k, SEARCHED[criterion], query_hubness=query_hubness)
    return only_in_range(Neighbours(found.indices, found.scores), rows, len(source.mean))


def scorer(
    source: Embedding, target: Embedding, rows: Int[Array, " n"], criterion: Criterion
) -> Callable[[Int[Array, " b"]], Float[Array, "b m"]]:
    """A function from positions in `rows` to scores that put all targets in the criterion's order for those words."""
    source, target = usable(source), usable(target)
    if criterion in SIMILARITIES:
        return lambda places: jax.lax.map(lambda row: similarity_by(criterion, source.take(row), target), rows[places])
    x, y = searched_sides(source, target, criterion)
    pairs = similarities(x.take(rows), y, SEARCHED[criterion])
    hubness = exact_hubness(y, x) if SEARCHED[criterion] == "csls" else 0

    def score(places: Array) -> Array:
        similarity = matmul(pairs.queries[places], pairs.candidates.T) + pairs.candidate_bias
        return jnp.where(x.present[rows[places], None], csls(similarity, 0, hubness), -jnp.inf)

    return score
