"""The one loop under every way to align: each step makes a map, the map is examined, and the best one is kept.

On concrete values this is a Python loop over compiled stages, and only the stages that the run reaches are compiled.
Under a transformation it is one `fori_loop`, in whose body each stage appears once. The loop's index is the same for
all runs of a `vmap`, so a step runs only its own stage, and is skipped if no run needs it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jgalign.alignment import verdict
from jgalign.alignment.copies import outside_copy
from jgalign.alignment.evidence import Examined, enter, every_other, examine, trial_frames
from jgalign.alignment.finishes import Finish, refinement_for
from jgalign.alignment.problem import Dictionary, Problem
from jgalign.alignment.refinement import loop
from jgalign.alignment.refinement.transport import transport_closeness
from jgalign.alignment.regions import RegionalFit, regional_fit
from jgalign.alignment.rules import MIN_RANKS, Rule
from jgalign.alignment.schedule import Start
from jgalign.alignment.spelling import Spelling, with_guesses
from jgalign.alignment.state import Best, Curves, Pairs, Refinement, State, View
from jgalign.alignment.status import Status, no_status
from jgalign.mapping import Mapping, check_mapping
from jgalign.ops.compiling import foresee
from jgalign.ops.control import blank, choose, fetched, finite_only, fori_loop, pick, traced, when
from jgalign.ops.sampling import fold_in
from jgalign.settings import Progress, silent

# Gives the `Spelling`, which on the host is computed only if a step needs it.
LazySpelling = Callable[[], Spelling]


def run(
    key: PRNGKeyArray,
    problem: Problem,
    starts: Sequence[Start],
    finishes: Sequence[Finish],
    spelling: LazySpelling | None = None,
    progress: Progress = silent,
) -> State:
    """Make the starts that are needed, and then the finishes. The first finish must always be needed."""
    steps: list[Start | Finish] = [*starts, *finishes]
    state = _first_state(problem, starts)

    def turn(index: Int[Array, ""] | int, state: State) -> State:
        needed = pick(index, [Partial(step.needed) for step in steps], lambda needed: needed(state, problem))
        # Input that is not finite skips the starts. The finishes still run, and report it.
        needed &= fetched(problem.finite)[1] | (index >= len(starts))
        return when(needed, lambda key: _step(key, index, steps, state, problem, spelling, progress), key, state)

    if traced((key, problem, starts)):
        seen = _seen(problem, state.best.view, spelling)[0]
        state = state._replace(mapping=blank(finishes[0].make, key, seen, state))
        state = fori_loop(0, len(steps), turn, state)
    else:
        foresee(lambda: _easy_run(key, problem, starts, finishes[0], state))
        for index in range(len(steps)):
            state = turn(index, state)
    status = state.status._replace(starts=state.curves.made.sum(dtype=np.int32))
    return state._replace(mapping=finite_only(state.mapping), status=status)


def _easy_run(key: PRNGKeyArray, problem: Problem, starts: Sequence[Start], finish: Finish, state: State) -> None:
    """For `foresee`: call the stages of the first start and, if the rows are in order, those of its refinement."""
    if (first := next((start for start in starts if start.needed(state, problem)), None)) is None:
        return
    entered = enter(first.make(fold_in(key, np.int32(0)), problem), problem)
    examined = examine(key, entered, problem, problem.dictionary, np.True_)  # type: ignore[arg-type]
    if problem.ordered:
        state = state._replace(best=state.best._replace(mapping=examined.mapping))
        enter(finish.make(key, problem, state), problem)


def _first_state(problem: Problem, starts: Sequence[Start]) -> State:
    dtype, count = problem.source.axes.dtype, len(starts)
    mapping = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(trial_frames, problem))
    status = no_status(dtype)
    source_mask, target_mask = (np.ones(len(cloud.present), bool) for cloud in problem.clouds)
    masks = (source_mask, target_mask) if any(start.without_copy for start in starts) else None
    view: Any = np.int32(0), np.int32(Pairs.GIVEN), masks
    curves: Any = np.zeros(count, bool), np.zeros(count, dtype), np.zeros((count, loop.CURVE_ROUNDS), dtype)
    best: Any = mapping, status, np.array(-np.inf, dtype), View(*view), np.int32(Refinement.NEIGHBOURS)
    return State(Best(*best), mapping, status, Curves(*curves))


def _step(
    key: PRNGKeyArray,
    index: Int[Array, ""] | int,
    steps: Sequence[Start | Finish],
    state: State,
    problem: Problem,
    spelling: LazySpelling | None,
    progress: Progress,
) -> State:
    """Make one step's map, examine it, and update the state."""
    xp = jnp if traced(index) else np

    def field(name: str, dtype: type = bool) -> Any:
        """The step's field of this name, or 0 if that kind of step has none."""
        return xp.asarray([getattr(step, name, 0) for step in steps], dtype)[index]

    best, starts = state.best, len(state.curves.made)
    is_start, order = xp.asarray(index < starts), field("order", np.int32)
    if not traced(index):
        progress(*(("search", index, starts) if is_start else (steps[int(index)].name, 0, 1)))  # type: ignore[union-attr,arg-type]
    key = choose(is_start, fold_in(key, state.curves.made.sum(dtype=np.int32)), key)

    # A start sees the problem in its own way, and a finish as the best start did.
    masks = jax.tree.map(xp.ones_like, best.view.masks)
    if masks is not None:
        masks = when(
            field("without_copy"), lambda partial: outside_copy(partial, best.status, problem), best.mapping, masks
        )
    view = choose(is_start, View(order, field("pairs", np.int32), masks), best.view)
    seen, dictionary = _seen(problem, view, spelling)
    # `seen` is already in the view's order, from which this goes on to the step's own.
    judged = seen.reordered(order - view.order)

    def make(option: Partial) -> tuple[tuple[Array, ...], Mapping]:
        made, finished = option(key, seen, state)
        return enter(made, judged), finished

    makers = [Partial(_start if isinstance(step, Start) else _finish, step.make) for step in steps]
    entered, finished = pick(index, makers, make)
    if not (traced(index) or is_start):
        progress("verdict", 0, 1)
    suggested = xp.where(is_start, field("refinement", np.int32), best.refinement)
    for_samples = (suggested == Refinement.MIXTURE.value) | (suggested == Refinement.TRANSPORT.value)
    examined, status, samples = _judge(
        key, entered, judged, dictionary, view._replace(order=order), is_start, for_samples
    )
    evidence, learned, distances = examined

    # Once the geometry alone accepts a map, its refinement uses all known pairs, or none if they contradict it.
    accepted = status.matched & (status.rule != Rule.CONFIRMED.value)
    pairs = xp.where(accepted & (view.pairs == Pairs.HALF.value), np.int32(Pairs.GIVEN), view.pairs)
    pairs = xp.where(accepted & status.disputed, np.int32(Pairs.NONE), pairs)
    closeness = xp.zeros_like(evidence.far)
    if problem.geometry.on_sphere:
        closeness = when(
            is_start & samples & ~accepted, lambda learned: transport_closeness(learned, seen), learned, closeness
        )
    standing = verdict.start_standing(status, evidence.far, closeness)
    refinement = refinement_for(suggested, status, samples, pairs)
    candidate = Best(learned, status, standing, view._replace(pairs=pairs), refinement)
    better_start = ~state.curves.made.any() | (standing > best.standing)
    # The first finish has no earlier map to beat.
    better_finish = (index == starts) | (verdict.standing(status) > verdict.standing(state.status))
    here = xp.arange(starts) == index
    return State(
        choose(is_start & better_start, candidate, best),
        *choose(~is_start & better_finish, (finished, status), (state.mapping, state.status)),
        Curves(
            state.curves.made | here,
            xp.where(here, status.contrast, state.curves.contrast),
            xp.where(here[:, None], distances, state.curves.distance),
        ),
    )


