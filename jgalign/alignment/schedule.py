"""The default method, as a list of starts, each with the condition under which it is made."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import jax
from jax.tree_util import Partial
from jaxtyping import Array, Bool, PRNGKeyArray

from jgalign.alignment.problem import Problem
from jgalign.alignment.rules import CLEAR_CONTRAST, Rule, pairs_hold
from jgalign.alignment.starts import (
    Recipe,
    cluster_start,
    component_start,
    dictionary_start,
    patch_start,
    transport_start,
)
from jgalign.alignment.starts.patches import suits_patches
from jgalign.alignment.starts.spectra import Invariants, spectrum_start
from jgalign.alignment.state import Pairs, Refinement, State
from jgalign.alignment.status import Status
from jgalign.mapping import Mapping
from jgalign.ops.control import fetched
from jgalign.settings import static

StartFunction = Callable[[PRNGKeyArray, Problem], Mapping]
Condition = Callable[[State, Problem], Bool[Array, ""]]
# With known pairs for this share of the rows, a longer search or refinement has nothing to add.
AMPLE_PAIRS = 1 / 8


def until_clear(state: State, problem: Problem) -> Bool[Array, ""]:
    """Whether a better start is worth looking for. A map that needed confirmation may be only partly right."""
    status = state.best.status
    # Pairs that were mined under a wrong map confirm that map, however many they are.
    by_pairs = (status.rule == Rule.TIE_BROKEN.value) | (ample_pairs(status) & (status.rule != Rule.CONFIRMED.value))
    clear = (status.contrast >= CLEAR_CONTRAST) | by_pairs
    return ~(status.matched & clear)


def until_clear_if_ordered(state: State, problem: Problem) -> Bool[Array, ""]:
    """`until_clear`, for a start that takes the order of the rows for their frequency."""
    return until_clear(state, problem) & problem.ordered


def until_clear_if_unordered(state: State, problem: Problem) -> Bool[Array, ""]:
    """`until_clear`, for a start that is made for samples in no order."""
    return until_clear(state, problem) & ~problem.ordered


def until_clear_if_large_and_unordered(state: State, problem: Problem) -> Bool[Array, ""]:
    """The same for a start that needs thousands of rows."""
    return until_clear_if_unordered(state, problem) & large(problem)


def until_aligned_if_large(state: State, problem: Problem) -> Bool[Array, ""]:
    """Whether no start is aligned yet, and both sides have enough rows for a costly one."""
    return ~state.best.status.matched & large(problem)


def until_aligned_if_ordered(state: State, problem: Problem) -> Bool[Array, ""]:
    """Whether no start is aligned yet, on rows whose order may be one of classes and not of frequency."""
    return ~state.best.status.matched & problem.ordered


def if_partial(state: State, problem: Problem) -> Bool[Array, ""]:
    """Whether the best map fits only a part of one side."""
    return (state.best.status.rule == Rule.PARTIAL.value) & large(problem)


def ample_pairs(status: Status) -> Bool[Array, ""]:
    """Whether the known pairs hold, and are so many that a longer search has nothing to add."""
    return pairs_hold(status) & (status.pairs >= AMPLE_PAIRS * status.words)


def large(problem: Problem) -> Bool[Array, ""]:
    """Whether both sides have the thousands of rows that some stages need."""
    source, target = (fetched(cloud.present)[1].sum() >= problem.config.start_words for cloud in problem.clouds)
    return source & target


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Start:
    """An entry in the list of starts.

    Attributes:
        make: A function `(key, problem) -> Mapping`. The problem may have padding, for which `present` is false.
            Instances of `jax.tree_util.Partial` that differ only in their numbers are compiled once.
        needed: A function of the driver's state and the problem, which says whether to make the start.
        order: Which of the clouds' `orders` stands for frequency.
        pairs: Which pairs the start takes for known.
        without_copy: Whether it leaves out the part of a side that the best map so far fits.
        refinement: What suits a pair for which this start is the best. The evidence can overrule it.
    """

    make: StartFunction
    needed: Condition = static(until_clear)
    order: int = static(0)
    pairs: Pairs = static(Pairs.GIVEN)
    without_copy: bool = static(False)
    refinement: Refinement = static(Refinement.NEIGHBOURS)


def _transport(order: int = 0, **recipe: float) -> Start:
    return Start(Partial(transport_start, recipe=Recipe(**recipe)), order=order)


CLUSTER_STARTS = (
    Start(Partial(cluster_start, grow=True), until_clear_if_large_and_unordered, refinement=Refinement.MIXTURE),
    Start(Partial(cluster_start, grow=False), until_clear_if_unordered, refinement=Refinement.TRANSPORT),
)
TRANSPORT_STARTS = (
    _transport(),
    _transport(order=1),
    _transport(rank=0.0, profile=3.0, share=1.0),
    _transport(share=1.0, whitening=0.4),
    _transport(rank=0.0, profile=3.0, share=0.75),
    _transport(order=3, share=0.56, whitening=0.25),
    _transport(order=1, share=0.56, whitening=0.25),
)
# Past the end of that table its starts come again, each time in the next of these shares of their components.
REPEATED_SHARES = (1, 15 / 16, 14 / 16, 13 / 16, 12 / 16, 11 / 16)
# The starts of the geometry `GAUSSIAN`. They take the widest Gaussians first, which are the same ones on both sides.
SPECTRUM_STARTS = tuple(
    Start(Partial(spectrum_start, invariants=invariants), order=1, pairs=Pairs.NONE)
    for invariants in (Invariants(), Invariants(means=1.0), Invariants(spectrum=0.0, sharpness=8.0))
)


def default_starts(problem: Problem, *, words: bool = False) -> list[Start]:
    """The starts that `align` tries in turn, with those that need spelling if it has `words`.

    >>> import numpy as np
    >>> from jgalign import prepare
    >>> len(default_starts(prepare(np.ones((50, 20)), np.ones((50, 20)))))
    14
    """
    config, known = problem.config, problem.dictionary is not None
    if problem.geometry.covariances:
        return ([replace(SPECTRUM_STARTS[0], pairs=Pairs.GIVEN)] if known else []) + list(SPECTRUM_STARTS)
    # Known pairs may be wrong, so each transport start is made twice, with them and without.
    ways = (Pairs.GIVEN, Pairs.NONE) if known else (Pairs.GIVEN,)
    starts = [Start(dictionary_start)] if known else []
    transport = (replace(start, pairs=pairs) for start in _transport_starts(problem) for pairs in ways)
    transport_count = config.max_starts - len(starts)
    if suits_patches(problem):
        # Of two large clouds in no order, the innermost points have the most in common.
        starts.append(Start(patch_start, order=len(problem.source.orders) - 1))
    # A cluster start holds out half of the known pairs, so that they can confirm a coarse map.
    guidance = (Pairs.HALF, Pairs.NONE) if known else (Pairs.GIVEN,)
    kinds = CLUSTER_STARTS if can_be_large(problem) else CLUSTER_STARTS[1:]
    clusters = [replace(start, pairs=pairs) for start in kinds for pairs in guidance if problem.geometry.on_sphere]
    starts += clusters
    starts += itertools.islice(transport, transport_count)
    component = Start(component_start, until_aligned_if_large, refinement=Refinement.THOROUGH)
    if words and has_costly_starts(problem):
        spelled = [replace(component, make=dictionary_start), component, component]
        spelled = [replace(start, pairs=Pairs.SPELLED) for start in spelled]
        starts += [*spelled, *(replace(start, needed=if_partial, without_copy=True) for start in spelled)]
    starts += [replace(start, needed=until_aligned_if_ordered) for start in clusters]
    if has_costly_starts(problem):
        starts += [replace(component, pairs=ways[index % len(ways)]) for index in range(config.costly_starts)]
    return starts


def _transport_starts(problem: Problem) -> Iterator[Start]:
    for share in itertools.cycle(REPEATED_SHARES):
        for start in TRANSPORT_STARTS:
            recipe = start.make.keywords["recipe"]  # type: ignore[attr-defined]
            make = Partial(transport_start, recipe=recipe._replace(share=share * recipe.share))
            order = start.order % len(problem.source.orders)
            by_file_order = order == 0 and recipe.rank > 0
            yield Start(make, until_clear_if_ordered if by_file_order else until_clear, order)


def can_be_large(problem: Problem) -> bool:
    """Whether the shapes allow `large` to hold. If not, the steps that need it stay out of the program."""
    return min(len(cloud.present) for cloud in problem.clouds) >= problem.config.start_words


def has_costly_starts(problem: Problem) -> bool:
    """Whether the default list has component starts."""
    return problem.config.costly_starts > 0 and can_be_large(problem) and problem.geometry.on_sphere


def listed_starts(
    problem: Problem,
    initial: Mapping | None,
    starts: Sequence[Start | StartFunction] | None,
    counts: tuple[int, int],
    *,
    words: bool,
) -> list[Start]:
    """`initial`, and then the user's `starts` or else the default ones. The sides have `counts` rows before padding."""
    listed = [] if initial is None else [Start(Partial(given, initial))]
    for start in as_pytrees(default_starts(problem, words=words) if starts is None else starts):
        if not isinstance(start, Start):
            start = Start(Partial(_unpadded(counts), start))
        if start.pairs == Pairs.SPELLED and not words:
            raise ValueError("a start takes the words that are spelled alike, but there are no words")
        listed.append(start)
    if not listed:
        raise ValueError("starts is empty, and no initial mapping is given")
    return listed


def as_pytrees(starts: Sequence[Start | StartFunction]) -> list[Start | Partial]:
    """Starts in a form that can be passed to a compiled function."""

    def as_partial(function: StartFunction) -> Partial:
        if not callable(function):
            raise TypeError("starts must be functions (key, problem) -> Mapping; a finished mapping goes in initial=")
        return function if isinstance(function, Partial) else Partial(function)

    return [
        replace(start, make=as_partial(start.make)) if isinstance(start, Start) else as_partial(start)
        for start in starts
    ]


def given(mapping: Mapping, *_: object) -> Mapping:
    """A start or a finish that returns `mapping`."""
    return mapping


@functools.cache
def _unpadded(counts: tuple[int, int]) -> Callable[..., Mapping]:
    """Calls a user's function, which sees the rows as they were given."""
    return lambda start, key, problem: start(key, problem.cut(counts))
