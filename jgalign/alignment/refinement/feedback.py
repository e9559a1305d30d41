"""The last refinement of a hard pair of vocabularies: fits to the translations that spelling helps to rank."""

import jax.numpy as jnp
from jaxtyping import Array

from jgalign.alignment.paired import fit
from jgalign.alignment.problem import Problem
from jgalign.alignment.spelling import Spelling
from jgalign.mapping import Mapping
from jgalign.ops.compiling import stage
from jgalign.ops.control import both_ways, choose, fori_loop
from jgalign.retrieval.ranking import Translations, rank

# The map is fitted to this many translations of each word, this many times.
PARTNERS, ROUNDS = 3, 3


@stage
def feed_back(mapping: Mapping, problem: Problem, spelling: Spelling) -> Mapping:
    """The map fitted to the problem's pairs, and to both sides' likely translations weighted by their confidence.

    A word that both sides have may be untranslated text, which would pull the map further towards itself in each
    round. So such a pair keeps the weight that it has under the first map.
    """
    assert problem.dictionary is not None
    known = problem.dictionary
    source, target = (cloud.embedding.mean for cloud in problem.clouds)
    heads = [cloud.head(2 * problem.config.refine_words) for cloud in problem.clouds]

    def translations(side: tuple[Array, Array], other: tuple[Array, Array]) -> Translations:
        criterion = problem.geometry.criterion
        return rank(side[0], other[0], k=PARTNERS, words=(side[1], other[1]), criterion=criterion).if_aligned

    def turn(index: Array, carry: tuple[Mapping, Array]) -> tuple[Mapping, Array]:
        mapping, twin_weights = carry
        forward, backward = both_ways(
            translations,
            (mapping.map_source(source[heads[0]]), spelling.letters[0][heads[0]]),
            (mapping.map_target(target[heads[1]]), spelling.letters[1][heads[1]]),
        )
        each = forward.indices.shape[1], backward.indices.shape[1]
        rows = jnp.concatenate([known.source, heads[0].repeat(each[0]), heads[0][backward.indices.ravel()]])
        columns = jnp.concatenate([known.target, heads[1][forward.indices.ravel()], heads[1].repeat(each[1])])
        known_weights = known.known & (spelling.twins[known.source] != known.target)
        weights = jnp.concatenate([known_weights, forward.confidence.ravel(), backward.confidence.ravel()])
        twins = spelling.twins[rows] == columns
        first_weights = jnp.zeros_like(twin_weights).at[rows].add(weights * twins)
        twin_weights = jnp.where(index == 0, first_weights, twin_weights)
        rows, columns = jnp.concatenate([rows, heads[0]]), jnp.concatenate([columns, spelling.twins[heads[0]]])
        weights = jnp.concatenate([weights * ~twins, twin_weights[heads[0]]])
        fitted = fit(source[rows], target[columns], weights, geometry=problem.geometry)
        return choose(weights.any(), fitted, mapping), twin_weights

    return fori_loop(0, ROUNDS, turn, (mapping, jnp.zeros_like(source[:, 0])))[0]
