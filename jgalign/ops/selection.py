"""Selection by plain maxima. On a CPU, XLA vectorises those, but not its argmax or its top-k."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.ops.control import scan

# float32 holds every integer up to this.
MAX_LENGTH = 2**24
# `leading` takes a pass for each place, so XLA's top-k is faster for more places or longer rows than these. On short
# rows the passes would take longer to compile than they save.
MAX_PLACES, MIN_ROW, MAX_ROW = 32, 128, 512
# `leading` lists this many places more than it is asked for, which makes up for its rounding.
SPARE = 2


def first_largest(values: Float[Array, "... n"]) -> Int[Array, "..."]:
    """`argmax` along the last axis, by two plain maxima. A row with a NaN gives any index in range.

    >>> first_largest(jnp.array([[1.0, 3.0, 3.0]])).tolist()
    [1]
    """
    length = values.shape[-1]
    places = jnp.arange(length, dtype=jnp.float32 if length <= MAX_LENGTH else jnp.int32)
    beaten = values < values.max(axis=-1, keepdims=True)
    return -jnp.where(beaten, 1 - length, -places).max(axis=-1).astype(jnp.int32)


def leading(values: Float[Array, "rows n"], k: int) -> Int[Array, "rows k+spare"]:
    """The places of each row's `k` largest values, and perhaps of a few more. Of equal values the first ones count.

    A value's gap to the row's maximum, with its place in the last nine bits, makes a key that no other value has. Each
    pass takes the largest key under the one before. A wanted value is missed only if more than `SPARE` smaller ones
    have the same gap to within 1 part in 16,000. A NaN counts as largest.

    >>> leading(jnp.arange(200.0)[None] % 100, 3)[0, :3].tolist()
    [99, 199, 98]
    """
    length, limits = values.shape[1], jnp.finfo(jnp.float32)
    if jax.default_backend() != "cpu" or k > MAX_PLACES or not MIN_ROW <= length <= MAX_ROW:
        return jax.lax.top_k(values, k)[1]
    values = jax.lax.stop_gradient(values)
    gaps = values - jnp.where(values < jnp.inf, values, -jnp.inf).max(axis=1, keepdims=True)
    # Keys are negative and normal numbers, so a later place makes a smaller key.
    gaps = jnp.where(gaps < 0, jnp.maximum(gaps, limits.min), 0).astype(jnp.float32) - limits.tiny
    bits = (jax.lax.bitcast_convert_type(gaps, jnp.int32) & -MAX_ROW) | jnp.arange(length, dtype=jnp.int32)
    keys = jax.lax.bitcast_convert_type(bits, jnp.float32)

    def next_key(before: Array, _: None) -> tuple[Array, Array]:
        key = jnp.where(keys < before[:, None], keys, -jnp.inf).max(axis=1)
        return key, key

    chosen = scan(next_key, jnp.zeros(len(keys), jnp.float32), length=k + SPARE)[1]
    return jax.lax.bitcast_convert_type(chosen.T, jnp.int32) & (MAX_ROW - 1)
