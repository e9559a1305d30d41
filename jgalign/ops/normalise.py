"""Row normalisation."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def lengths(vectors: Float[Array, "... d"]) -> Float[Array, "... 1"]:
    """Each row's length, with 1 for a zero row so that dividing by it is safe."""
    squares = jnp.sum(vectors * vectors, axis=-1, keepdims=True)
    return jnp.sqrt(jnp.where(squares == 0, 1, squares))


def unit(vectors: Float[Array, "... d"]) -> Float[Array, "... d"]:
    """Rows scaled to length 1. A zero row stays zero.

    >>> unit(jnp.array([[0.0, 4.0], [0.0, 0.0]])).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    return vectors / lengths(vectors)
