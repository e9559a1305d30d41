"""Self-learning for small samples in which no row has a partner: Wasserstein Procrustes on all rows at once.

Optimal transport uses every row of both sides equally. Unlike nearest neighbours, it cannot lay a large cluster on a
small one, and so its cost also tells which of several maps pairs the clusters rightly.
"""

import functools

import jax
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
# The entropy weight of each round's plan. Soft plans give the better map, and sharp ones tell maps apart.
EPSILONS, SHARP_EPSILONS = np.full(8, 0.07), np.geomspace(0.06, 0.02, 8)
# Each axis is weighted by its singular value to this power: during the rounds, and on each side of the result.
ROUND_POWER, FINAL_POWER = 0.3, 0.4


@usual_promotion
def refine_transport(key: PRNGKeyArray, mapping: Mapping, problem: Problem) -> Mapping:
    """The mapping that optimal transport between `Config.search_words` rows a side reaches from any `mapping`.

    >>> from jgalign import prepare
    >>> x = jax.random.exponential(jax.random.key(0), (300, 12)) ** 2
    >>> mapping = refine_transport(jax.random.key(1), Mapping.from_matrix(jnp.eye(12) + 0.1), prepare(x, x))
    >>> bool(jnp.sum(unit(mapping.map_source(x)) * unit(mapping.map_target(x)), axis=1).min() > 0.99)
    True
    """
    if problem.by_distance:
        raise ValueError("refine_transport needs the geometry SPHERE")
    return _refined(
        key, *refuse_gradients((mapping, problem), "refine_transport"), EPSILONS.astype(problem.source.axes.dtype)
    )[0]


def transport_closeness(mapping: Mapping, problem: Problem) -> Float[Array, ""]:
    """The mean cosine of a sharp transport plan, under the best map near `mapping`. Higher is better."""
    # Every map is measured on the same rows.
    return _refined(jax.random.key(0), mapping, problem, SHARP_EPSILONS.astype(problem.source.axes.dtype))[1]


@functools.partial(stage, effort="reduced")
def _refined(key: PRNGKeyArray, mapping: Mapping, problem: Problem, epsilons: np.ndarray) -> tuple[Mapping, Array]:
    frames, rows = mixture_frames(problem), problem.config.search_words
    x, y = (
        some_rows(key, cloud.points(cloud.head(problem.config.most_words), frame), rows)
        for cloud, frame in zip(problem.clouds, frames, strict=True)
    )
    known = known_moments(problem, frames)
    pull = 0 if known is None else known.cross
    cross = transported(x, y, first_cross(mapping, problem, frames), pull, epsilons, ROUND_POWER)
    return mapping_of(cross, frames, FINAL_POWER), summed_cosines(cross - pull) / jnp.maximum(
        x.present.sum(dtype=cross.dtype), 1
    )


def summed_cosines(cross: Float[Array, "k k"]) -> Float[Array, ""]:
    """The sum of the pairs' cosines under the best rotation, which is the nuclear norm of their cross-product."""
    return jnp.sum(cross * weighted_axes(cross, 0.0)[0])


def some_rows(key: PRNGKeyArray, side: Points, count: int) -> Points:
    """So many random rows of a side whose present rows come first."""
    rows = sample_rows(key, len(side.present), count, side.present.sum())
    return side._replace(vectors=side.vectors[rows], present=side.present[rows])


def transported(
    source: Points, target: Points, cross: Float[Array, "k k"], known: Array | int, epsilons: np.ndarray, power: float
) -> Float[Array, "k k"]:
    """The cross-product after a round for each of the `epsilons`. That of the `known` pairs is added in every round."""
    x, y = source.vectors, target.vectors

    def turn(carry: tuple[Array, Array], epsilon: Array) -> tuple[tuple[Array, Array], None]:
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
        scale = source.present.sum(dtype=x.dtype) / jnp.maximum(matched[:, -1].sum(), 1)
        return (scale * matmul(x.T, matched[:, :-1]) + known, transport.potential), None

    return scan(turn, (cross, jnp.zeros_like(y[:, 0])), jnp.asarray(epsilons, cross.dtype))[0][0]
