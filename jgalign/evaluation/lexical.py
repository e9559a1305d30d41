"""Word similarity and entailment: how well scores of pairs follow people's judgements."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jgalign.ops.compiling import stage
from jgalign.ops.normalise import unit
from jgalign.ops.promotion import usual_promotion


@usual_promotion
@stage
def spearman(scores: Float[Array, " n"], judgements: Float[Array, " n"]) -> Float[Array, ""]:
    """The correlation of ranks, where ties share their mean rank. It is 0 if either side is constant.

    >>> round(float(spearman(jnp.array([1.0, 2.0, 3.0]), jnp.array([1.0, 100.0, 10.0]))), 3)
    0.5
    """

    def centred_ranks(values: Array) -> Array:
        ordered = jnp.sort(values)
        twice = jnp.searchsorted(ordered, values, "left") + jnp.searchsorted(ordered, values, "right")
        return unit((twice - len(values)).astype(scores.dtype))

    return jnp.sum(centred_ranks(scores) * centred_ranks(judgements))


@usual_promotion
@stage
def average_precision(scores: Float[Array, " n"], positive: Bool[Array, " n"]) -> Float[Array, ""]:
    """The mean precision at the threshold of each positive pair's score.

    >>> float(average_precision(jnp.array([3.0, 2.0, 1.0, 0.0]), jnp.array([True, False, False, True])))
    0.75
    """
    right, taken = _at_each_threshold(scores, positive)
    return jnp.mean(right / taken, where=positive)


@usual_promotion
@stage
def best_f1(scores: Float[Array, " n"], positive: Bool[Array, " n"]) -> Float[Array, ""]:
    """F1 at the best threshold, as Vilnis and McCallum report it.

    >>> float(best_f1(jnp.array([3.0, 2.0, 1.0]), jnp.array([True, True, False])))
    1.0
    """
    right, taken = _at_each_threshold(scores, positive)
    return jnp.max(2 * right / (taken + positive.sum(dtype=scores.dtype)))


def _at_each_threshold(scores: Array, positive: Array) -> tuple[Array, Array]:
    """How many positive pairs, and how many pairs, score at least as high as each."""
    order = jnp.argsort(-scores)
    taken = jnp.searchsorted(-scores[order], -scores, "right")
    return jnp.cumsum(positive[order].astype(scores.dtype))[taken - 1], taken.astype(scores.dtype)
