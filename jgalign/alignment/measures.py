"""Measures of how well two sides correspond in one space. None of them needs a test lexicon."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.alignment.matchers import Plan, gaps
from jgalign.alignment.points import Points
from jgalign.alignment.starts.hints import log_ranks
from jgalign.ops.neighbours import CSLS_NEIGHBOURS, top_products
from jgalign.ops.normalise import average, standardised, unit
from jgalign.ops.products import matmul


def relative_gaps(
    side: Points, other: Points, nearest: Int[Array, "n k"], neighbours: Int[Array, "m l"]
) -> Float[Array, " n"]:
    """Each row's distance to its nearest row on the `other` side, over that row's distance to its own nearest one.

    The ratio is near 0 for a copy, and about 1 for another sample of the same cloud. `nearest` lists each row's
    candidates on the other side, and `neighbours` the candidates of the other side's rows among themselves.
    """
    own = gaps(other.vectors, other, neighbours)
    spacing = jnp.min(own, axis=1, where=own > 0, initial=jnp.inf)
    across = gaps(side.vectors, other, nearest)
    reach = spacing[jnp.take_along_axis(nearest, across.argmin(axis=1, keepdims=True), axis=1)[:, 0]]
    return jnp.where(side.present & jnp.isfinite(reach), jnp.sqrt(across.min(axis=1) / reach), jnp.inf)


def halves_correlation(
    side: Points, other: Points, axes: Float[Array, "2 d h"], own: Bool[Array, ""] | bool = False
) -> Float[Array, ""]:
    """The mean correlation of a row's cosines with its 20 nearest `other` rows, as two halves of the `axes` give them.

    The first half chooses the 20 rows. If only clusters match, their order in the second half is random, and the result
    is 0. `own` says that both sides are the same, so that a row is not its own neighbour.
    """
    (x, x_rest), (y, y_rest) = (unit(matmul(points.vectors, axes)) for points in (side, other))
    absent = jnp.where(other.present, 0, -jnp.inf).astype(x.dtype)
    rows, first = top_products(x, y, 2 * CSLS_NEIGHBOURS, bias=absent)
    second = jnp.sum(x_rest[:, None] * y_rest[rows], axis=-1)
    used = jnp.isfinite(first) & ~(own & (rows == jnp.arange(len(x))[:, None]))
    first, second = (unit(jnp.where(used, standardised(scores.T, used.T).T, 0)) for scores in (first, second))
    return average(jnp.sum(first * second, axis=1), side.present)


def rank_correlations(plan: Plan, source: Points, target: Points) -> Float[Array, " 2"]:
    """The correlation of mutual partners' log ranks, and their partial correlation given the runners-up's ranks.

    A wrong map can match frequent topics with frequent topics. That raises the correlation, but hardly the partial one.
    """
    rows, columns, partners = log_ranks(source), log_ranks(target), plan.forward[:, 0]
    paired = plan.mutual & source.present
    others = columns[plan.forward[:, 1:]].sum(axis=1), rows[plan.backward[partners, 1:]].sum(axis=1)
    table = jnp.where(paired[:, None], standardised(jnp.column_stack([rows, columns[partners], *others]), paired), 0)
    correlations = matmul(table.T, table) / jnp.maximum(paired.sum(dtype=table.dtype), 1)
    precision = jnp.linalg.inv(correlations + 1e-3 * jnp.eye(4, dtype=table.dtype))
    return jnp.stack([correlations[0, 1], -precision[0, 1] / jnp.sqrt(precision[0, 0] * precision[1, 1])])


def covered(sure: Bool[Array, " n"], side: Points, neighbours: Int[Array, "n k"]) -> Float[Array, ""]:
    """The share of rows with a `sure` row among their `neighbours`, over that share if sure rows lay at random."""
    dtype = side.vectors.dtype
    evenly = 1 - (1 - average(sure.astype(dtype), side.present)) ** neighbours.shape[1]
    found = average(sure[neighbours].any(axis=1).astype(dtype), side.present)
    return jnp.minimum(found / jnp.maximum(evenly, jnp.finfo(dtype).eps), 1)
