"""An argmax for inner loops. On a CPU, XLA does not vectorise its own, which is several times slower."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

# float32 holds every integer up to this.
MAX_LENGTH = 2**24


def first_largest(values: Float[Array, "... n"]) -> Int[Array, "..."]:
    """`argmax` along the last axis, by two plain maxima. A row with a NaN gives any index in range.

    >>> first_largest(jnp.array([[1.0, 3.0, 3.0]])).tolist()
    [1]
    """
    length = values.shape[-1]
    places = jnp.arange(length, dtype=jnp.float32 if length <= MAX_LENGTH else jnp.int32)
    beaten = values < values.max(axis=-1, keepdims=True)
    return -jnp.where(beaten, 1 - length, -places).max(axis=-1).astype(jnp.int32)
