"""Self-learning for small samples in which no row has a partner: Wasserstein Procrustes on all rows at once.

Optimal transport uses every row of both sides equally. Unlike nearest neighbours, it cannot lay a large cluster on a
small one, and so its cost also tells which of several maps pairs the clusters rightly.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jgalign.alignment.points import Points
from jgalign.alignment.problem import Problem
from jgalign.alignment.refinement.loop import known_moments
from jgalign.alignment.refinement.mixture import first_cross, mapping_of, mixture_frames, weighted_axes
from jgalign.mapping import Mapping
from jgalign.ops.compiling import stage
from jgalign.ops.control import refuse_gradients, scan
from jgalign.ops.normalise import unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.sampling import sample_rows
from jgalign.ops.transport import sinkhorn

TOLERANCE, MAX_ITERATIONS = 0.3, 40
# The entropy weight of each round's plan.
EPSILONS = np.full(8, 0.07)
# An axis counts by this power of how much the sides agree on it: during the rounds, and on each side of the result.
ROUND_POWER, FINAL_POWER = 0.3, 0.4


@usual_promotion
@functools.partial(stage, effort="reduced")
def refine_transport(key: PRNGKeyArray, mapping: Mapping, problem: Problem) -> Mapping:
    """The mapping that optimal transport between `Config.search_words` rows a side reaches from any `mapping`.

    >>> import jax
    >>> from jgalign import prepare
    >>> x = jax.random.exponential(jax.random.key(0), (300, 12)) ** 2
    >>> mapping = refine_transport(jax.random.key(1), Mapping.from_matrix(jnp.eye(12) + 0.1), prepare(x, x))
    >>> bool(jnp.sum(unit(mapping.map_source(x)) * unit(mapping.map_target(x)), axis=1).min() > 0.99)
    True
    """
    if problem.by_distance:
        raise ValueError("refine_transport needs the geometry SPHERE")
    mapping, problem = refuse_gradients((mapping, problem), "refine_transport")
    frames, rows = mixture_frames(problem), problem.config.search_words
    x, y = (
        some_rows(key, cloud.points(cloud.head(problem.config.most_words), frame), rows)
        for cloud, frame in zip(problem.clouds, frames, strict=True)
    )
    known = known_moments(problem, frames)
    cross = first_cross(mapping, problem, frames)
    cross = transported(x, y, cross, 0 if known is None else known.cross, EPSILONS, ROUND_POWER)[0]
    return mapping_of(cross, frames, FINAL_POWER)


def some_rows(key: PRNGKeyArray, side: Points, count: int) -> Points:
    """So many random rows of a side whose present rows come first."""
    rows = sample_rows(key, len(side.present), count, side.present.sum())
    return side._replace(vectors=side.vectors[rows], present=side.present[rows])


def transported(
    source: Points, target: Points, cross: Float[Array, "k k"], known: Array | int, epsilons: np.ndarray, power: float
) -> tuple[Float[Array, "k k"], Float[Array, ""]]:
    """The cross-product after a round for each of the `epsilons`, and the mean cosine under the last plan.

    `known` is the cross-product of the known pairs, which count in both.
    """
    x, y = source.vectors, target.vectors

    def turn(carry: tuple[Array, Array], epsilon: Array) -> tuple[tuple[Array, Array], Array]:
        rotation = weighted_axes(carry[0], power)[0]
        transport = sinkhorn(
            -matmul(unit(matmul(x, rotation)), y.T),
            epsilon,
            source_mask=source.present,
            target_mask=target.present,
            warm_start=carry[1],
            tolerance=TOLERANCE,
            max_iterations=MAX_ITERATIONS,
        )
        # The column of ones gives the plan's mass, which is not exact before convergence.
        matched = transport.match(jnp.column_stack([y, jnp.ones_like(y[:, 0])]))
        cross = matmul(x.T, matched[:, :-1]) + known
        return (cross, transport.potential), jnp.sum(cross * rotation) / matched[:, -1].sum()

    (cross, _), fits = scan(turn, (cross, jnp.zeros_like(y[:, 0])), jnp.asarray(epsilons, cross.dtype))
    return cross, fits[-1]
