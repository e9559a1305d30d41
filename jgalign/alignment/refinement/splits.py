"""Cross-fitting: the source is split in two halves, and each half is mapped by a fit to the other.

A map has thousands of parameters, so it can be fitted to any wrong match, and would then find that match again.
Under a split, a match lasts only if the map from the other half's matches finds it too.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from jgalign.alignment.points import Points
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.sampling import sample_rows

REGIONS = 80


@usual_promotion
def split_words(key: PRNGKeyArray, source: Points) -> Bool[Array, " n"]:
    """A mask with one random row of every two consecutive rows, so that both halves have words of all frequencies."""
    count = len(source.vectors)
    first = jax.random.bernoulli(key, shape=((count + 1) // 2, 1))
    return jnp.concatenate([first, ~first], axis=1).ravel()[:count]


@usual_promotion
def split_regions(key: PRNGKeyArray, source: Points) -> Bool[Array, " n"]:
    """A mask with half of 80 random regions of the sphere, so that a wrongly matched topic is held out as a whole."""
    centres = source.vectors[sample_rows(key, len(source.vectors), REGIONS, source.present.sum())]
    return matmul(source.vectors, centres.T).argmax(axis=1) % 2 == 0
