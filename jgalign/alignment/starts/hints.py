"""Numbers that describe a word and that no rotation changes, so that they compare across spaces."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.alignment.matchers import closest
from jgalign.alignment.points import Points
from jgalign.ops.neighbours import CSLS_NEIGHBOURS
from jgalign.ops.normalise import average, standardised
from jgalign.ops.products import matmul


def log_ranks(points: Points) -> Float[Array, " n"]:
    """The logarithm of frequency rank, whose spread over a few thousand words is about 1."""
    # The very first ranks differ little in how surely they match.
    return jnp.log(jnp.arange(len(points.vectors), dtype=points.vectors.dtype) + 20)


def profile(points: Points, raw: Float[Array, "n e"]) -> Float[Array, "n features"]:
    """Each point's distances to its nearest neighbours, its moments against all, and its raw length.

    These tell single points apart where one cloud is nearly a copy of the other.
    """
    vectors, present = points.vectors, points.present
    scores = closest(vectors, points, CSLS_NEIGHBOURS - 1).scores[:, 1:]
    distances = jnp.sqrt(jnp.where(jnp.isfinite(scores), jnp.maximum(-scores, 0), 0))
    distances = jnp.pad(distances, ((0, 0), (0, CSLS_NEIGHBOURS - 2 - distances.shape[1])))
    products = matmul(vectors, vectors.T)
    moments = [jnp.sqrt(jnp.sum(products**2, axis=1)), jnp.cbrt(jnp.sum(products**3, axis=1))]
    others = jnp.column_stack([*moments, jnp.linalg.norm(raw - average(raw, present), axis=1)])
    # Distances to successive neighbours say much the same, so together they count as two features.
    return jnp.column_stack([standardised(distances, present) / 2, standardised(others, present)])


def hint_cost(source: Float[Array, "n f"], target: Float[Array, "m f"]) -> Float[Array, "n m"]:
    """Squared distances between descriptions, up to a constant in each row, which no plan depends on."""
    return jnp.sum(target**2, axis=1) + matmul(-2 * source, target.T)
