"""Random rows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jgalign.ops.promotion import usual_promotion


@usual_promotion
def sample_rows(key: PRNGKeyArray, count: int, size: int, present: Int[Array, ""] | None = None) -> Int[Array, " size"]:
    """`size` distinct rows out of `count`, each equally likely; all rows if there are fewer.

    One row comes from each of `size` stretches, which needs no sort. If only the first rows are `present`,
    later ones are taken only where those are too few.

    >>> sorted(sample_rows(jax.random.key(0), 3, 5).tolist())
    [0, 1, 2]
    """
    size = min(size, count)
    among = count if present is None else jnp.clip(present, size, count).astype(jnp.int32)
    # In whole numbers, the product of an index and a count would overflow.
    index = jnp.arange(size + 1, dtype=jnp.int32)
    wider = jnp.minimum((index.astype(jnp.float32) / size * (among % size)).astype(jnp.int32), among % size)
    edges = index * (among // size) + wider
    draws = (jax.random.bits(key, (size + 1,), jnp.uint32) >> 1).astype(jnp.int32)
    # Stretches differ in length by one; turning them all by a random amount evens the chances out.
    rows = edges[:-1] + draws[:-1] % jnp.diff(edges) - draws[-1] % among
    return rows % among
