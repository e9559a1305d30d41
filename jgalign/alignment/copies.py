"""A side that holds a copy of the other side, as a translation does whose text is partly left in the original."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jgalign.alignment.matchers import closest
from jgalign.alignment.problem import Problem
from jgalign.alignment.status import Status
from jgalign.mapping import Mapping
from jgalign.ops.compiling import stage
from jgalign.ops.control import fori_loop
from jgalign.ops.normalise import average

ROUNDS = 10


@stage
def outside_copy(mapping: Mapping, status: Status, problem: Problem) -> tuple[Bool[Array, " n"], Bool[Array, " m"]]:
    """Both sides' masks without the copy that a `partial` map fits, which is on the side with the smaller share."""
    in_target = status.target_share < status.source_share
    return in_target | ~fitted_part(mapping, problem, 0), ~in_target | ~fitted_part(mapping, problem, 1)


def fitted_part(mapping: Mapping, problem: Problem, side: int) -> Bool[Array, " n"]:
    """The rows of the source, 0, or of the target, 1, in the part that a partial map fits.

    The part is one cluster of 2-means, which begins with the rows that lie nearer to the other side than most do.
    """
    cloud, other = problem.clouds[side], problem.clouds[1 - side]
    head = cloud.head(problem.config.search_words)
    others = other.points(other.head(problem.config.refine_words), mapping[1 - side])
    nearness = closest(cloud.points(head, mapping[side]).vectors, others).scores[:, 0]
    sample = cloud.points(head)

    def inside(vectors: Array, members: Array) -> Array:
        near, far = (
            jnp.sum((vectors - average(sample.vectors, sample.present & part)) ** 2, axis=1)
            for part in (members, ~members)
        )
        return near < far

    first = nearness > average(nearness, sample.present)
    members = fori_loop(0, ROUNDS, lambda _, members: inside(sample.vectors, members), first)
    return inside(cloud.points(jnp.arange(len(cloud.present))).vectors, members)