def _judge(
    key: PRNGKeyArray,
    entered: tuple[Array, ...],
    problem: Problem,
    dictionary: Dictionary | None,
    view: View,
    is_start: Bool[Array, ""],
    for_samples: Bool[Array, ""],
) -> tuple[Examined, Status, Bool[Array, ""]]:
    """The evidence and the verdict on a map, and whether the sides are samples whose rows have no exact partners.

    The `dictionary` is evidence whether or not the `view` used it. `for_samples` marks the map of a cluster start.
    """
    evidence, learned, distances = examine(key, entered, problem, dictionary, is_start)
    xp, (evidence, distances) = fetched((evidence, distances))
    # In a file with no order, a map that was fitted to the first rows would create a correlation of ranks.
    ranked = problem.ordered | (view.order != 0)
    evidence = evidence._replace(
        order=evidence.order * ranked,
        ranks=evidence.ranks * ranked,
        # The search keeps the self-learned map, so it does not penalise a start for differing from that map.
        kept=xp.where(is_start, 1, evidence.kept),
    )

    def measure_regions(key: PRNGKeyArray) -> RegionalFit:
        return regional_fit(key, when(is_start, lambda learned: enter(learned, problem), learned, entered))

    regional = RegionalFit(xp.zeros_like(evidence.kept), xp.zeros_like(evidence.kept))
    # A file that is sorted by class has an order too, but partners' ranks then agree no more than neighbours' do.
    no_vocabulary = ~problem.ordered | (for_samples & (evidence.ranks < MIN_RANKS))
    no_vocabulary &= view.pairs != Pairs.SPELLED.value
    samples = no_vocabulary & ~verdict.exact_partners(evidence)
    if problem.geometry.on_sphere:
        regional = fetched(when(samples, measure_regions, key, regional))[1]
    # Only pairs that the start did not use can confirm it. For vocabularies, rightly paired clusters are not enough.
    may_confirm = ((view.pairs == Pairs.NONE.value) | (view.pairs == Pairs.HALF.value)) & no_vocabulary
    status = verdict.conclude(evidence, may_confirm, regional)
    return Examined(evidence, learned, distances), status._replace(ordered=status.ordered & (view.order == 0)), samples


def _start(make: Partial, key: PRNGKeyArray, problem: Problem, state: State) -> tuple[Mapping, Mapping]:
    """The map to examine, and the finished map, which a start leaves as it is."""
    mapping = make(key, problem)
    check_mapping(mapping, "what a start returns")
    return mapping, state.mapping


def _finish(make: Partial, key: PRNGKeyArray, problem: Problem, state: State) -> tuple[Mapping, Mapping]:
    mapping = make(key, problem, state)
    return mapping, mapping


def _seen(problem: Problem, view: View, spelling: LazySpelling | None) -> tuple[Problem, Dictionary | None]:
    """The problem under a view, and the whole dictionary among the view's rows."""
    if view.masks is not None:
        _, (source_mask, target_mask) = fetched(view.masks)
        problem = when(~(source_mask.all() & target_mask.all()), problem.masked, view.masks, problem)
    dictionary = problem.dictionary
    if dictionary is not None:
        _, (known, pairs) = fetched((dictionary.known, view.pairs))
        known = known & (pairs != Pairs.NONE.value) & ((pairs != Pairs.HALF.value) | ~every_other(known))
        problem = problem._replace(dictionary=dictionary._replace(known=known))
    spelled = view.pairs == Pairs.SPELLED.value
    if spelling is not None and (traced(problem) or spelled):
        problem = with_guesses(problem, spelling(), spelled)
    return problem.reordered(view.order), dictionary
