"""The refinement of a hard pair, whose map goes on improving with more words, more rounds and soft matches."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jgalign.alignment import search, verdict
from jgalign.alignment.config import Config
from jgalign.alignment.matching import SoftMatching, soft_match
from jgalign.alignment.refinement import first_matrices, known_weights, pure_rotation
from jgalign.alignment.reweighting import Moments, Weighting
from jgalign.mapping import Mapping
from jgalign.ops.normalise import lengths, standardised, unit
from jgalign.ops.orthogonal import procrustes
from jgalign.ops.products import matmul

# Multiples of `Config.refine_words` and `Config.refine_rounds`.
WORDS, ROUNDS = 2, 10
IGNORED_SHARE, TRUST_POWER = 0.15, 0.5
# The rounds halve the source by each of this many bits of the row number in turn.
HALVINGS = 7
# A rare word's vector is noisy, so a word weighs 1 / (rank + offset) to this power.
RANK_OFFSET, RANK_POWER = 2000, 0.5
# Partners' log ranks correlate by more where both sides are in frequency order, and by 0.02 or less by chance.
ORDERED = 0.1
# Over this many rounds, the short refinement's weighting lets a noisy pair drift.
WEIGHTING = Weighting(correlation_power=0.85, dewhitening=0.55)


class _Round(NamedTuple):
    matrices: tuple[Array, Array]
    mapped: Array
    matching: SoftMatching


@jax.jit
def needed(state: search.State) -> Bool[Array, ""]:
    """Whether the search took costly starts, and succeeded. One that has failed is not worth the rounds."""
    return (state.evidence.starts > state.evidence.cheap_starts) & verdict.judge(state.evidence).aligned


@jax.jit
def refine(state: search.State, problem: search.Problem, config: Config) -> Mapping:
    """In place of `refinement.refine`, where it is `needed`."""
    source, target, dictionary = problem
    rotation, order = search.best(state)
    rows, columns = (side.head(order, WORDS * config.refine_words) for side in (source, target))
    x, y = source.normalised(rows), target.normalised(columns)
    every = jnp.ones(len(y), y.dtype)

    def moments(matching: SoftMatching) -> Moments:
        sums = matching.moments(x, y)
        if dictionary is None:
            return sums
        known = source.normalised(dictionary.source), target.normalised(dictionary.target)
        both: Moments = jax.tree.map(jnp.add, sums, Moments.of(*known, known_weights(dictionary).astype(x.dtype) / 2))
        return both

    def improve(index: Array, carry: _Round) -> _Round:
        matching = weighted_match(unit(carry.mapped), unit(matmul(y, carry.matrices[1])))
        odd = (jnp.arange(len(x)) >> (index % HALVINGS)) % 2 == 1
        halves = jax.lax.map(lambda kept: moments(matching.scaled(kept, every)), jnp.stack([~odd, odd]))
        matrices = jax.tree.map(lambda both: both.sum(0), halves).matrices(WEIGHTING)

        def mapped(half: Moments) -> Array:
            left, right = half.matrices(WEIGHTING)
            return matmul(x, matmul(left, procrustes(right, matrices[1])))

        # With this many parameters a word could be fitted to any partner, so it is mapped by the half it is not in.
        by_even, by_odd = jax.lax.map(mapped, halves)
        return _Round(matrices, jnp.where(odd[:, None], by_even, by_odd), matching)

    matrices = first_matrices(problem, rotation)
    mapped = matmul(x, matrices[0])
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(weighted_match, mapped, matmul(y, matrices[1])))
    rounds = ROUNDS * config.refine_rounds
    matrices, _, matching = jax.lax.fori_loop(0, rounds, improve, _Round(matrices, mapped, blank))
    if not config.orthogonal:
        return Mapping(source.frame._replace(matrix=matrices[0]), target.frame._replace(matrix=matrices[1]))
    partners = matching.times(unit(target.embedding.mean[columns]))
    return pure_rotation(source.embedding.mean[rows], partners, lengths(partners)[:, 0])


def weighted_match(source: Float[Array, "n d"], target: Float[Array, "m d"]) -> SoftMatching:
    """Soft matches between unit rows of one space, in which sure and frequent words weigh the most."""
    return by_frequency(soft_match(source, target, IGNORED_SHARE, TRUST_POWER))


def by_frequency(matching: SoftMatching) -> SoftMatching:
    """The matching with less weight on later rows, if partners' ranks show that the rows are in frequency order."""
    rows, columns = (
        jnp.log(jnp.arange(len(side), dtype=side.dtype) + RANK_OFFSET)
        for side in (matching.forward_weights, matching.backward_weights)
    )
    correlation = jnp.mean(standardised(rows) * standardised(columns[matching.forward[:, 0]]))
    power = RANK_POWER * (correlation >= ORDERED).astype(rows.dtype)
    return matching.scaled(*(jnp.exp(-power * (ranks - ranks.mean())) for ranks in (rows, columns)))
