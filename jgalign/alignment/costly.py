"""The costly start, for pairs on which the cheap ones disagree: components are matched, and the map is grown."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgalign.alignment.cloud import FILE, Cloud, whitened_axes
from jgalign.alignment.components import component_start
from jgalign.alignment.config import Config
from jgalign.alignment.regions import grow
from jgalign.ops.normalise import unit
from jgalign.ops.orthogonal import nearest_orthogonal
from jgalign.ops.products import matmul

# The weakest principal axes are mostly noise, which whitening would blow up.
COMPONENT_SHARE = 0.7
# Words a side, as multiples of `Config.search_words`.
ANALYSED_WORDS, GROWN_WORDS = 2, 1.5
DIMENSION, WHITENING, ROUNDS = 100, 0.3, 80
# The weight of known pairs, beside that in a cheap start.
PULL = 0.25


def costly_start(
    key: PRNGKeyArray, source: Cloud, target: Cloud, anchors: Float[Array, "k k"], config: Config
) -> Float[Array, "k k"]:
    """A matrix M such that `source.points @ M @ target.points.T` roughly scores translations; see `coarse_start`."""
    component_key, grow_key = jax.random.split(key)
    x, y = (side.points(side.head(jnp.array(FILE), ANALYSED_WORDS * config.search_words)) for side in (source, target))
    dimension = min(source.embedding.mean.shape[1], target.embedding.mean.shape[1])
    cross = component_start(component_key, x, y, min(x.shape[1], int(COMPONENT_SHARE * dimension)))
    source_axes, target_axes = (whitened_axes(points, DIMENSION, WHITENING) for points in (x, y))
    words = int(GROWN_WORDS * config.search_words)
    x, y = unit(matmul(x[:words], source_axes)), unit(matmul(y[:words], target_axes))
    cross, pull = (matmul(matmul(source_axes.T, matrix), target_axes) for matrix in (cross, anchors))
    cross = grow(grow_key, x, y, cross + pull, PULL * pull, ROUNDS)
    return matmul(matmul(source_axes, nearest_orthogonal(cross)), target_axes.T)
