"""Gaussians with a `factor` are aligned by their covariances if those agree, and else by their means alone.

The two need different geometries. Covariances turn with an affine map, and vectors such as words align better on the
sphere. So each has its own run of the driver, and the run on the means is exactly the one that points get.
"""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from jgalign.alignment.config import Config
from jgalign.alignment.geometry import GAUSSIAN
from jgalign.alignment.schedule import Start, given
from jgalign.alignment.state import State
from jgalign.alignment.verdict import standing
from jgalign.embedding import Embedding
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.control import choose, fetched
from jgalign.retrieval.covariances import have_factors

# Partners' covariances say something if their shapes correlate by this much, on rows that the fit left out.
MIN_AGREEMENT = 0.3


def covariance_config(source: Embedding, target: Embedding, config: Config) -> Config | None:
    """The settings of the run on the covariances, or None if there are none or the user has chosen a geometry."""
    if config.geometry is not None or not have_factors(source, target):
        return None
    return dataclasses.replace(config, geometry=GAUSSIAN)


def better_run(by_covariances: Callable[[Start], State], by_means: Callable[[], State], *, traced: bool) -> State:
    """The better of two runs. Unless the inputs are `traced`, the run on the means is made only if it is needed.

    Args:
        by_covariances: Runs the driver on the Gaussians, with a last start that is the result of `by_means`.
        by_means: Runs the driver on the means.
        traced: Whether the result's type must be known before the values are.
    """
    by_means = functools.cache(by_means)
    last = Partial(given, by_means().mapping) if traced else Partial(lambda *_: by_means().mapping)
    state = by_covariances(Start(last))
    _, status = fetched(state.status)
    informative = status.covariances >= MIN_AGREEMENT
    if not traced and informative and status.aligned:
        return state
    means = by_means()
    _, means_status = fetched(means.status)
    # Short of an aligned map, the two runs may pair the rows differently, and then the means are believed.
    better = status.aligned | (~means_status.matched & (standing(status) >= standing(means_status)))
    if not traced:
        return (state if informative and better else means)._replace(curves=state.curves)
    mapping, status = choose(
        informative & better, (_affine(state.mapping), status), (_affine(means.mapping), means_status)
    )
    masks = jax.tree.map(lambda mask: mask | (informative & better), means.best.view.masks)
    return State(means.best._replace(view=means.best.view._replace(masks=masks)), mapping, status, state.curves)


def _affine(mapping: Mapping) -> Mapping:
    """`mapping` with no normalisation of lengths. Directions are kept exactly for vectors of the mean length."""

    def affine(side: SpaceMap) -> SpaceMap:
        if not side.on_sphere:
            return side
        radius = jnp.sqrt(jnp.maximum(1 - jnp.sum(side.centre**2), jnp.finfo(side.centre.dtype).eps))
        return SpaceMap.affine(side.matrix / (side.length * radius), side.length * side.centre)

    return Mapping(*map(affine, mapping))
