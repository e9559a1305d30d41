"""Aligned embeddings as a prior on the translation table, for when parallel text is scarce."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.bitext.table import Table
from jgalign.ops.neighbours import hubness, in_blocks
from jgalign.ops.normalise import unit
from jgalign.ops.promotion import usual_promotion

# A pair is granted half of the weight at this CSLS; 0 is that of a word with a typical close neighbour.
MIDPOINT = 0.1
SOFTNESS = 0.04
WEIGHT = 3.0


@jax.jit
@usual_promotion
def with_vectors(table: Table, source: Float[Array, "v d"], target: Float[Array, "w d"]) -> Table:
    """`table` with observations granted to each pair by the CSLS of its two words' aligned vectors.

    There is a row for each word of the text's vocabularies. A word without a vector has a row of zeros.
    """
    source, target = unit(source), unit(target)
    present = jnp.any(source != 0, axis=1), jnp.any(target != 0, axis=1)
    source_hubness = jnp.where(present[0], hubness(source, target, mask=present[1]), jnp.inf)
    target_hubness = jnp.where(present[1], hubness(target, source, mask=present[0]), jnp.inf)

    def granted(pairs: Array) -> Array:
        i, j = pairs.T
        csls = 2 * jnp.sum(source[i] * target[j], axis=1) - source_hubness[i] - target_hubness[j]
        return jnp.where(jnp.isfinite(csls), WEIGHT * jax.nn.sigmoid((csls - MIDPOINT) / SOFTNESS), 0)

    prior = in_blocks(granted, source.shape[1], jnp.column_stack([table.source.words, table.target.words]))
    return table._replace(prior=table.prior + prior.astype(table.prior.dtype))
