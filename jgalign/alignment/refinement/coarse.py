"""The refinement for spaces whose single rows do not correspond."""

import jax

from jgalign.alignment.fits import Moments, fit_reweighted
from jgalign.alignment.problem import Problem
from jgalign.alignment.refinement import loop
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.compiling import stage
from jgalign.ops.control import scan
from jgalign.ops.products import matmul
from jgalign.ops.transport import marginals, sinkhorn

# The plans' entropy weight, beside that of a start's, and how many are made.
BLUR, ROUNDS = 4, 3


@stage
def coarsened(mapping: Mapping, problem: Problem) -> Mapping:
    """The map fitted to plans so soft that only clusters match. The finer axes, which hold noise, lose their weight."""
    first = loop.init(mapping, problem._replace(dictionary=None), problem.config.start_words)
    x, y = first.spaces

    def turn(state: loop.State, _: None) -> tuple[loop.State, Mapping]:
        source, target = state.shared()
        cost = -matmul(source.vectors, target.vectors.T)
        transport = sinkhorn(cost, BLUR * problem.config.epsilon, source_mask=x.present, target_mask=y.present)
        masses = marginals(cost, x.present, y.present)
        maps = fit_reweighted(Moments.of_plan(x.vectors, y.vectors, transport.match(y.vectors), *masses))
        return state._replace(mapped=(maps.source.apply(x.vectors), maps.target.apply(y.vectors))), maps

    maps = jax.tree.map(lambda leaf: leaf[-1], scan(turn, first, length=ROUNDS)[1])
    return Mapping(*map(SpaceMap.followed_by, (x.frame, y.frame), maps))
