"""Random rows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jgalign.ops.compiling import stage

# `jax.random.fold_in` for loops on the host. As a stage it compiles faster, and the command can store its program.
fold_in = stage(jax.random.fold_in)


def sample_rows(key: PRNGKeyArray, count: int, size: int, present: Int[Array, ""] | None = None) -> Int[Array, " size"]:
    """`size` distinct rows out of `count`, each equally likely; all rows if there are fewer.

    This is stratified sampling, one row from each of `size` intervals, which needs no sort. `present` is the number of
    rows before the padding. Padding is drawn only if there are fewer than `size` other rows.

    >>> sorted(sample_rows(jax.random.key(0), 3, 5).tolist())
    [0, 1, 2]
    """
    size = min(size, count)
    among = count if present is None else jnp.clip(present, size, count).astype(jnp.int32)
    # The remainder is spread over the intervals in floating point, because index * remainder would overflow int32.
    index = jnp.arange(size + 1, dtype=jnp.int32)
    wider = jnp.minimum((index.astype(jnp.float32) / size * (among % size)).astype(jnp.int32), among % size)
    edges = index * (among // size) + wider
    draws = (jax.random.bits(key, (size + 1,), jnp.uint32) >> 1).astype(jnp.int32)
    # Intervals differ in length by one. A random cyclic shift gives every row the same chance.
    rows = edges[:-1] + draws[:-1] % jnp.diff(edges) - draws[-1] % among
    return rows % among
