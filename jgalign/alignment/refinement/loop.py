"""Self-learning: match the words under the present maps, and fit new maps to those matches."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgalign.alignment.fits import Moments, fit_reweighted
from jgalign.alignment.geometry import Fit, Matcher
from jgalign.alignment.matchers import Plan, frequency_matches
from jgalign.alignment.problem import Points, Problem
from jgalign.alignment.refinement.splits import split_words
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.control import blank, both_ways, choose, fori_loop
from jgalign.ops.normalise import average, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.spectral import matrix_powers, principal_axes

Split = Callable[[PRNGKeyArray, Points], Bool[Array, " n"]]
# A known pair weighs this much, beside a learned one's half.
KNOWN_WEIGHT = 1.5
# `learn` records the distances of this many rounds.
CURVE_ROUNDS = 5


class State(NamedTuple):
    """What the next step needs.

    Attributes:
        spaces: The words of each side.
        mapped: The same in the shared space. Under a split, a source word is there by a fit that left it out.
        known: The moments of the known pairs between the first two spaces, if there are any.
    """

    spaces: tuple[Points, ...]
    mapped: tuple[Float[Array, "_ k"], ...]
    known: Moments | None = None

    def shared(self) -> tuple[Points, ...]:
        """Each side's words in the shared space, as they are compared."""
        return tuple(
            space._replace(vectors=unit(mapped) if space.frame.on_sphere else mapped)
            for space, mapped in zip(self.spaces, self.mapped, strict=True)
        )


class Info(NamedTuple):
    """What one step found.

    Attributes:
        matched: Each side's words in the shared space, as they were before the step.
        plans: The matches between every two of those.
        maps: Each space's way from raw vectors into the shared space, fitted to all the matches.
    """

    matched: tuple[Points, ...]
    plans: tuple[Plan, ...]
    maps: tuple[SpaceMap, ...]

    @property
    def mapping(self) -> Mapping:
        """The maps of two spaces."""
        return Mapping(*self.maps)


@usual_promotion
def init(mapping: Mapping, problem: Problem, words: int, frames: Mapping | None = None) -> State:
    """The state from which `step` improves any `mapping`, on so many `words` a side.

    The fits see the words under `frames`: by default normalised, in all their dimensions.
    """
    frames = Mapping(*(cloud.normalisation for cloud in problem.clouds)) if frames is None else frames
    size = min(frame.matrix.shape[1] for frame in frames)
    return placed_state(placed(mapping, problem, words, size), problem, frames)


def placed(mapping: Mapping, problem: Problem, words: int, size: int) -> tuple[Float[Array, "_ size"], ...]:
    """So many `words` of each side under a mapping of any form, in `size` dimensions."""

    def mapped(side: tuple[SpaceMap, Array, Array], _: object) -> Array:
        space_map, vectors, present = side
        return jnp.where(present[:, None], space_map.apply(vectors), 0).astype(vectors.dtype)

    present = [cloud.present[cloud.head(words)] for cloud in problem.clouds]
    vectors = [cloud.embedding.mean[cloud.head(words)] for cloud in problem.clouds]
    sides = both_ways(mapped, *zip(mapping, vectors, present, strict=True))
    if problem.by_distance:
        # Distances lose their digits far from the origin.
        centre = average(sides[1], present[1])
        sides = (
            jnp.where(present[0][:, None], sides[0] - centre, 0),
            jnp.where(present[1][:, None], sides[1] - centre, 0),
        )
    width = sides[0].shape[1]
    if width <= size:
        return tuple(jnp.pad(side, ((0, 0), (0, size - width))) for side in sides)
    both = jnp.concatenate(sides)
    axes = principal_axes(both if problem.by_distance else unit(both), size)[1]
    return tuple(matmul(side, axes) for side in sides)


def placed_state(mapped: tuple[Array, ...], problem: Problem, frames: Mapping) -> State:
    """The state in which the problem's most frequent words lie where they were `placed`."""
    spaces = tuple(
        cloud.points(cloud.head(len(side)), frame)
        for cloud, side, frame in zip(problem.clouds, mapped, frames, strict=True)
    )
    return State(spaces, mapped, known_moments(problem, frames))


def known_moments(problem: Problem, frames: Mapping) -> Moments | None:
    """The moments of the known pairs under `frames`, at the weight that they have beside learned ones."""
    if problem.dictionary is None:
        return None
    rows, columns, known = problem.dictionary
    x, y = problem.source.points(rows, frames.source).vectors, problem.target.points(columns, frames.target).vectors
    # However many they are, they leave the learned pairs a say.
    weight = jnp.minimum(KNOWN_WEIGHT, 2 * problem.config.refine_words / known.sum(dtype=x.dtype))
    return Moments.of(x, y, jnp.where(known, weight, 0))


