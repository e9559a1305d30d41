"""CSLS for some of a large vocabulary's words, with exact hubness only for the targets that can still win.

A target's exact hubness takes a comparison with every source row. Its mean cosine with any ten source rows is a lower
bound on that, and so gives an upper bound on its CSLS. The search goes from cheap bounds to exact values:

1. A sample of the source gives every target a loose bound, by which each query gets a pool of promising targets.
2. The query's own neighbours in the source lie near those targets too, and give them a close bound.
3. The leaders of the pools get their exact hubness, a batch at a time, until no bound stands among the leaders.
4. If a target outside a pool could now pass that pool's leaders, the pools are drawn again.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.ops import control
from jgalign.ops.neighbours import CSLS_NEIGHBOURS, Neighbours, best_first, csls, in_blocks
from jgalign.ops.products import matmul
from jgalign.retrieval.sides import Side, exact_hubness, similarities

# With fewer pairs of rows than this, comparing them all takes less time than compiling this search.
MIN_PAIRS = 15_000**2
# The sample has a row for each wanted translation, but at least this many, and at most this share of the source.
MIN_SAMPLE, MAX_SAMPLE_SHARE = 240, 0.1
# A pool holds twice the wanted candidates, and this many more.
POOL_MARGIN = 64
# This many of a query's neighbours in the source give the close bounds.
LOCAL_ROWS = 256
# One pass over the source finds the exact hubness of at least and at most this many targets.
MIN_BATCH, MAX_BATCH = 64, 256
# This is more than the difference between two CSLS scores of unit vectors.
SCORE_RANGE = 8


class Progress(NamedTuple):
    """The state of the search.

    Attributes:
        hubness: Each target's hubness where it is `known`, and elsewhere a lower bound.
        known: Whether a target's hubness is exact.
        pool: Each query's most promising targets, with their similarities.
        outside: For each query, an upper bound on the score of any target outside its pool.
    """

    hubness: Float[Array, " m"]
    known: Bool[Array, " m"]
    pool: Neighbours
    outside: Float[Array, " q"]

    def scores(self) -> Float[Array, "q width"]:
        """Upper bounds on the pools' CSLS, less a constant for each query. They are exact for known targets."""
        return csls(self.pool.scores, 0, self.hubness[self.pool.indices])


def bounds_pay(queries: int, exact: int, sources: int, targets: int) -> bool:
    """Whether `bounded_search` is likely to be faster than finding every target's hubness.

    On word vectors it draws the pools about twice, and finds the hubness of up to two targets for each exact place.
    """
    passes_over_target = _sample_size(queries * exact, sources) + 2 * queries
    passes_over_source = queries + 2 * queries * exact + MIN_BATCH
    products = passes_over_target * targets + passes_over_source * sources
    return sources * targets >= MIN_PAIRS and products < 0.75 * sources * targets


def bounded_search(
    queries: Side, source: Side, target: Side, k: int, exact: int
) -> tuple[Neighbours, Float[Array, " m"]]:
    """Each query's `k` best targets by CSLS with their similarities, and the hubness by which they were ranked.

    The first `exact` places are those of a full comparison. Later ones may be ranked by their close bounds.
    """
    count, targets, dtype = len(queries.vectors), len(target.vectors), target.vectors.dtype
    width = min(2 * k + POOL_MARGIN, targets)
    batch = min(max(count * k, MIN_BATCH), MAX_BATCH, targets)
    pairs = similarities(queries, target, "csls")
    nearby = similarities(queries._replace(trait=None), source, "nn").top(LOCAL_ROWS).indices

    def leaders(state: Progress) -> tuple[Float[Array, " q"], Bool[Array, " q"]]:
        """Each query's lowest score in its first `exact` places, and whether any of those scores is only a bound."""
        indices, scores = best_first(state.pool.indices, state.scores(), exact)
        return scores.min(axis=1), jnp.any(~state.known[indices] & jnp.isfinite(scores), axis=1)

    def measure_batch(state: Progress) -> Progress:
        threshold, unsettled = leaders(state)
        # The unsettled queries' leaders come first, and then their runners-up. Other queries' fill what room is left.
        margins = state.scores() - jnp.where(jnp.isfinite(threshold), threshold, -SCORE_RANGE)[:, None]
        promise = jnp.where(unsettled[:, None], margins + SCORE_RANGE, margins)
        priority = jnp.full_like(state.hubness, -jnp.inf).at[state.pool.indices].max(promise)
        chosen = jax.lax.top_k(jnp.where(state.known, -jnp.inf, priority), batch)[1]
        hubness = state.hubness.at[chosen].set(exact_hubness(target.take(chosen), source))
        return state._replace(hubness=hubness, known=state.known.at[chosen].set(True))

    def search_pools(state: Progress) -> Progress:
        state = state._replace(pool=pairs.top(width, state.hubness))
        raised = state.hubness.at[state.pool.indices].max(_close_bounds(source, target, nearby, state.pool.indices))
        state = state._replace(
            hubness=jnp.where(state.known, state.hubness, raised), outside=state.scores().min(axis=1)
        )
        return control.while_loop(lambda state: leaders(state)[1].any(), measure_batch, state)

    first = Progress(
        hubness=_loose_bounds(source, target, _sample_size(count * exact, len(source.vectors))),
        known=jnp.zeros(targets, bool),
        pool=Neighbours(jnp.zeros((count, width), jnp.int32), jnp.zeros((count, width), dtype)),
        outside=jnp.full(count, jnp.inf, dtype),
    )
    state = control.while_loop(lambda state: jnp.any(leaders(state)[0] < state.outside), search_pools, first)
    places = jax.lax.top_k(state.scores(), k)[1]
    return Neighbours(*(jnp.take_along_axis(part, places, axis=1) for part in state.pool)), state.hubness


def _sample_size(wanted: int, sources: int) -> int:
    size = max(min(wanted, int(MAX_SAMPLE_SHARE * sources)), MIN_SAMPLE)
    return size - size % CSLS_NEIGHBOURS


def _loose_bounds(source: Side, target: Side, size: int) -> Float[Array, " m"]:
    """A lower bound on every target's hubness, from `size` evenly spread source rows.

    It takes the nearest row in each of ten groups, because a maximum is cheaper than a top-k.
    """
    sample = source.take(jnp.arange(size) * (len(source.vectors) // size))

    def block(vectors: Array) -> Array:
        cosines = jnp.where(sample.present, matmul(vectors, sample.vectors.T), -1)
        return cosines.reshape(len(vectors), CSLS_NEIGHBOURS, -1).max(axis=2).mean(axis=1)

    return in_blocks(block, size + target.vectors.shape[1], target.vectors)


def _close_bounds(
    source: Side, target: Side, nearby: Int[Array, "q l"], pools: Int[Array, "q width"]
) -> Float[Array, "q width"]:
    """A lower bound on the hubness of each pool's targets, from the source rows that are `nearby` its query."""

    def block(rows: Array, columns: Array) -> Array:
        cosines = matmul(target.vectors[columns], source.vectors[rows].mT)
        cosines = jnp.where(source.present[rows][:, None], cosines, -1)
        return jax.lax.top_k(cosines, CSLS_NEIGHBOURS)[0].mean(axis=2)

    return in_blocks(block, (nearby.shape[1] + pools.shape[1]) * target.vectors.shape[1], nearby, pools)
