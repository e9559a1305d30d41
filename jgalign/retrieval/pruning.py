"""Exact CSLS for a few words, which needs the hubness only of candidates that can still win."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.ops.neighbours import CSLS_NEIGHBOURS, Neighbours, in_blocks
from jgalign.ops.normalise import unit
from jgalign.ops.products import matmul
from jgalign.retrieval.shortlist import Side

# The words, in each of ten groups, whose nearest bounds a candidate's hubness from below.
GROUP_WORDS = 24
# Candidates whose hubness is found in one pass over the source.
BATCH = 64
# All scores of the queries are held: 256 MB of them in float32.
MAX_SCORES = 2**26


def worth_pruning(queries: int, k: int, words: int, candidates: int) -> bool:
    """Whether so few translations are wanted that most candidates will be passed over."""
    few = 64 * max(queries * k, BATCH) <= candidates and queries * candidates <= MAX_SCORES
    return few and words >= 8 * CSLS_NEIGHBOURS * GROUP_WORDS


def pruned_csls(source: Side, target: Side, rows: Int[Array, " q"], k: int, penalty: Array | float = 0) -> Neighbours:
    """The `k` best of the target for some `rows` of the source, by CSLS less a `penalty` for each pair.

    Any ten words give a hubness that is too low, and so a score that is too high. The most hopeful candidates get
    their true hubness, until the best of every row all have it. No copy of either side is made.
    """
    count = CSLS_NEIGHBOURS * GROUP_WORDS
    queries, sample = _directions(source, rows), _directions(source, jnp.arange(count) * (len(source[0]) // count))

    def first_look(vectors: Array, present: Array) -> tuple[Array, Array]:
        block = _directions((vectors, present))
        nearest = matmul(block, sample.T).reshape(len(block), GROUP_WORDS, CSLS_NEIGHBOURS).max(axis=1)
        return matmul(block, queries.T), nearest.mean(axis=1)

    cosines, hubs = in_blocks(first_look, count + sample.shape[1], *target)
    scores = jnp.where(target[1], 2 * cosines.T - _mean_of_nearest(cosines)[:, None] - penalty, -jnp.inf)

    def turn(carry: tuple[Array, Array, Neighbours]) -> tuple[Array, Array, Neighbours]:
        hubs, known, best = carry
        # A query that has too few candidates with a score needs no more of them.
        hope = jnp.nan_to_num(scores - hubs - best.scores[:, -1:], nan=-jnp.inf, neginf=-jnp.inf).max(axis=0)
        chosen = jax.lax.top_k(jnp.where(known, -jnp.inf, hope), BATCH)[1]
        batch = _directions(target, chosen).T
        cosines = in_blocks(lambda *block: matmul(_directions(block), batch), sum(batch.shape), *source)  # type: ignore[arg-type]
        hubs = hubs.at[chosen].set(_mean_of_nearest(cosines))
        return hubs, known.at[chosen].set(True), _top(scores - hubs, k)

    def unsure(carry: tuple[Array, Array, Neighbours]) -> Array:
        _, known, best = carry
        return jnp.any(~known[best.indices] & jnp.isfinite(best.scores))

    return jax.lax.while_loop(unsure, turn, (hubs, jnp.zeros(len(hubs), bool), _top(scores - hubs, k)))[2]


def _directions(side: Side, rows: Array | slice = slice(None)) -> Array:
    return unit(jnp.where(side[1][rows, None], side[0][rows], 0))


def _mean_of_nearest(cosines: Float[Array, "n q"]) -> Float[Array, " q"]:
    return jax.lax.top_k(cosines.T, CSLS_NEIGHBOURS)[0].mean(axis=1)


def _top(scores: Array, k: int) -> Neighbours:
    return Neighbours(*jax.lax.top_k(scores, k)[::-1])