@jax.jit(static_argnames=("matcher", "fit", "split"))
@usual_promotion
def step(
    key: PRNGKeyArray,
    state: State,
    matcher: Matcher = frequency_matches,
    fit: Fit = fit_reweighted,
    split: Split | None = split_words,
) -> tuple[State, Info]:
    """One round of self-learning, among two spaces or more.

    Args:
        key: For the split.
        state: From `init`, or from the step before.
        matcher: Gives the `Plan` between two sides' `Points` in the shared space.
        fit: Takes the `Moments` of every two spaces, and gives each space an affine `SpaceMap`.
        split: Cuts the first of two spaces in two, and each half is then mapped by a fit to the other.

    >>> from jgalign import prepare
    >>> x = jax.random.normal(jax.random.key(0), (300, 12))
    >>> state = init(Mapping.from_matrix(jnp.eye(12) + 0.1), prepare(x, x), 300)
    >>> state, first = step(jax.random.key(1), state)
    >>> bool(step(jax.random.key(2), state)[1].plans[0].distance < first.plans[0].distance)
    True
    """
    matched = state.shared()
    plans = tuple(matcher(*two) for two in itertools.combinations(matched, 2))
    vectors = [space.vectors for space in state.spaces]
    if split is None:
        pairs = zip(plans, itertools.combinations(vectors, 2), strict=True)
        moments = [Moments.of_plan(x, y, plan.times(y), *plan.masses()) for plan, (x, y) in pairs]
        maps = fit(_with(state.known, 1, moments[0]), *moments[1:])
        mapped = tuple(side.apply(points) for side, points in zip(maps, vectors, strict=True))
    else:
        maps, mapped = _cross_fit(
            plans[0], vectors, state.known, fit, split(key, state.spaces[0]), state.spaces[0].present
        )
    mapped = tuple(jnp.where(space.present[:, None], side, 0) for space, side in zip(state.spaces, mapped, strict=True))
    raw_maps = tuple(space.frame.followed_by(side) for space, side in zip(state.spaces, maps, strict=True))
    return state._replace(mapped=mapped), Info(matched, plans, raw_maps)


def _cross_fit(
    plan: Plan, vectors: Sequence[Array], known: Moments | None, fit: Fit, half: Array, present: Array
) -> tuple[Sequence[SpaceMap], tuple[Array, ...]]:
    """The maps of all the matches, and both sides under them, but each source word by the half that it is not in."""
    x, y = vectors
    partners = plan.times(y)

    def moments(kept: Array) -> Moments:
        masses = plan.scaled(kept, jnp.ones_like(y[:, 0])).masses()
        return _with(known, 0.5, Moments.of_plan(x, y, kept[:, None] * partners, *masses))

    halves = jax.lax.map(moments, jnp.stack([~half, half]).astype(x.dtype))
    fits = jax.lax.map(fit, jax.tree.map(lambda both: jnp.concatenate([both, both.sum(0, keepdims=True)]), halves))
    maps = jax.tree.map(lambda leaf: leaf[2], fits)

    def held_out(part: Sequence[SpaceMap]) -> Array:
        # Each fit has axes and an origin of its own, which the target's two maps relate.
        source, target = part
        cross = matmul(target.matrix.T, maps[1].matrix)
        turn = matmul(cross, matrix_powers(matmul(cross.T, cross), (-0.5,))[0])
        return source.then(turn).apply(x) + maps[1].apply(target.centre)

    sides = jax.lax.map(held_out, jax.tree.map(lambda leaf: leaf[:2], fits))
    # A half with fewer words than dimensions cannot fix a map, and nothing is held out then.
    enough = present.sum() >= 2 * jnp.any(x != 0, axis=0).sum()
    return maps, (jnp.where(enough, jnp.where(half[:, None], sides[0], sides[1]), maps[0].apply(x)), maps[1].apply(y))


def _with(known: Moments | None, share: float, moments: Moments) -> Moments:
    return moments if known is None else jax.tree.map(lambda own, more: own + share * more, moments, known)


class Learned(NamedTuple):
    """The first round's first plan, what the last round found, and the `Plan.distance` of the first rounds."""

    first: Plan
    last: Info
    distances: Float[Array, " rounds"]


def learn(
    key: PRNGKeyArray, state: State, rounds: Int[Array, ""] | int, matcher: Matcher, fit: Fit, split: Split | None
) -> Learned:
    """So many `rounds` of `step`. The distances of rounds that are not made are 0."""

    def turn(index: Array, carry: tuple[State, Learned]) -> tuple[State, Learned]:
        state, info = step(jax.random.fold_in(key, index), carry[0], matcher, fit, split)
        (first, _, distances), plan = carry[1], info.plans[0]
        return state, Learned(
            choose(index == 0, plan, first), info, distances.at[index].set(plan.distance, mode="drop")
        )

    nothing = blank(lambda state: step(key, state, matcher, fit, split)[1], state)
    learned = Learned(nothing.plans[0], nothing, jnp.zeros(CURVE_ROUNDS, state.mapped[0].dtype))
    return fori_loop(0, rounds, turn, (state, learned))[1]
