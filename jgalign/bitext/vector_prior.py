"""Aligned embeddings as a prior on the translation table, for when parallel text is scarce."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.bitext.table import Table
from jgalign.ops.neighbours import csls, in_blocks
from jgalign.ops.promotion import usual_promotion
from jgalign.retrieval.sides import Side, comparable, exact_hubness, has_vector

# A pair's pseudo-count is WEIGHT * sigmoid((CSLS - MIDPOINT) / SOFTNESS). A typical close neighbour has a CSLS of 0.
MIDPOINT = 0.1
SOFTNESS = 0.04
WEIGHT = 3.0


@jax.jit
@usual_promotion
def with_vectors(table: Table, source: Float[Array, "v d"], target: Float[Array, "w d"]) -> Table:
    """`table` with a pseudo-count added to each pair, which grows with the CSLS of its two words' aligned vectors.

    There is a row for each word of the text's vocabularies. A word without a vector has a row of zeros.
    """
    x, y = comparable(Side(source, has_vector(source, "csls")), Side(target, has_vector(target, "csls")), "csls")
    source_hubness, target_hubness = exact_hubness(x, y), exact_hubness(y, x)

    def pseudo_counts(pairs: Array) -> Array:
        i, j = pairs.T
        scores = csls(jnp.sum(x.vectors[i] * y.vectors[j], axis=1), source_hubness[i], target_hubness[j])
        return jnp.where(x.present[i] & y.present[j], WEIGHT * jax.nn.sigmoid((scores - MIDPOINT) / SOFTNESS), 0)

    prior = in_blocks(pseudo_counts, source.shape[1], jnp.column_stack([table.source.words, table.target.words]))
    return table._replace(prior=table.prior + prior.astype(table.prior.dtype))
