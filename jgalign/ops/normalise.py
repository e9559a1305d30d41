"""Normalisation of rows and columns."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion


def lengths(vectors: Float[Array, "... d"]) -> Float[Array, "... 1"]:
    """Each row's length, with 1 for a zero row so that dividing by it is safe."""
    squares = jnp.sum(vectors * vectors, axis=-1, keepdims=True)
    return jnp.sqrt(jnp.where(squares == 0, 1, squares))


@usual_promotion
def unit(vectors: Float[Array, "... d"]) -> Float[Array, "... d"]:
    """Rows scaled to length 1. A zero row stays zero.

    >>> unit(jnp.array([[0.0, 4.0], [0.0, 0.0]])).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    return vectors / lengths(vectors)


def average(
    values: Float[Array, "n ..."], weights: Float[Array, "n ..."] | Bool[Array, "n ..."]
) -> Float[Array, "..."]:
    """The weighted mean of the rows, or 0 if they have no weight. A row of no weight may hold anything.

    >>> float(average(jnp.array([1.0, 5.0, jnp.inf]), jnp.array([True, True, False])))
    3.0
    """
    if weights.ndim == 1:
        # One product gives both sums, and compiles to far less code than two reductions do.
        columns = jnp.column_stack([values.reshape(len(values), -1), jnp.ones(len(values), values.dtype)])
        sums = matmul(weights.astype(values.dtype), jnp.where(weights[:, None] > 0, columns, 0))
        return (sums[:-1] / jnp.where(sums[-1] > 0, sums[-1], 1)).reshape(values.shape[1:])
    weights = weights.astype(values.dtype).reshape(weights.shape + (1,) * (values.ndim - weights.ndim))
    total = weights.sum(axis=0)
    return jnp.sum(jnp.where(weights > 0, values, 0) * weights, axis=0) / jnp.where(total > 0, total, 1)


def median(values: Float[Array, "n ..."], mask: Bool[Array, "n ..."]) -> Float[Array, "..."]:
    """Each column's lower median within `mask`, or 0 if that is empty.

    >>> float(median(jnp.array([9.0, 1.0, 5.0, 7.0]), jnp.array([True, True, True, False])))
    5.0
    """
    count = mask.sum()
    return jnp.where(count > 0, jnp.sort(jnp.where(mask, values, jnp.inf), axis=0)[(count - 1) // 2], 0)


def standardised(values: Float[Array, "n ..."], mask: Bool[Array, "n ..."] | None = None) -> Float[Array, "n ..."]:
    """Each column with mean 0 and standard deviation 1 within `mask`. A constant column stays near 0.

    >>> standardised(jnp.array([1.0, 5.0])).tolist()
    [-1.0, 1.0]
    """
    mask = jnp.ones(len(values), bool) if mask is None else mask
    mean = average(values, mask)
    floor = 1e-3 * jnp.abs(mean) + jnp.finfo(values.dtype).eps
    return (values - mean) / jnp.maximum(jnp.sqrt(average((values - mean) ** 2, mask)), floor)
