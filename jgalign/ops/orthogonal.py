"""The orthogonal group O(d): projection onto it, and Procrustes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jgalign.ops.control import at_least_once, some_turns
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion

# A singular value at rounding level grows by half in each iteration, so it reaches 1 well within this many.
MAX_TURNS = 200
# Keeps the largest singular value below the point where a scaled iteration would flip its sign.
HEADROOM = 1.001
# An iteration that is scaled for a smaller singular value than this sends the largest ones too near to zero.
MIN_FLOOR = 0.01
# Orthogonality is checked in this many random directions, which are very unlikely all to miss an error.
PROBES = 8
# From this size on, matrix products dominate, so an accelerator checks twice as often.
LARGE = 200
# Orthogonality is not worth checking until the smallest singular value is expected above this.
NEARLY_DONE = 0.9999
# An accelerator makes this many iterations between checks, which is enough for a step of the search. Half as many are
# enough for the paper's steps, which allow some slack.
UNCHECKED = 10


@jax.jit
@usual_promotion
def nearest_orthogonal(
    matrix: Float[Array, "d d"], *, floor: Float[Array, ""] | float = 0.0, slack: Float[Array, ""] | float = 0.0
) -> Float[Array, "d d"]:
    """The orthogonal matrix nearest to `matrix`: U Vᵀ of its SVD, found by matrix products alone.

    This is the Newton-Schulz iteration X ← a(3 - a²XXᵀ)X/2, with `a` fitted at each step to the
    interval that holds the singular values (Chen and Chow 2014). A singular matrix has many nearest
    orthogonal matrices, and gets one of them. The derivative is finite at any invertible matrix,
    orthogonal ones included.

    Args:
        matrix: Any square matrix.
        floor: A guess at the smallest singular value. It changes the speed, not the result.
        slack: By how much the result's singular values may miss 1, in root mean square. Some slack saves a step.

    >>> bool(jnp.allclose(nearest_orthogonal(jnp.diag(jnp.array([3.0, 0.5]))), jnp.eye(2), atol=1e-5))
    True
    """
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"matrix must be square, but has shape {matrix.shape}")
    return _polar(jnp.asarray(matrix), jnp.asarray(floor, matrix.dtype), jnp.asarray(slack, matrix.dtype))


@jax.jit
@usual_promotion
def procrustes(source: Float[Array, "n d"], target: Float[Array, "n d"]) -> Float[Array, "d d"]:
    """The orthogonal R that minimises ||source @ R - target||, for paired rows.

    >>> x, quarter_turn = jnp.array([[1.0, 2.0], [3.0, -1.0]]), jnp.array([[0.0, 1.0], [-1.0, 0.0]])
    >>> bool(jnp.allclose(procrustes(x, x @ quarter_turn), quarter_turn, atol=1e-5))
    True
    """
    return nearest_orthogonal(matmul(source.T, target))


class _Iterate(NamedTuple):
    """The matrix so far, the expected lower bound on its singular values, and the number of iterations."""

    x: Array
    low: Array
    turns: Array


@jax.custom_jvp
def _polar(matrix: Array, floor: Array, slack: Array) -> Array:
    size, eps = len(matrix), float(jnp.finfo(matrix.dtype).eps)
    identity = jnp.eye(size, dtype=matrix.dtype)
    nearly_done = jnp.minimum(NEARLY_DONE, 1 - 2 * slack)

    def turn(x: Array, gram: Array, low: Array) -> tuple[Array, Array]:
        """One iteration, and the new lower bound on the singular values, which was `low`."""
        gain = jnp.sqrt(3 / (1 + low + low * low))
        low = jnp.minimum(1.5 * gain * low - 0.5 * (gain * low) ** 3, 1)
        # The singular values now lie in [low, 1]. Near the end, centring that interval on 1 halves the error.
        centring = jnp.where(low > nearly_done, 2 / (1 + low), 1)
        return matmul(1.5 * gain * centring * identity - 0.5 * gain**3 * centring * gram, x), low

    def error(x: Array) -> Array:
        """An estimate of ||X Xᵀ - I||, at a small part of an iteration's cost."""
        return jnp.linalg.norm(matmul(matmul(probes, x), x.T) - probes)

    def next_turn(state: _Iterate) -> _Iterate:
        x, low = turn(state.x, matmul(state.x, state.x.T), state.low)
        return _Iterate(x, low, state.turns + 1)

    def until_check(carry: tuple[_Iterate, Array]) -> tuple[_Iterate, Array]:
        # The check is in an outer loop and not in a `cond`, because under `vmap` a `cond` runs at every iteration.
        checked = carry[0]
        state = some_turns(
            lambda state: (state.turns == checked.turns) | ((state.low <= nearly_done) & (state.turns < MAX_TURNS)),
            next_turn,
            checked,
            UNCHECKED if size < LARGE else UNCHECKED // 2,
        )
        return state, error(state.x)

    # A singular value of 0 would stay 0. Random noise at the level of rounding makes all of them positive.
    generic = np.random.default_rng(0).normal
    nudge = jnp.asarray(generic(size=(size, size)) * eps / size**0.5, matrix.dtype)
    probes = jnp.asarray(generic(size=(PROBES, size)) / PROBES**0.5, matrix.dtype)
    largest = jnp.max(jnp.abs(matrix))
    largest = jnp.where(largest == 0, 1, largest)
    x = matrix / largest + nudge
    gram = matmul(x, x.T)
    ceiling = HEADROOM * jnp.sqrt(jnp.linalg.norm(gram))
    x, low = turn(x / ceiling, gram / ceiling**2, jnp.clip(floor / (largest * ceiling), MIN_FLOOR, 1))
    tolerance = jnp.maximum(4 * eps * size, 2 * slack * size**0.5)
    start = _Iterate(x, low, jnp.array(0)), jnp.array(jnp.inf, matrix.dtype)
    return at_least_once(lambda carry: (carry[1] > tolerance) & (carry[0].turns < MAX_TURNS), until_check, start)[0].x


@_polar.defjvp
@usual_promotion
def _polar_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    # With matrix = Q H, dQ = Q W where H W + W H = QᵀdM - dMᵀQ. That divides by sums of singular
    # values, where the derivative of an SVD divides by their differences.
    rotation = _polar(*primals)
    values, axes = jnp.linalg.eigh(matmul(rotation.T, primals[0]))
    turned = matmul(rotation, axes)
    change = matmul(matmul(turned.T, tangents[0]), axes)
    sums = values[:, None] + values
    solvable = sums > jnp.finfo(values.dtype).eps * values[-1]
    spin = (change - change.T) * jnp.where(solvable, 1 / jnp.where(solvable, sums, 1), 0)
    return rotation, matmul(matmul(turned, spin), axes.T)
