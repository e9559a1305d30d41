"""A side that falls into two parts, such as two languages in one vocabulary."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jgalign.alignment.matchers import closest
from jgalign.alignment.problem import Problem
from jgalign.mapping import Mapping
from jgalign.ops.compiling import stage
from jgalign.ops.normalise import average

ROUNDS = 10


@functools.partial(stage, static=("side",))
def fitted_part(mapping: Mapping, problem: Problem, side: int) -> Bool[Array, " n"]:
    """The rows of the source, 0, or the target, 1, in the part that a partial map fits.

    These are one of two means' clusters, which begin as the words that lie nearer to the other side than most do.
    """
    cloud, other = problem[:2][side], problem[:2][1 - side]
    head, words = cloud.head(problem.config.search_words), problem.config.refine_words
    scores = closest(
        cloud.points(head, mapping[side]).vectors, other.points(other.head(words), mapping[1 - side])
    ).scores
    sample = cloud.points(head)

    def inside(vectors: Array, members: Array) -> Array:
        near, far = (
            jnp.sum((vectors - average(sample.vectors, sample.present & part)) ** 2, axis=1)
            for part in (members, ~members)
        )
        return near < far

    first = scores[:, 0] > average(scores[:, 0], sample.present)
    members = jax.lax.fori_loop(0, ROUNDS, lambda _, members: inside(sample.vectors, members), first)
    return inside(cloud.points(jnp.arange(len(cloud.present))).vectors, members)
