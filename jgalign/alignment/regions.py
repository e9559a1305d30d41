"""Self-learning that grows a map which is only partly right.

In plain self-learning a wrongly matched topic pulls the map towards itself, and so stays matched. Here the source
is cut into regions and those into two halves, afresh in each round, and each half is translated by a map that was
fitted to the other half alone. A match then lasts only if the rest of the space bears it out.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgalign.alignment.matching import IGNORED_SHARE, soft_match
from jgalign.alignment.wasserstein import sample_rows
from jgalign.ops.normalise import unit
from jgalign.ops.products import matmul

REGIONS = 80
# An axis counts by this power of how much the pairs agree on it.
STRENGTH_POWER = 0.2
# The surest matches lead the way. In the last rounds all weigh alike, so that starts which found one map agree.
EVEN_ROUNDS = 8


def grow(
    key: PRNGKeyArray,
    source: Float[Array, "n d"],
    target: Float[Array, "m d"],
    cross: Float[Array, "d d"],
    anchors: Float[Array, "d d"],
    rounds: int,
) -> Float[Array, "d d"]:
    """Improve `cross`, a guess at the mean of xᵀy over translations, to which known pairs add `anchors`."""

    def halve(key: PRNGKeyArray) -> Array:
        centres = source[sample_rows(key, len(source), min(REGIONS, len(source)))]
        return matmul(source, centres.T).argmax(axis=1)[:, None] % 2 == 0

    def improve(index: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        even, from_even, from_odd = carry
        x = jnp.where(even, matmul(source, _maps(from_odd)[0]), matmul(source, _maps(from_even)[0]))
        y = matmul(target, _maps(from_even + from_odd)[1])
        matching = soft_match(unit(x), unit(y), IGNORED_SHARE, (index < rounds - EVEN_ROUNDS).astype(x.dtype))
        partners = matching.times(target) * (2 / (len(source) + len(target)))
        even = halve(jax.random.fold_in(key, index))
        return even, matmul(source.T, even * partners) + anchors, matmul(source.T, ~even * partners) + anchors

    _, from_even, from_odd = jax.lax.fori_loop(0, rounds, improve, (jnp.zeros((len(source), 1), bool), cross, cross))
    return from_even + from_odd


def _maps(cross: Float[Array, "d d"]) -> tuple[Float[Array, "d d"], Float[Array, "d d"]]:
    """What takes the source and the target into one space, in which weak axes of `cross` count for less."""
    squares, axes = jnp.linalg.eigh(matmul(cross.T, cross))
    squares = jnp.maximum(squares / (squares[-1] + jnp.finfo(cross.dtype).tiny), 1e-6)
    target = matmul(axes * squares ** (STRENGTH_POWER / 2), axes.T)
    return matmul(cross, matmul(axes * squares ** ((STRENGTH_POWER - 1) / 2), axes.T)), target
