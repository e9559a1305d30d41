"""Exact CSLS for a few words, which needs the hubness only of candidates that can still win."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.ops.neighbours import CSLS_NEIGHBOURS, Neighbours, hubness, in_blocks
from jgalign.ops.normalise import lengths
from jgalign.ops.products import matmul

# The words, in each of ten groups, whose nearest bounds a candidate's hubness from below.
GROUP_WORDS = 24
# Candidates whose hubness is found in one pass over the vocabulary.
BATCH = 128
# All scores of the queries are held: 256 MB of them in float32.
MAX_SCORES = 2**26


def worth_pruning(queries: int, k: int, words: int, candidates: int) -> bool:
    """Whether so few translations are wanted that most candidates will be passed over."""
    few = 32 * max(queries * k, BATCH) <= candidates and queries * candidates <= MAX_SCORES
    return few and words >= 8 * CSLS_NEIGHBOURS * GROUP_WORDS


def best_less_hubness(
    scores: Float[Array, "q m"], candidates: Float[Array, "m d"], vocabulary: Float[Array, "n d"], k: int
) -> Neighbours:
    """The `k` largest of `scores - hubness(candidates, vocabulary)` in each row.

    Any ten words give a hubness that is too low, and so a score that is too high. The most hopeful candidates get
    their true hubness, until the best of every row all have it.
    """
    sample = vocabulary[:: len(vocabulary) // (CSLS_NEIGHBOURS * GROUP_WORDS)][: CSLS_NEIGHBOURS * GROUP_WORDS]
    sample = (sample / lengths(sample)).T

    def bound(block: Array) -> Array:
        nearest = matmul(block, sample).reshape(len(block), GROUP_WORDS, CSLS_NEIGHBOURS).max(axis=1)
        return nearest.mean(axis=1) / lengths(block)[:, 0]

    def turn(carry: tuple[Array, Array, Neighbours]) -> tuple[Array, Array, Neighbours]:
        hubs, known, best = carry
        # A query that has too few candidates with a score needs no more of them.
        hope = jnp.nan_to_num(scores - hubs - best.scores[:, -1:], nan=-jnp.inf, neginf=-jnp.inf).max(axis=0)
        chosen = jax.lax.top_k(jnp.where(known, -jnp.inf, hope), BATCH)[1]
        hubs = hubs.at[chosen].set(hubness(candidates[chosen], vocabulary))
        return hubs, known.at[chosen].set(True), _top(scores - hubs, k)

    def unsure(carry: tuple[Array, Array, Neighbours]) -> Array:
        _, known, best = carry
        return jnp.any(~known[best.indices] & jnp.isfinite(best.scores))

    hubs = in_blocks(bound, sample.shape[1], candidates)
    return jax.lax.while_loop(unsure, turn, (hubs, jnp.zeros(len(hubs), bool), _top(scores - hubs, k)))[2]


def _top(scores: Array, k: int) -> Neighbours:
    return Neighbours(*jax.lax.top_k(scores, k)[::-1])
