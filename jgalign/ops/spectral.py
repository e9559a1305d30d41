"""Functions of a symmetric matrix's eigenvalues."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def matrix_powers(matrix: Float[Array, "d d"], exponents: tuple[float, ...]) -> Float[Array, "exponents d d"]:
    """A positive semi-definite matrix to each of `exponents`. Eigenvalues below the rounding error are raised to it.

    Unlike that of `eigh`, the derivative is finite where eigenvalues repeat.

    >>> matrix_powers(4 * jnp.eye(2), (0.5, -1.0)).round(3)[:, 0, 0].tolist()
    [2.0, 0.25]
    """
    values, axes = _spectrum(matrix)
    return matmul(axes * values ** jnp.array(exponents, values.dtype)[:, None, None], axes.T)


@matrix_powers.defjvp
@usual_promotion
def _powers_jvp(exponents: tuple[float, ...], primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # The divided differences (aᵖ - bᵖ) / (a - b) of Daleckii and Krein, written so that nothing cancels.
    values, axes = _spectrum(primals[0])
    powers = jnp.array(exponents, values.dtype)[:, None, None]
    gaps = jnp.log(values[:, None] / values)
    apart = jnp.where(gaps == 0, 1, gaps)
    slopes = values ** (powers - 1) * jnp.where(gaps == 0, powers, jnp.expm1(powers * apart) / jnp.expm1(apart))
    change = matmul(matmul(axes.T, (tangents[0] + tangents[0].T) / 2), axes)
    return matrix_powers(primals[0], exponents), matmul(matmul(axes, slopes * change), axes.T)


def _spectrum(matrix: Array) -> tuple[Array, Array]:
    values, axes = jnp.linalg.eigh(matrix)
    largest = jnp.where(values[-1] > 0, values[-1], 1)
    return jnp.maximum(values, 8 * jnp.finfo(values.dtype).eps * largest), axes


def principal_axes(points: Float[Array, "n d"], count: int) -> tuple[Float[Array, " count"], Float[Array, "d count"]]:
    """The `count` largest eigenvalues of pointsᵀ points, and their eigenvectors."""
    squares, axes = jnp.linalg.eigh(matmul(points.T, points))
    return squares[::-1][:count], axes[:, ::-1][:, :count]


def whitened(
    squares: Float[Array, " k"], axes: Float[Array, "d k"], whitening: Float[Array, ""] | float
) -> Float[Array, "d k"]:
    """`principal_axes`, scaled so that a `whitening` of 0 keeps their variances and 1 makes them equal."""
    # Whitening must not blow up an axis that holds nothing but rounding errors.
    squares = jnp.maximum(squares, 1e-3 * squares[0]) + jnp.finfo(squares.dtype).eps
    return axes * ((squares / squares.mean()) ** (-whitening / 2)).astype(axes.dtype)
