"""From the two directions' posteriors to one score for each link."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.bitext.model import Batch
from jgalign.ops.promotion import usual_promotion

# A logistic regression on the development sentences of the Hansards and of XL-WA, in the order of `link_scores`. The
# bias is lowered so that even odds lie at the default threshold.
BIAS, WEIGHTS = -3.45, (2.8, 4.55, 2.2, 2.05, -2.9)


@usual_promotion
def link_scores(
    forward: Float[Array, "target source batch"], reverse: Float[Array, "target source batch"], batch: Batch
) -> Float[Array, "target source batch"]:
    """Each link's score from 0 to 1, for `Config.threshold`. Without an encoder it is the posteriors' geometric mean.

    With an encoder it is a logistic regression on five features: that mean; the words' similarity; how far that falls
    short of each word's best similarity; whether the next word has the same partner, as an article's noun does; and
    whether both words have other partners.
    """
    both = jnp.sqrt(forward * reverse)
    if batch.similarities is None:
        return both
    real = (jnp.arange(len(batch.target))[:, None, None] < batch.target_lengths) & (
        jnp.arange(len(batch.source))[:, None] < batch.source_lengths
    )
    alike = jnp.where(real, batch.similarities, -1)
    behind = 2 * alike - alike.max(axis=0) - alike.max(axis=1, keepdims=True)
    following = jnp.pad(both[1:], ((0, 1), (0, 0), (0, 0))) + jnp.pad(both[:, 1:], ((0, 0), (0, 1), (0, 0)))
    taken = jnp.minimum(jnp.minimum(both.sum(axis=0), both.sum(axis=1, keepdims=True)) - both, 1)
    logits = sum(weight * each for weight, each in zip(WEIGHTS, (both, alike, behind, following, taken), strict=True))
    return jnp.where(real, jax.nn.sigmoid(BIAS + logits), 0)
