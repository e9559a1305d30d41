"""Self-learning of a rotation, and the same on a decoy to show what chance achieves."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.alignment.cloud import comparable
from jgalign.alignment.matching import match
from jgalign.ops.orthogonal import nearest_orthogonal
from jgalign.ops.products import matmul

# A decoy's row takes its coordinates from words within this many ranks of each other.
DECOY_WINDOW = 128
# Squared distances under this are rounding errors.
MIN_DISTANCE = 1e-5
# Chance moves the contrast of a few points by a lot, so it is shrunk by n / (n + this).
CHANCE_WORDS = 50
RECORDED_ROUNDS = 16


def decoy(points: Float[Array, "n d"]) -> Float[Array, "n d"]:
    """A cloud with the spectrum and the frequency trend of `points`, but none of its neighbourhoods.

    Each principal coordinate is shifted by its own number of rows.
    """
    count, dimension = points.shape
    shifts = jnp.arange(dimension) * max(1, min(count, DECOY_WINDOW) // dimension)
    return comparable(jnp.take_along_axis(points, (jnp.arange(count)[:, None] + shifts) % count, axis=0))


def self_learn(
    source: Float[Array, "n d"],
    target: Float[Array, "m d"],
    start: Float[Array, "d d"],
    anchors: Float[Array, "d d"],
    rounds: Int[Array, ""] | int,
) -> tuple[Float[Array, "d d"], Float[Array, ""], Float[Array, " rounds"]]:
    """Alternate between pairing mutual neighbours and Procrustes on the pairs, from the map `start`.

    `anchors` is what known pairs add to the mean of xᵀy over the source's words.

    Returns:
        The rotation, and its contrast: by how many nats a word its neighbours are closer than they
        get on a decoy of the target, under a Gaussian error in the cloud's effective dimension. Then
        the mean squared distance to them in each of the first rounds, and 0 after the last.
    """
    targets = jnp.stack([target, decoy(target)])

    def improve(index: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        rotation, learned, distances, curve = carry
        side = (index >= rounds).astype(jnp.int32)
        matching = match(comparable(matmul(source, rotation)), targets[side])
        mutual = matching.backward[matching.forward] == jnp.arange(len(source))
        cross = matmul(source.T, mutual[:, None] * targets[side][matching.forward]) / len(source)
        rotation = nearest_orthogonal(cross + jnp.where(side == 0, anchors, 0))
        curve = curve.at[index].set(jnp.where(side == 0, matching.distance, 0), mode="drop")
        return rotation, jnp.where(side == 0, rotation, learned), distances.at[side].set(matching.distance), curve

    # The decoy begins where the real target ends, so it needs fewer rounds.
    total = rounds + 2 + rounds // 4
    first = start, start, jnp.zeros(2, source.dtype), jnp.zeros(RECORDED_ROUNDS, source.dtype)
    _, learned, distances, curve = jax.lax.fori_loop(0, total, improve, first)
    real, chance = jnp.maximum(distances, MIN_DISTANCE)
    covariance = matmul(target.T, target)
    dimension = jnp.trace(covariance) ** 2 / jnp.maximum(jnp.sum(covariance**2), MIN_DISTANCE)
    words = min(len(source), len(target))
    return learned, dimension / 2 * jnp.log(chance / real) * (words / (words + CHANCE_WORDS)), curve
