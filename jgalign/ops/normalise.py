"""Normalisation of rows and columns."""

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


def standardised(values: Float[Array, "n ..."]) -> Float[Array, "n ..."]:
    """Each column with mean 0 and spread 1. The rounding errors of a constant one are not blown up.

    >>> standardised(jnp.array([1.0, 5.0])).tolist()
    [-1.0, 1.0]
    """
    floor = 1e-3 * jnp.abs(values).mean(0) + jnp.finfo(values.dtype).eps
    return (values - values.mean(0)) / jnp.maximum(values.std(0), floor)
