"""The steps after the search: the refinement of the best start, and the verdict on it."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jgalign.alignment.problem import Problem
from jgalign.alignment.refinement import refine, refine_mixture, refine_transport
from jgalign.alignment.refinement.feedback import feed_back
from jgalign.alignment.rules import Code, Rule
from jgalign.alignment.schedule import Condition, ample_pairs, can_be_large, has_costly_starts, large
from jgalign.alignment.spelling import Spelling, with_guesses
from jgalign.alignment.state import Pairs, Refinement, State
from jgalign.alignment.status import Status
from jgalign.mapping import Mapping
from jgalign.ops.control import fetched, when

# A pair with less contrast than this is hard, and goes on gaining in a thorough refinement.
EASY_CONTRAST = 0.55
# The `rounds` and the `averaged` rounds of `refine_mixture` after the search.
MIXTURE_ROUNDS = 20, 20


class Finish(NamedTuple):
    """A step after the search. Its map is judged as it is, and becomes the result if that verdict is the best so far.

    Attributes:
        make: A function `(key, problem, state) -> Mapping`. The problem is as the best start saw it.
        needed: As in `Start`.
        order: Which of the clouds' `orders` stands for frequency in the verdict.
        name: What the progress line calls the step.
    """

    make: Partial
    needed: Condition
    order: int = 0
    name: str = "refinement"


def first_finish(make: Partial, name: str = "refinement") -> Finish:
    """The step that makes the first finished map."""
    return Finish(make, lambda *_: np.True_, name=name)  # type: ignore[arg-type]


def refinement(spelling: Callable[[], Spelling] | None) -> Finish:
    """The refinement of the best start."""
    return first_finish(Partial(functools.partial(_refined, spelling)))


def other_orders(problem: Problem) -> list[Finish]:
    """Verdicts on the same map under each other guess at the frequent rows, where the verdict cannot see all rows."""
    if max(len(cloud.present) for cloud in problem.clouds) <= problem.config.search_words:
        return []
    return [
        Finish(Partial(_unchanged), _if_undecided, order, name="verdict")
        for order in range(1, len(problem.source.orders))
    ]


def _unchanged(key: PRNGKeyArray, problem: Problem, state: State) -> Mapping:
    return state.mapping


def _if_undecided(state: State, problem: Problem) -> Bool[Array, ""]:
    status = state.status
    return (status.code != Code.NOT_FINITE.value) & ~status.matched & ~status.ordered


def refinement_for(suggested: Int[Array, ""], status: Status, samples: Bool[Array, ""], pairs: Int[Array, ""]) -> Array:
    """The `Refinement` for a start that `suggested` one, given its verdict and whether the sides are `samples`."""
    xp, (suggested, status, samples, pairs) = fetched((suggested, status, samples, pairs))
    hard = (status.contrast < EASY_CONTRAST) | (suggested == Refinement.THOROUGH.value)
    thorough = status.matched & hard & ~((pairs != Pairs.NONE.value) & ample_pairs(status))
    by_neighbours = xp.where(thorough, Refinement.THOROUGH.value, Refinement.NEIGHBOURS.value)
    mixture, transport = (suggested == each.value for each in (Refinement.MIXTURE, Refinement.TRANSPORT))
    for_samples = xp.where(
        transport | ~status.matched | (status.rule == Rule.CONFIRMED.value), Refinement.TRANSPORT.value, by_neighbours
    )
    return xp.where(samples, xp.where(mixture, suggested, for_samples), by_neighbours).astype(xp.int32)  # type: ignore[no-any-return]


def _refined(spelling: Callable[[], Spelling] | None, key: PRNGKeyArray, problem: Problem, state: State) -> Mapping:
    best, config = state.best, problem.config

    def chosen(refinement: Refinement) -> Bool[Array, ""]:
        return best.refinement == refinement.value

    def by_neighbours(key: PRNGKeyArray) -> Mapping:
        mapping = best.mapping
        if problem.geometry.on_sphere and can_be_large(problem):
            rough = _widened(mapping, problem.source.axes.shape[1])
            mapping = when(
                chosen(Refinement.MIXTURE), lambda key: refine_mixture(key, rough, problem, *MIXTURE_ROUNDS), key, rough
            )
        if problem.by_distance or not config.costly_starts:
            return refine(key, mapping, problem)
        return refine(key, mapping, problem, thorough=chosen(Refinement.THOROUGH))

    def by_transport(key: PRNGKeyArray) -> Mapping:
        return _widened(refine_transport(key, best.mapping, problem), problem.dimension)

    def fed_back(mapping: Mapping) -> Mapping:
        assert spelling is not None
        guessed = with_guesses(problem, spelling(), best.view.pairs != Pairs.SPELLED.value)
        return feed_back(mapping, guessed, spelling())

    if config.orthogonal or problem.by_distance:
        return by_neighbours(key)
    mapping = when(~chosen(Refinement.TRANSPORT), by_neighbours, key, None)
    mapping = when(chosen(Refinement.TRANSPORT), by_transport, key, mapping)
    if spelling is None or not has_costly_starts(problem):
        return mapping
    return when(chosen(Refinement.THOROUGH) & large(problem), fed_back, mapping, mapping)


def _widened(mapping: Mapping, width: int) -> Mapping:
    """`mapping` with more axes that hold zeros, so that all refinements take and give one shape."""
    xp, matrices = fetched([side.matrix for side in mapping])
    padded = (xp.pad(matrix, ((0, 0), (0, width - matrix.shape[1]))) for matrix in matrices)
    return Mapping(*(replace(side, matrix=matrix) for side, matrix in zip(mapping, padded, strict=True)))
