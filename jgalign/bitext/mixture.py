"""Models in which each word chooses its position independently: IBM 1, and IBM 2 in two forms."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jgalign.bitext.scores import NULL, Posterior, Scores, places, reweighted
from jgalign.ops.promotion import usual_promotion
from jgalign.settings import Scalar

# Positions farther than this from the diagonal share one weight each way.
REACH = 24
INITIAL_TENSION = 4.0
# An update multiplies the tension by the best of these. One of them is 1, so none lowers the likelihood.
TENSION_FACTORS = np.exp(np.sinh(np.linspace(-3, 3, 15)) / 12)
MIN_TENSION, MAX_TENSION = 0.1, 60.0


class Mixture(NamedTuple):
    """A model of positions, as functions of its weights.

    Attributes:
        init: The first weights.
        prior: From weights, scores and the null rate: the chance of each position for each word, and of the null word.
        tally: From weights, scores and posteriors: the statistics.
        update: From weights and statistics: better weights.
    """

    init: Callable[[], Array]
    prior: Callable[[Array, Scores, Scalar], tuple[Array, Scalar]]
    tally: Callable[[Array, Scores, Array], Array]
    update: Callable[[Array, Array], Array]

    @usual_promotion
    def forward_backward(self, weights: Array, scores: Scores, null_rate: Scalar) -> Posterior:
        """Posteriors and the log-likelihood, differentiable in all numbers given.

        >>> scores = Scores(jnp.array([[0.75, 0.25]]), jnp.zeros(1), jnp.array(1), jnp.array(2))
        >>> IBM1.forward_backward(IBM1.init(), scores, 0.0).links.round(2).tolist()
        [[0.75, 0.25]]
        """
        joint, null = self._joint(weights, scores, null_rate)
        totals = jnp.maximum(joint.sum(axis=1) + null, jnp.finfo(null.dtype).tiny ** 0.5)
        links = joint / totals[:, None]
        return Posterior(links, jnp.log(totals).sum(axis=0), self.tally(weights.astype(links.dtype), scores, links))

    @usual_promotion
    def viterbi(self, weights: Array, scores: Scores, null_rate: Scalar) -> Int[Array, " words *batch"]:
        """Each word's likeliest position, or -1 for the null word and for padding."""
        joint, null = self._joint(weights, scores, null_rate)
        return jnp.where(joint.max(axis=1) > null, joint.argmax(axis=1), NULL)

    def _joint(self, weights: Array, scores: Scores, null_rate: Scalar) -> tuple[Array, Array]:
        prior, null = self.prior(weights.astype(scores.null.dtype), scores, null_rate)
        return prior * jnp.where(scores.cell_mask, scores.emissions, 0), jnp.where(
            scores.word_mask, null * scores.null, 1
        )


def _uniform(weights: Array, scores: Scores, null_rate: Scalar) -> tuple[Array, Scalar]:
    share = 1 / (scores.positions + 1).astype(weights.dtype)
    return share, share


def _diagonal(scores: Scores) -> Float[Array, " words *batch"]:
    """Where the diagonal passes each word, in positions counted from 1."""
    word = jnp.minimum(places(len(scores.null), scores.words) + 1, scores.words)
    return (word * scores.positions).astype(scores.null.dtype) / jnp.maximum(scores.words, 1)


def _distances(scores: Scores) -> Float[Array, "words positions *batch"]:
    return places(scores.emissions.shape[1], scores.positions) + 1 - _diagonal(scores)[:, None]


def _columns(scores: Scores) -> Array:
    """The rounded distances, as indices. Integer arithmetic makes halves round the same way everywhere."""
    words = jnp.maximum(scores.words, 1)
    nearest = (2 * (places(len(scores.null), words) + 1) * scores.positions + words) // (2 * words)
    return jnp.clip(places(scores.emissions.shape[1], words) + 1 - nearest[:, None], -REACH, REACH) + REACH


def _offered(weights: Array, scores: Scores) -> tuple[Array, Array]:
    offered = weights[_columns(scores)] * scores.position_mask
    total = offered.sum(axis=1, keepdims=True)
    return offered, jnp.where(total > 0, total, 1)


def _table_prior(weights: Array, scores: Scores, null_rate: Scalar) -> tuple[Array, Scalar]:
    offered, total = _offered(weights, scores)
    return offered * ((1 - null_rate) / total), null_rate


def _table_count(weights: Array, scores: Scores, links: Array) -> Array:
    offered = links.sum(axis=1, keepdims=True) / _offered(weights, scores)[1] * scores.position_mask
    columns = _columns(scores).ravel()
    return jnp.stack([jax.ops.segment_sum(part.ravel(), columns, len(weights)) for part in (links, offered)])


def _slope(tension: Array, scores: Scores) -> Array:
    return tension / jnp.maximum(scores.positions, 1)


def _tension_total(tension: Array, scores: Scores) -> Float[Array, " words *batch"]:
    """The sum of a word's weights: two geometric series (Dyer, Chahuneau and Smith 2013)."""
    slope, centre = _slope(tension, scores), _diagonal(scores)
    below = jnp.floor(centre)
    before = jnp.exp(slope * (below - centre)) * jnp.expm1(-slope * below)
    after = jnp.exp(slope * (centre - below - 1)) * jnp.expm1(slope * (below - jnp.maximum(scores.positions, 1)))
    return (before + after) / jnp.expm1(-slope)


def _tension_prior(tension: Array, scores: Scores, null_rate: Scalar) -> tuple[Array, Scalar]:
    weights = jnp.exp(-_slope(tension, scores) * jnp.abs(_distances(scores)))
    return weights * ((1 - null_rate) / _tension_total(tension, scores))[:, None], null_rate


def _tensions(tension: Array) -> Array:
    return jnp.clip(tension * TENSION_FACTORS.astype(tension.dtype), MIN_TENSION, MAX_TENSION)


def _tension_count(tension: Array, scores: Scores, links: Array) -> Array:
    """The expected log-probability of the links under each tension that an update may choose."""
    linked, distance = links.sum(axis=1), jnp.sum(links * jnp.abs(_distances(scores)), axis=1)

    def expected(tension: Array) -> Array:
        return -jnp.sum(_slope(tension, scores) * distance + linked * jnp.log(_tension_total(tension, scores)))

    return jax.vmap(expected)(_tensions(tension))


IBM1 = Mixture(lambda: jnp.zeros(()), _uniform, lambda weights, *_: 0 * weights, lambda weights, _: weights)
IBM2 = Mixture(lambda: 1 / (2 + jnp.abs(jnp.arange(-REACH, REACH + 1.0))), _table_prior, _table_count, reweighted)
DIAGONAL = Mixture(
    lambda: jnp.full((), INITIAL_TENSION, float),
    _tension_prior,
    _tension_count,
    lambda tension, expected: _tensions(tension)[jnp.argmax(expected)],
)
