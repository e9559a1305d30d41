"""A start for hard pairs, which needs no order of rows: independent components are matched, and the map is grown."""

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from jgalign.alignment.fits import Moments, fit_rotation
from jgalign.alignment.matchers import soft_matches
from jgalign.alignment.problem import Problem
from jgalign.alignment.refinement.loop import init, known_moments, learn
from jgalign.alignment.refinement.splits import split_regions
from jgalign.alignment.starts.skewed_axes import matched_components
from jgalign.alignment.starts.transport import BATCH_SIZE
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.compiling import stage
from jgalign.ops.control import blank
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.spectral import principal_axes, whitened

# The weakest principal axes are mostly noise, which whitening would blow up.
COMPONENT_SHARE = 0.7
GROWTH_DIMENSION, GROWTH_WHITENING, GROWTH_ROUNDS = 100, 0.3, 80


@usual_promotion
@stage
def component_start(key: PRNGKeyArray, problem: Problem) -> Mapping:
    """Match the two sides' skewed axes, and grow that partly right map by self-learning with regions held out."""
    if problem.by_distance:
        raise ValueError("component_start needs the geometry SPHERE; use transport_start")
    component_key, growth_key = jax.random.split(key)
    words = problem.config.search_words
    x, y = problem.heads(2 * words)
    cross = matched_components(component_key, x, y, min(x.vectors.shape[1], int(COMPONENT_SHARE * problem.dimension)))
    left, right = (whitened(*principal_axes(side.vectors, GROWTH_DIMENSION), GROWTH_WHITENING) for side in (x, y))
    frames, cross = Mapping(x.frame.then(left), y.frame.then(right)), matmul(matmul(left.T, cross), right)
    if (known := known_moments(problem, frames)) is not None:
        cross += known.cross / jnp.maximum(known.weight, BATCH_SIZE)
    moments = blank(Moments.of, cross, cross, cross[0])._replace(cross=cross, weight=jnp.ones_like(cross[0, 0]))
    state = init(Mapping(*map(SpaceMap.followed_by, frames, fit_rotation(moments))), problem, 3 * words // 2, frames)
    return learn(growth_key, state, GROWTH_ROUNDS, soft_matches, fit_rotation, split_regions).last.mapping
