"""Numbers that describe a word and that no rotation changes, so that they compare across spaces."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.ops.neighbours import top_products
from jgalign.ops.normalise import standardised
from jgalign.ops.products import matmul

# The very first ranks differ little in how surely they match.
RANK_OFFSET = 20
PROFILE_NEIGHBOURS = 8


def rank_dispersion(count: int) -> Float[Array, " count"]:
    """The logarithm of frequency rank, whose spread over a few thousand words is about 1."""
    return jnp.log(jnp.arange(count) + float(RANK_OFFSET))


def profile(points: Float[Array, "n d"], raw: Float[Array, "n e"]) -> Float[Array, "n features"]:
    """Each point's distances to its nearest neighbours, its moments against all, and its raw length.

    These tell single points apart where one cloud is nearly a copy of the other.
    """
    squares = jnp.sum(points**2, axis=1)
    scores = top_products(points, points, PROFILE_NEIGHBOURS + 1, bias=-squares / 2).scores
    distances = jnp.sqrt(jnp.maximum(squares[:, None] - 2 * scores[:, 1:], 0))
    distances = jnp.pad(distances, ((0, 0), (0, PROFILE_NEIGHBOURS - distances.shape[1])))
    products = matmul(points, points.T)
    moments = [jnp.sqrt(jnp.mean(products**2, axis=1)), jnp.cbrt(jnp.mean(products**3, axis=1))]
    length = jnp.linalg.norm(raw - raw.mean(0), axis=1)
    # Distances to successive neighbours say much the same, so together they count as two features.
    return jnp.column_stack([standardised(distances) / 2, standardised(jnp.column_stack([*moments, length]))])


def dispersion_cost(source: Float[Array, "n f"], target: Float[Array, "m f"]) -> Float[Array, "n m"]:
    """Squared distances between descriptions, up to a constant in each row, which no plan depends on."""
    return jnp.sum(target**2, axis=1) + matmul(-2 * source, target.T)
