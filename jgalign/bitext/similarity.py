"""How alike the words of a sentence and of its translation are, from the states of any encoder. All of this is pure."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.ops.normalise import median, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.spectral import matrix_powers

# The metric is learned from words that are mutual nearest neighbours with a cosine above this.
SURE = 0.5
# The least weight of the identity in the covariance that the metric whitens, however many pairs there are.
RIDGE = 0.5
# Similarities are scaled so that mutual nearest neighbours have this median, for which the settings were chosen.
TYPICAL = 0.85
# The pseudo-count that shrinks that scale towards 1.
INERTIA = 20


class Pieces(NamedTuple):
    """A sentence as an encoder sees it: each piece's state, and the number of its word from 0, or -1 for padding."""

    states: Float[Array, "pieces d"]
    words: Int[Array, " pieces"]


class Metric(NamedTuple):
    """A linear map of an encoder's states and a factor for their cosines, both learned from a text."""

    matrix: Float[Array, "d d"]
    scale: Float[Array, ""]


@usual_promotion
def similarities(source: Pieces, target: Pieces, metric: Metric | None = None) -> Float[Array, "n m"]:
    """For each two words, the mean of two cosines: that of their most similar pieces, and that of their pieces' sums.

    There are as many rows and columns as pieces, and those past the last words are 0. Each sentence's states are
    centred before the `metric` applies, because their mean mostly encodes the language and the topic.

    >>> states = jnp.array([[1.0, 0.0], [0.0, 1.0], [0.0, 1.0]])
    >>> found = similarities(Pieces(states, jnp.array([0, 1, 1])), Pieces(states[1::-1], jnp.array([0, 1])))
    >>> found[:2].argmax(axis=1).tolist()
    [1, 0]
    """
    x, y = (_centred(side, metric and metric.matrix) for side in (source, target))
    best = jax.ops.segment_max(matmul(unit(x), unit(y).T), source.words, len(x))
    best = jax.ops.segment_max(best.T, target.words, len(y)).T
    both = jnp.where(best == -jnp.inf, 0, best + matmul(_words(x, source), _words(y, target).T)) / 2
    return both * metric.scale if metric else both


@usual_promotion
def differences(source: Pieces, target: Pieces) -> Float[Array, "n d"]:
    """Each source word's unit vector minus its translation's, or zeros if it has no `SURE` mutual nearest neighbour."""
    x, y = (_words(_centred(side, None), side) for side in (source, target))
    cosines = matmul(x, y.T)
    partners = cosines.argmax(axis=1)
    sure = (cosines.argmax(axis=0)[partners] == jnp.arange(len(x))) & (cosines.max(axis=1) > SURE)
    return jnp.where(sure[:, None], x - y[partners], 0)


@usual_promotion
def matrix_from(differences: Float[Array, "n d"]) -> Float[Array, "d d"]:
    """The matrix that shrinks the directions in which translations differ. With few rows it is near the identity."""
    size, count = differences.shape[1], jnp.any(differences != 0, axis=1).sum(dtype=differences.dtype)
    squares = matmul(differences.T, differences)
    squares *= size / jnp.maximum(jnp.trace(squares), jnp.finfo(squares.dtype).eps)
    ridge = RIDGE + size / jnp.maximum(count, 1) * (1 + size / jnp.maximum(count, 1))
    return matrix_powers(squares / ridge + jnp.eye(size, dtype=squares.dtype), (-0.5,))[0]


@usual_promotion
def scale_from(best: Float[Array, " n"]) -> Float[Array, ""]:
    """The factor that brings the median of `best`, the similarities of mutual nearest neighbours, near `TYPICAL`.

    It makes up for the lower similarities of distant languages and weak encoders. Zeros in `best` are padding.
    """
    count = jnp.sum(best > 0, dtype=best.dtype)
    return TYPICAL * (count + INERTIA) / (count * median(best, best > 0) + INERTIA * TYPICAL)


def _centred(side: Pieces, matrix: Array | None) -> Array:
    present = side.words[:, None] >= 0
    states = jnp.where(present, side.states, 0)
    # As if there were one more piece at the origin, so that a sentence of one piece keeps its direction.
    states = jnp.where(present, states - states.sum(axis=0) / (present.sum(dtype=states.dtype) + 1), 0)
    return states if matrix is None else matmul(states, matrix)


def _words(states: Array, side: Pieces) -> Array:
    return unit(jax.ops.segment_sum(states, side.words, len(states)))
