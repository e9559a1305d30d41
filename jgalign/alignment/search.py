"""The bookkeeping of starts: which comes next, which is the best so far, and when to stop."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgalign.alignment import verdict
from jgalign.alignment.evidence import enter, examine, unexamined
from jgalign.alignment.problem import Problem
from jgalign.alignment.refinement import loop
from jgalign.alignment.starts import Recipe, component_start, dictionary_start, patch_start, transport_start
from jgalign.alignment.status import Code, Rule, Status
from jgalign.mapping import Mapping, check_mapping
from jgalign.ops.compiling import stage
from jgalign.ops.control import blank, choose, fetched, repeat, when
from jgalign.settings import Progress, silent

Start = Callable[[PRNGKeyArray, Problem], Mapping]
# The transport starts in the order they are tried, each with its guess at the most frequent words.
RECIPES = (
    (0, Recipe()),
    (1, Recipe()),
    (0, Recipe(rank=0.0, profile=3.0, share=1.0)),
    (0, Recipe(share=1.0, whitening=0.4)),
    (0, Recipe(rank=0.0, profile=3.0, share=0.75)),
    (2, Recipe()),
    (0, Recipe(share=0.5, whitening=0.1)),
    (3, Recipe(share=0.56, whitening=0.25)),
    (1, Recipe(share=0.56, whitening=0.25)),
    (4, Recipe(share=0.56, whitening=0.25)),
)
# A pair with less contrast than this is hard, and goes on gaining in a thorough refinement.
EASY_CONTRAST = 0.55


class Attempt(NamedTuple):
    """How a start sees the problem: under which guess at the most frequent words, and whether with the known pairs."""

    guess: Int[Array, ""]
    heeds: Bool[Array, ""]


class State(NamedTuple):
    """What the starts so far have found.

    Attributes:
        starts: How many were made.
        mapping: What self-learning made of the best one.
        status: The verdict on that.
        attempt: How that start saw the problem.
        contrasts: Each start's contrast; later slots are 0.
        distances: How each start's self-learning converged; see `Plan.distance`.
    """

    starts: Int[Array, ""]
    mapping: Mapping
    status: Status
    attempt: Attempt
    contrasts: Float[Array, " slots"]
    distances: Float[Array, "slots rounds"]


class Slot(NamedTuple):
    """One start: its kind, as a place in `Schedule.kinds`, and what sets it apart from others of that kind."""

    kind: int | Array
    guess: int | Array = 0
    heeds: bool | Array = True
    recipe: Recipe = Recipe()


class Schedule(NamedTuple):
    """The kinds of start, each a function of a key, a problem and a `Recipe`, and all starts as one `Slot`."""

    kinds: tuple[Partial, ...]
    slots: Slot


def schedule(
    problem: Problem, initial: Mapping | None, starts: Sequence[Start] | None, counts: tuple[int, int]
) -> Schedule:
    """`initial`, and then the user's own `starts` or else ours. The sides have so many rows before their padding."""
    if not all(map(callable, starts or ())):
        raise TypeError("starts must be functions (key, problem) -> Mapping; a finished mapping goes in initial=")
    given = [] if initial is None else [Partial(_given, initial)]
    own = [
        Partial(_unpadded(counts), start if isinstance(start, Partial) else Partial(start)) for start in starts or ()
    ]
    kinds = [*given, *own]
    slots = [Slot(kind) for kind in range(len(kinds))]
    if starts is None:
        config, known = problem.config, problem.dictionary is not None
        if known:
            kinds.append(Partial(_plain, Partial(dictionary_start)))
            slots.append(Slot(len(kinds) - 1))
        if problem.by_distance:
            # Of two large clouds in no order, the innermost points have the most in common.
            kinds.append(Partial(_plain, Partial(patch_start)))
            slots.append(Slot(len(kinds) - 1, len(problem.source.orders) - 1))
        kinds.append(Partial(transport_start))
        # The known pairs may be wrong, so every other start does without them.
        for index in range(config.max_starts - known):
            again, place = divmod(index // (1 + known), len(RECIPES))
            guess, recipe = RECIPES[place]
            # Past the end of the table, the recipes come again in other numbers of components.
            recipe = recipe._replace(share=recipe.share * (1 - again % 6 / 16))
            slots.append(Slot(len(kinds) - 1, guess % len(problem.source.orders), index % 2 == 0, recipe))
        if costly_starts(problem, counts):
            kinds.append(Partial(_plain, Partial(component_start)))
            slots += [Slot(len(kinds) - 1, heeds=index % 2 == 0) for index in range(config.costly_starts)]
    if not slots:
        raise ValueError("starts is empty, and no initial mapping is given")
    return _packed(problem, kinds, slots)


def costly_starts(problem: Problem, counts: tuple[int, int]) -> int:
    """How many component starts sides of so many rows may get."""
    return problem.config.costly_starts * (min(counts) >= problem.config.start_words and not problem.by_distance)


def guided(problem: Problem, count: int) -> Schedule:
    """For pairs that are only guesses: a fit to them, and then so many component starts that heed them."""
    kinds = [Partial(_plain, Partial(start)) for start in (dictionary_start, component_start)]
    return _packed(problem, kinds, [Slot(0), *[Slot(1)] * count])


def _packed(problem: Problem, kinds: list[Partial], slots: list[Slot]) -> Schedule:
    dtypes = Slot(np.int32, np.int32, bool, Recipe(*[problem.source.axes.dtype] * len(Recipe._fields)))  # type: ignore[arg-type]
    return Schedule(tuple(kinds), jax.tree.map(lambda dtype, *column: np.array(column, dtype), dtypes, *slots))


def _given(mapping: Mapping, *_: object) -> Mapping:
    return mapping


def _plain(start: Start, key: PRNGKeyArray, problem: Problem, _: Recipe) -> Mapping:
    return start(key, problem)


@functools.cache
def _unpadded(counts: tuple[int, int]) -> Callable[..., Mapping]:
    """`_plain` for a user's start, which sees the rows as they were given."""
    return lambda start, key, problem, _: start(key, problem.cut(counts))


@stage
def seen(problem: Problem, attempt: Attempt) -> Problem:
    """The problem as an attempt sees it."""
    return problem.reordered(attempt.guess).heeding(attempt.heeds)


@stage
def init(key: PRNGKeyArray, problem: Problem, slots: Slot) -> State:
    """The state before any start."""
    evidence, mapping, distances = unexamined(key, problem)
    zero, record = jnp.zeros((), jnp.int32), jnp.tile(distances, (jnp.size(slots.kind), 1))
    status = blank(verdict.conclude, evidence)
    return State(
        zero, mapping, status._replace(code=zero + Code.FAILED.value), Attempt(zero, zero > 0), record[:, 0], record
    )


def run(
    key: PRNGKeyArray,
    problem: Problem,
    plan: Schedule,
    progress: Progress,
    state: State | None = None,
    until: int | None = None,
) -> State:
    """Make starts, from an earlier `state` if there is one, while they are needed or `until` so many are made."""

    def turn(state: State) -> State:
        if progress is not silent:
            progress("search", int(state.starts), len(state.contrasts))
        return step(key, state, problem, plan)

    if state is None:
        state = init(key, problem, plan.slots)
    most = len(state.contrasts) if until is None else until
    return repeat(lambda state: unfinished(state, problem, most), turn, state)


_fold_in = stage(jax.random.fold_in)


def step(key: PRNGKeyArray, state: State, problem: Problem, plan: Schedule) -> State:
    """Make the next start, self-learn from it, and judge the result."""
    _, (index, slots) = fetched((state.starts, plan.slots))
    slot = jax.tree.map(lambda column: column[index], slots)
    attempt, key = Attempt(slot.guess, slot.heeds), _fold_in(key, index)
    view = seen(problem, attempt)
    entered: Any = None
    for kind, start in enumerate(plan.kinds):

        def make(key: PRNGKeyArray, start: Partial = start) -> loop.State:
            mapping = start(key, view, slot.recipe)
            check_mapping(mapping, "what a start returns")
            return enter(mapping, view)

        entered = when(slot.kind == kind, make, key, entered)
    # The known pairs are evidence on every map, whether or not its start heeded them.
    evidence, mapping, distances = examine(key, entered, view._replace(dictionary=problem.dictionary), True)
    xp, (evidence, distances, contrasts, curves) = fetched((evidence, distances, state.contrasts, state.distances))
    # What goes on is the map that self-learning has made, so it is no fault of a start that it was a worse one.
    status = verdict.conclude(evidence._replace(kept=xp.ones_like(evidence.kept)))
    better = (index == 0) | (verdict.standing(status) > verdict.standing(state.status))
    best = choose(better, (mapping, status, attempt), (state.mapping, state.status, state.attempt))
    here = xp.arange(len(contrasts)) == index
    return State(
        index + 1, *best, xp.where(here, status.contrast, contrasts), xp.where(here[:, None], distances, curves)
    )


def _suffice(status: Status) -> Bool[Array, ""]:
    """Whether the known pairs hold, and are so many that a longer search or refinement has nothing to add."""
    return verdict.confirms(status) & (8 * status.pairs >= status.words)


def unfinished(state: State, problem: Problem, most: int) -> Bool[Array, ""]:
    """Whether another start is both needed and among the `most` that may be made."""
    _, (starts, status, finite) = fetched((state.starts, state.status, problem.finite))
    # A map that needs a witness may be only partly right, so the transport starts go on looking for a better one.
    settled = (status.contrast >= verdict.CLEAR_CONTRAST) | (status.rule == Rule.TIE_BROKEN.value) | _suffice(status)
    settled = status.aligned & (settled | (starts > problem.config.max_starts))
    return finite & ~settled & (starts < most)


def outcome(state: State, problem: Problem) -> tuple[Problem, Bool[Array, ""]]:
    """The problem as the refinement should see it, and whether a thorough one is worth its time."""
    _, (starts, status, (guess, heeds)) = fetched((state.starts, state.status, state.attempt))
    heeds = heeds & ~(status.aligned & status.disputed)
    hard = (status.contrast < EASY_CONTRAST) | (starts > problem.config.max_starts)
    return seen(problem, Attempt(guess, heeds)), status.aligned & hard & ~(heeds & _suffice(status))
