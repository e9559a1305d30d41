"""The criteria by which translations are retrieved."""

import functools
from collections.abc import Callable
from typing import NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from jgalign.embedding import Embedding, as_array, as_embedding, usable
from jgalign.ops import gaussian
from jgalign.ops.compiling import stage
from jgalign.ops.control import traced
from jgalign.ops.neighbours import Neighbours, by_distance, hubness, top_products
from jgalign.ops.normalise import standardised, unit
from jgalign.ops.products import matmul
from jgalign.options import Criterion
from jgalign.retrieval.pruning import pruned_csls, worth_pruning

CRITERIA = get_args(Criterion)
SIMILARITIES: dict[str, Callable[[Embedding, Embedding], Array]] = {
    "wasserstein": lambda query, target: -gaussian.squared_wasserstein(query, target),
    "kl": lambda query, target: -gaussian.kl_divergence(query, target),
    "likelihood": gaussian.log_expected_likelihood,
}
BY_CSLS = ("csls", "dispersion")
GAUSSIAN_CRITERIA = ("dispersion", *SIMILARITIES)
# What CSLS loses for a difference of one standard deviation in log-volume.
DISPERSION_PENALTY = 0.04


class Bilinear(NamedTuple):
    """Scores in the form `queries @ candidates.T + candidate_bias + query_bias[:, None]`."""

    queries: Float[Array, "n f"]
    candidates: Float[Array, "m f"]
    query_bias: Float[Array, " n"]
    candidate_bias: Float[Array, " m"]


def default_criterion(source: Embedding, target: Embedding) -> Criterion:
    """The criterion that suits two mapped vocabularies best."""
    if by_distance(source.mean.shape[1]):
        return "euclidean"
    return "dispersion" if source.gaussian and target.gaussian else "csls"


def checked_rows(rows: ArrayLike, count: int, name: str, least: int = 0) -> Array:
    """`rows` as an array, refused if they are known and one is not among `count`. `name` is for the message."""
    if traced(rows):
        return jnp.asarray(rows)
    rows = np.asarray(rows)
    if rows.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, but are {rows.dtype}")
    if len(outside := rows[(rows < least) | (rows >= count)]):
        raise ValueError(f"{name} must be from {least} to {count - 1}, but one is {outside[0]}")
    return as_array(rows, np.int32)


def only_in_range(found: Neighbours, rows: Array, count: int) -> Neighbours:
    """`found`, with nothing for the `rows` that are not among `count`."""
    inside = ((rows >= 0) & (rows < count))[:, None]
    return Neighbours(jnp.where(inside, found.indices, -1), jnp.where(inside, found.scores, -jnp.inf))


def similarity_by(criterion: str, query: Embedding, target: Embedding) -> Array:
    """One of the `SIMILARITIES`, with -inf where a singular covariance leaves it undefined."""
    scores = SIMILARITIES[criterion](query, target)
    return jnp.where(jnp.isfinite(scores), scores, -jnp.inf)


@functools.partial(stage, static=("k", "criterion"))
def best_targets(source: Embedding, target: Embedding, rows: Array, k: int, criterion: Criterion | None) -> Neighbours:
    raw = source.mean, target.mean
    source, target, criterion = _checked(source, target, criterion)
    if criterion in SIMILARITIES:
        score = scorer(source, target, rows, criterion)

        def best(query: Array) -> Neighbours:
            scores, indices = jax.lax.top_k(score(query[None])[0], min(k, len(target.mean)))
            return Neighbours(indices, scores)

        return only_in_range(jax.lax.map(best, jnp.arange(len(rows))), rows, len(source.mean))
    if criterion in BY_CSLS and worth_pruning(len(rows), k, len(source.mean), len(target.mean)):
        sides = [
            (vectors, jnp.any(side.mean != 0, axis=1)) for vectors, side in zip(raw, (source, target), strict=True)
        ]
        penalty = 0 if criterion == "csls" else (_dispersion(source)[rows, None] - _dispersion(target)) ** 2
        return only_in_range(pruned_csls(sides[0], sides[1], rows, k, penalty), rows, len(source.mean))
    queries, candidates, query_bias, candidate_bias = _bilinear(source, target, rows, criterion)
    indices, scores = top_products(queries, candidates, k, bias=candidate_bias)
    return only_in_range(Neighbours(indices, scores + query_bias[:, None]), rows, len(source.mean))


def scorer(
    source: Embedding | ArrayLike, target: Embedding | ArrayLike, rows: Int[Array, " n"], criterion: Criterion | None
) -> Callable[[Int[Array, " b"]], Float[Array, "b m"]]:
    """A function from places in `rows` to those words' scores for every target, up to a constant for each word."""
    source, target, criterion = _checked(source, target, criterion)
    if criterion in SIMILARITIES:
        return lambda places: jax.lax.map(lambda row: similarity_by(criterion, source.take(row), target), rows[places])
    queries, candidates, _, bias = _bilinear(source, target, rows, criterion)
    return lambda places: matmul(queries[places], candidates.T) + bias


def check_one_space(source: Embedding, target: Embedding) -> None:
    """Refuse sides of two dimensions."""
    if source.mean.shape[1] != target.mean.shape[1]:
        raise ValueError(
            f"both sides must be mapped into one space, but have shapes {source.mean.shape} and {target.mean.shape}"
        )


def _checked(
    source: Embedding | ArrayLike, target: Embedding | ArrayLike, criterion: Criterion | None
) -> tuple[Embedding, Embedding, Criterion]:
    source, target = usable(as_embedding(source, "source")), usable(as_embedding(target, "target"))
    check_one_space(source, target)
    criterion = criterion or default_criterion(source, target)
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {CRITERIA}, but is {criterion!r}")
    if criterion in GAUSSIAN_CRITERIA and not (source.gaussian and target.gaussian):
        raise ValueError(f"the criterion {criterion} needs Gaussians on both sides")
    return source, target, criterion


def dispersions(side: Embedding) -> Float[Array, " n"]:
    """Standardised log-volumes. An absent word, or a singular covariance, has the mean."""
    volumes = side.log_volume()
    known = jnp.isfinite(volumes) & jnp.any(side.mean != 0, axis=1)
    return jnp.where(known, standardised(volumes, known), 0)


def _dispersion(side: Embedding) -> Float[Array, " n"]:
    """What the penalty is the squared difference of."""
    return DISPERSION_PENALTY**0.5 * dispersions(side)


def _bilinear(source: Embedding, target: Embedding, rows: Array, criterion: Criterion) -> Bilinear:
    queries, candidates = source.mean[rows], target.mean
    if criterion == "euclidean":
        queries, candidates = queries - candidates.mean(0), candidates - candidates.mean(0)
        return Bilinear(2 * queries, candidates, -jnp.sum(queries**2, axis=1), -jnp.sum(candidates**2, axis=1))
    # A zero vector has no direction, so it is nobody's translation.
    absent = jnp.where(jnp.any(candidates != 0, axis=1), 0, -jnp.inf).astype(candidates.dtype)
    if criterion == "nn":
        return Bilinear(unit(queries), unit(candidates), jnp.zeros(len(rows), candidates.dtype), absent)
    csls = Bilinear(
        2 * unit(queries),
        unit(candidates),
        -hubness(queries, candidates),
        absent - hubness(candidates, source.mean),
    )
    if criterion == "csls":
        return csls
    left, right = _dispersion(source), _dispersion(target)
    return Bilinear(
        jnp.column_stack([csls.queries, 2 * left[rows]]),
        jnp.column_stack([csls.candidates, right]),
        csls.query_bias - left[rows] ** 2,
        csls.candidate_bias - right**2,
    )
