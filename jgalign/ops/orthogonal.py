"""The orthogonal group O(d): projection onto it, and Procrustes."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jgalign.ops.control import at_least_once, for_device, some_turns
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion

# A singular value at rounding level grows by half each turn, so it reaches 1 well within this.
MAX_TURNS = 200
# Keeps the largest singular value clear of the point past which a scaled turn flips its sign.
HEADROOM = 1.001
# A turn scaled for a wider spectrum than this sends the largest singular values too near to zero.
MIN_FLOOR = 0.01
# Random directions in which orthogonality is checked; that all miss a fault is vanishingly unlikely.
PROBES = 8
# From this size on, products cost more than the bookkeeping that saves some of them, or than a check.
LARGE = 200
# Orthogonality is not worth checking until the smallest singular value is expected above this.
NEARLY_DONE = 0.9999
# An accelerator makes so many turns between checks, which is enough for a step of the search. Half of them serve
# the paper's steps, which have some slack.
UNCHECKED = 10


@jax.jit
@usual_promotion
def nearest_orthogonal(
    matrix: Float[Array, "d d"], *, floor: Float[Array, ""] | float = 0.0, slack: Float[Array, ""] | float = 0.0
) -> Float[Array, "d d"]:
    """The orthogonal matrix nearest to `matrix`: U Vᵀ of its SVD, found by matrix products alone.

    This is the Newton-Schulz iteration X ← a(3 - a²XXᵀ)X/2, with `a` fitted at each turn to the
    interval that holds the singular values (Chen and Chow 2014). A singular matrix has many nearest
    orthogonal matrices, and gets one of them. The derivative is finite at any invertible matrix,
    orthogonal ones included.

    Args:
        matrix: Any square matrix.
        floor: A guess at the smallest singular value. It changes the speed, not the result.
        slack: By how much the result's singular values may miss 1, in root mean square. Some slack saves a turn.

    >>> bool(jnp.allclose(nearest_orthogonal(jnp.diag(jnp.array([3.0, 0.5]))), jnp.eye(2), atol=1e-5))
    True
    """
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"matrix must be square, but has shape {matrix.shape}")
    return _polar(jnp.asarray(matrix), jnp.asarray(floor, matrix.dtype), jnp.asarray(slack, matrix.dtype))


@usual_promotion
def procrustes(source: Float[Array, "n d"], target: Float[Array, "n d"]) -> Float[Array, "d d"]:
    """The orthogonal R that minimises ||source @ R - target||, for paired rows.

    >>> x, quarter_turn = jnp.array([[1.0, 2.0], [3.0, -1.0]]), jnp.array([[0.0, 1.0], [-1.0, 0.0]])
    >>> bool(jnp.allclose(procrustes(x, x @ quarter_turn), quarter_turn, atol=1e-5))
    True
    """
    return nearest_orthogonal(matmul(source.T, target))


@jax.custom_jvp
@usual_promotion
def _polar(matrix: Array, floor: Array, slack: Array) -> Array:
    size, eps = len(matrix), float(jnp.finfo(matrix.dtype).eps)
    identity = jnp.eye(size, dtype=matrix.dtype)
    nearly_done = jnp.minimum(NEARLY_DONE, 1 - 2 * slack)

    def turn(x: Array, gram: Array, low: Array) -> tuple[Array, Array]:
        gain = jnp.sqrt(3 / (1 + low + low * low))
        low = jnp.minimum(1.5 * gain * low - 0.5 * (gain * low) ** 3, 1)
        # A turn leaves the singular values in [low, 1]; at the end that is centred on 1, which halves the error.
        centring = jnp.where(low > nearly_done, 2 / (1 + low), 1)
        return matmul(1.5 * gain * centring * identity - 0.5 * gain**3 * centring * gram, x), low

    def error(x: Array) -> Array:
        """An estimate of ||X Xᵀ - I||, at a small part of a turn's cost."""
        return jnp.linalg.norm(matmul(matmul(probes, x), x.T) - probes)

    def next_turn(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        x, low, _, turns = state
        x, low = turn(x, _gram(x), low)
        return x, low, low > nearly_done, turns + 1

    def until_check(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        # A loop and not a branch, whose two sides every run of a batch would pay for.
        x, low, _, turns = state
        x, low, _, turns = some_turns(
            lambda each: ~each[2] & (each[3] < MAX_TURNS) & ~jnp.isnan(each[1]),
            next_turn,
            (x, low, jnp.array(False), turns),
            UNCHECKED // (1 + (size >= LARGE)),
        )
        return x, low, error(x), turns

    # Zero is a fixed point of every turn; a generic nudge at rounding level leaves no singular value there.
    generic = np.random.default_rng(0).normal
    nudge = jnp.asarray(generic(size=(size, size)) * eps / size**0.5, matrix.dtype)
    probes = jnp.asarray(generic(size=(PROBES, size)) / PROBES**0.5, matrix.dtype)
    largest = jnp.max(jnp.abs(matrix))
    largest = jnp.where(largest == 0, 1, largest)
    x = matrix / largest + nudge
    gram = _gram(x)
    ceiling = HEADROOM * jnp.sqrt(jnp.linalg.norm(gram))
    x, low = turn(x / ceiling, gram / ceiling**2, jnp.clip(floor / (largest * ceiling), MIN_FLOOR, 1))
    tolerance = jnp.maximum(4 * eps * size, 2 * slack * size**0.5)
    start = x, low, jnp.array(jnp.inf, matrix.dtype), jnp.array(0)
    return at_least_once(lambda state: (state[2] > tolerance) & (state[3] < MAX_TURNS), until_check, start)[0]


def _gram(x: Array) -> Array:
    """X Xᵀ. Of a large one, a CPU mirrors a quarter and does not compute it."""
    if for_device(len(x) < LARGE, True):
        return matmul(x, x.T)
    half = len(x) // 32 * 16
    top, corner = matmul(x, x[:half].T), matmul(x[half:], x[half:].T)
    return jnp.concatenate([top, jnp.concatenate([top[half:].T, corner])], axis=1)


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
