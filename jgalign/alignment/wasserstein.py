"""Stochastic Wasserstein Procrustes (Grave, Joulin and Berthet 2019): lines 2-10 of Algorithm 1."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgalign.ops.normalise import lengths
from jgalign.ops.orthogonal import nearest_orthogonal
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.sampling import sample_rows
from jgalign.ops.transport import Transport, sinkhorn

# Sinkhorn's tolerance in the reference program of Grave et al.
TOLERANCE = 1e-3


class State(NamedTuple):
    """The rotation so far, and the optimiser's state."""

    rotation: Float[Array, "d d"]
    optimiser_state: optax.OptState


class Info(NamedTuple):
    """What one step saw, before its update.

    Attributes:
        similarity: The mean product of a rotated source row with its match; higher is better.
        iterations: Sinkhorn's iterations.
        converged: Whether Sinkhorn met its tolerance.
    """

    similarity: Float[Array, ""]
    iterations: Int[Array, ""]
    converged: Bool[Array, ""]


@usual_promotion
def init(rotation: Float[Array, "d d"], optimiser: optax.GradientTransformation) -> State:
    """The state from which `step` improves `rotation`."""
    return State(rotation, optimiser.init(rotation))


@usual_promotion
def update(
    state: State,
    source: Float[Array, "b d"],
    target: Float[Array, "c d"],
    optimiser: optax.GradientTransformation,
    *,
    epsilon: Float[Array, ""] | float = 0.05,
    extra_cost: Float[Array, "b c"] | None = None,
    source_mask: Bool[Array, " b"] | None = None,
    target_mask: Bool[Array, " c"] | None = None,
    tolerance: Float[Array, ""] | float = TOLERANCE,
    max_iterations: int = 1000,
    slack: Float[Array, ""] | float = 0.0,
) -> tuple[State, Info, Transport]:
    """Match two batches under the current rotation, then move the rotation toward that matching.

    The plan P is Sinkhorn's for the cost `extra_cost` - X R Yᵀ. The optimiser gets the gradient
    -Xᵀ P Y / b, and its result is projected onto O(d). `optax.sgd(500.0)` gives the paper's step.
    The masks, `tolerance` and `max_iterations` go to `sinkhorn`, and `slack` to `nearest_orthogonal`.
    """
    cost = matmul(matmul(source, -state.rotation), target.T)
    cost = cost if extra_cost is None else cost + extra_cost
    floor = -lengths(source)[:, 0] * lengths(target).max() if extra_cost is None else None
    transport = sinkhorn(
        cost,
        epsilon,
        source_mask=source_mask,
        target_mask=target_mask,
        floor=floor,
        tolerance=tolerance,
        max_iterations=max_iterations,
    )
    size = len(source) if source_mask is None else source_mask.sum(dtype=source.dtype)
    gradient = matmul(source.T, transport.match(target)) / -size
    change, optimiser_state = optimiser.update(gradient, state.optimiser_state, state.rotation)
    rotation = move(state.rotation, jnp.asarray(change), slack)
    info = Info(-matmul(gradient.ravel(), state.rotation.ravel()), transport.iterations, transport.converged)
    return State(rotation, optimiser_state), info, transport


def move(
    rotation: Float[Array, "d d"], change: Float[Array, "d d"], slack: Float[Array, ""] | float = 0.0
) -> Float[Array, "d d"]:
    """`rotation + change`, projected onto O(d)."""
    # A step that mostly agrees with the rotation leaves the smallest singular values near 1.
    return nearest_orthogonal(rotation + change.astype(rotation.dtype), floor=0.7, slack=slack)


@usual_promotion
def step(
    key: PRNGKeyArray,
    state: State,
    source: Float[Array, "n d"],
    target: Float[Array, "m d"],
    optimiser: optax.GradientTransformation,
    *,
    batch_size: int = 500,
    epsilon: Float[Array, ""] | float = 0.05,
) -> tuple[State, Info]:
    """Draw a batch from each side's unit, centred rows and `update` on them.

    >>> x = jnp.eye(4)
    >>> optimiser = optax.sgd(500.0)
    >>> state, info = step(jax.random.key(0), init(jnp.eye(4), optimiser), x, x[::-1], optimiser)
    >>> round(float(info.similarity), 2)
    1.0
    """
    source_rows, target_rows = sample_batches(key, len(source), len(target), batch_size)
    return update(state, source[source_rows], target[target_rows], optimiser, epsilon=epsilon)[:2]


def sample_batches(key: PRNGKeyArray, sources: int, targets: int, size: int) -> tuple[Array, Array]:
    """The rows of one batch from each side."""
    source_key, target_key = jax.random.split(key)
    return sample_rows(source_key, sources, size), sample_rows(target_key, targets, size)
