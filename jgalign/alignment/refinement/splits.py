"""Held-out splits: two halves of the source, each of which is mapped by a fit to the other.

With thousands of parameters a word can be fitted to any partner, and a wrong match then holds itself in place.
Under a split, a match lasts only if the other half bears it out.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from jgalign.alignment.problem import Points
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.sampling import sample_rows

REGIONS = 80


@usual_promotion
def split_words(key: PRNGKeyArray, source: Points) -> Bool[Array, " n"]:
    """Of every two rows in turn, a random one."""
    count = len(source.vectors)
    first = jax.random.bernoulli(key, shape=((count + 1) // 2, 1))
    return jnp.concatenate([first, ~first], axis=1).ravel()[:count]


@usual_promotion
def split_regions(key: PRNGKeyArray, source: Points) -> Bool[Array, " n"]:
    """Half of 80 random regions of the sphere, so that not even a wrongly matched topic can hold itself in place."""
    centres = source.vectors[sample_rows(key, len(source.vectors), REGIONS, source.present.sum())]
    return matmul(source.vectors, centres.T).argmax(axis=1) % 2 == 0
