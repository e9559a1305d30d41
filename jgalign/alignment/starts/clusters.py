"""A start for samples in no order: each side is clustered by itself, and the clusters are matched as graphs.

The idea of matching k-means centres by their similarities is from Dar (2025) and Schnaus et al. (2026). Here the
clusters are many and small, and how alike their covariances are is a second relation.
"""

import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgalign.alignment.points import Points
from jgalign.alignment.problem import AXES, Problem
from jgalign.alignment.refinement.loop import known_moments
from jgalign.alignment.refinement.mixture import (
    BATCH_ROWS,
    CAPACITY,
    CLUSTER_ROWS,
    mapping_of,
    mixture_frames,
    refine_mixture,
)
from jgalign.alignment.refinement.transport import SHARP_EPSILONS, some_rows, summed_cosines, transported
from jgalign.alignment.starts.graph_matching import graduated_assignment
from jgalign.mapping import Mapping
from jgalign.ops.clustering import clusters_of, spherical_kmeans
from jgalign.ops.compiling import stage
from jgalign.ops.control import both_ways, when
from jgalign.ops.normalise import average, standardised, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion

# The matchings have these numbers of clusters, raised for a large sample, and at most this share of the rows.
CLUSTER_COUNTS, MAX_CLUSTER_SHARE = np.linspace(60, 200, 15).astype(np.int32), 0.75
KMEANS_TURNS = 4
# Covariances are compared in this many leading axes. Their relation weighs this much where clusters are large.
COVARIANCE_AXES, COVARIANCE_WEIGHT = 32, 1.0
# Known pairs lower the cost of matching two clusters by up to this much for each standard deviation of agreement.
# This many pairs have half of that effect.
PAIR_WEIGHT, HALF_EFFECT_PAIRS = 0.1, 10
# Each candidate is polished by Wasserstein Procrustes on this many rows.
POLISH_ROWS = 640
# The `rounds` and the `averaged` rounds of the mixture that grows a map.
GROWTH_ROUNDS = 50, 5


@usual_promotion
def cluster_start(key: PRNGKeyArray, problem: Problem, grow: Bool[Array, ""] | bool = False) -> Mapping:
    """Match many pairs of clusterings side by side, and make one map of them. Known pairs guide every matching.

    By default each matching is polished, and the one under which optimal transport is cheapest wins. With `grow`,
    which needs thousands of rows, the matchings are added up and `refine_mixture` follows.

    >>> from jgalign import prepare
    >>> x = jax.random.exponential(jax.random.key(0), (100, 12)) ** 2
    >>> mapping = cluster_start(jax.random.key(1), prepare(x, -x[::-1]))
    >>> bool(jnp.sum(unit(mapping.map_source(x)) * unit(mapping.map_target(-x)), axis=1).min() > 0.95)
    True
    """
    if problem.by_distance:
        raise ValueError("cluster_start needs the geometry SPHERE; use transport_start")
    rough = _matched(key, problem, grow)
    return when(grow, lambda key: refine_mixture(key, rough, problem, *GROWTH_ROUNDS), key, rough)


@functools.partial(stage, effort="reduced")
def _matched(key: PRNGKeyArray, problem: Problem, summed: Bool[Array, ""] | bool) -> Mapping:
    frames = Mapping(*(replace(frame, matrix=frame.matrix[:, : AXES // 2]) for frame in mixture_frames(problem)))
    x, y = (cloud.points(cloud.head(BATCH_ROWS), frame) for cloud, frame in zip(problem.clouds, frames, strict=True))
    known = known_moments(problem, frames)
    rows = jnp.minimum(x.present.sum(), y.present.sum()).astype(x.vectors.dtype)
    count = max(min(int(CLUSTER_COUNTS[-1]), int(MAX_CLUSTER_SHARE * min(len(x.present), len(y.present)))), 1)
    counts = jnp.maximum(CLUSTER_COUNTS.astype(rows.dtype), rows / CLUSTER_ROWS)
    counts = jnp.clip(jnp.minimum(counts, MAX_CLUSTER_SHARE * rows).astype(jnp.int32), 1, count)
    lives = jnp.arange(count) < counts[:, None]

    def graphs(keyed: tuple[PRNGKeyArray, Points], _: object) -> tuple[Array, Array]:
        keys = jax.random.split(keyed[0], len(lives))
        return jax.lax.map(lambda run: _graph(run[0], keyed[1], run[1], rows), (keys, lives))  # type: ignore[no-any-return]

    (left, first), (right, second) = both_ways(graphs, *zip(jax.random.split(key), (x, y), strict=True))
    costs = jnp.zeros((len(lives), count, count), rows.dtype)
    if known is not None:
        agreement = matmul(matmul(unit(left), known.cross), unit(right).mT)
        agreement = standardised(agreement.reshape(len(lives), -1).T, _pairs_of(lives).reshape(len(lives), -1).T)
        costs -= PAIR_WEIGHT * known.weight / (known.weight + HALF_EFFECT_PAIRS) * agreement.T.reshape(costs.shape)
    plans = jax.vmap(graduated_assignment)(first, second, costs, lives)
    crosses = matmul(left.mT, matmul(plans, right)) / counts[:, None, None].astype(rows.dtype)
    total = crosses.sum(axis=0)

    def best_polished(key: PRNGKeyArray) -> Array:
        source, target = (some_rows(key, side, POLISH_ROWS) for side in (x, y))

        def polish(cross: Array) -> tuple[Array, Array]:
            cross = transported(source, target, cross, 0 if known is None else known.cross, SHARP_EPSILONS, 0.0)
            return cross, summed_cosines(cross)

        polished, fits = jax.lax.map(polish, jnp.concatenate([crosses, total[None]]))
        return polished[fits.argmax()]

    cross, whole = when(jnp.logical_not(summed), best_polished, key, total), mixture_frames(problem)
    return mapping_of(jnp.pad(cross, (0, whole.source.matrix.shape[1] - len(cross))), whole)


def _pairs_of(live: Bool[Array, "... k"]) -> Bool[Array, "... k k"]:
    return live[..., None] & live[..., None, :]


def _graph(
    key: PRNGKeyArray, side: Points, live: Bool[Array, " k"], rows: Float[Array, ""]
) -> tuple[Float[Array, "k d"], Float[Array, "2 k k"]]:
    """One clustering's means, and how alike each two clusters are in their means and in their covariances."""
    count = len(live)
    labels = spherical_kmeans(key, side.vectors, side.present, live.sum(), count, KMEANS_TURNS)
    _, means, deviations = clusters_of(side.vectors, labels, count, CAPACITY)
    leading = deviations[..., :COVARIANCE_AXES]
    apart = _pairs_of(live) & ~jnp.eye(count, dtype=bool)

    def relation(features: Array) -> Array:
        centred = unit(features - average(features, live))
        return jnp.where(apart, standardised(matmul(centred, centred.T).ravel(), apart.ravel()).reshape(apart.shape), 0)

    # Clusters of one or two rows have no covariance to speak of.
    reliability = jnp.maximum(1 - live.sum(dtype=rows.dtype) / (MAX_CLUSTER_SHARE * jnp.maximum(rows, 1)), 0)
    covariances = unit(matmul(leading.mT, leading).reshape(count, -1))
    return means, jnp.stack([relation(means), COVARIANCE_WEIGHT * reliability * relation(covariances)])
