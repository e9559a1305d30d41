"""The input and the output of every position model, for one direction.

Each *word* of one sentence is explained by one *position* of the other, or by the null word. Batch
axes come last, where they vectorise best, and may be left out.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.ops.promotion import usual_promotion

NULL = -1
# The pseudo-count of a weight's old value in its update. It keeps the weight of a rare distance above 0.
INERTIA = 1.0


class Scores(NamedTuple):
    """How well each position explains each word. Entries past the lengths are ignored.

    Attributes:
        emissions: p(word | position), or any other numbers that are not negative.
        null: The same for the null word.
        words: How many words there are.
        positions: How many positions there are.
    """

    emissions: Float[Array, "words positions *batch"]
    null: Float[Array, " words *batch"]
    words: Int[Array, "*batch"]
    positions: Int[Array, "*batch"]

    @staticmethod
    @usual_promotion
    def from_logits(
        logits: Float[Array, "words positions *batch"],
        null: Float[Array, " words *batch"],
        words: Int[Array, "*batch"] | int,
        positions: Int[Array, "*batch"] | int,
    ) -> tuple["Scores", Float[Array, "*batch"]]:
        """Scores from unbounded logits, rescaled against overflow, and the shift to add to their log-likelihood."""
        raw = Scores(logits, null, jnp.asarray(words), jnp.asarray(positions))
        logits, null = jnp.where(raw.cell_mask, logits, -jnp.inf), jnp.where(raw.word_mask, null, 0)
        shift = jax.lax.stop_gradient(jnp.maximum(logits.max(axis=1), null))
        return raw._replace(emissions=jnp.exp(logits - shift[:, None]), null=jnp.exp(null - shift)), shift.sum(axis=0)

    @property
    def word_mask(self) -> Bool[Array, " words *batch"]:
        """False for words that are padding."""
        return places(len(self.emissions), self.words) < self.words

    @property
    def position_mask(self) -> Bool[Array, " positions *batch"]:
        """False for positions that are padding."""
        return places(self.emissions.shape[1], self.positions) < self.positions

    @property
    def cell_mask(self) -> Bool[Array, "words positions *batch"]:
        """False where either is padding."""
        return self.word_mask[:, None] & self.position_mask


class Posterior(NamedTuple):
    """What inference finds.

    Attributes:
        links: The chance that each position explains each word. The null word has the remaining probability.
        log_likelihood: log p(words | positions).
        statistics: What the model's `update` needs. They add up over batches.
    """

    links: Float[Array, "words positions *batch"]
    log_likelihood: Float[Array, "*batch"]
    statistics: Float[Array, "..."]


def places(count: int, like: Array) -> Array:
    """0, 1, ... along a new first axis, to broadcast against `like`."""
    return jnp.arange(count).reshape(count, *[1] * jnp.ndim(like))


@usual_promotion
def reweighted(weights: Float[Array, "*shape"], statistics: Float[Array, " 2 *shape"]) -> Float[Array, "*shape"]:
    """Update the weights of a model that picks among the available choices in proportion to their weights.

    The statistics are how often each choice was taken, and the sum of 1 / (total available weight) over the times that
    it was available. Their ratio is an MM update, which never lowers the likelihood (Hunter 2004).
    """
    taken, offered = statistics
    weights = (taken + INERTIA) / (offered + INERTIA / weights)
    return weights / weights.max(axis=-1, keepdims=True)
