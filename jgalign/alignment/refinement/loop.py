"""Self-learning: match the words under the present maps, and fit new maps to those matches."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgalign.alignment.fits import Moments, fit_reweighted
from jgalign.alignment.geometry import Fit, Matcher
from jgalign.alignment.matchers import Plan, frequency_matches
from jgalign.alignment.points import Points
from jgalign.alignment.problem import Problem
from jgalign.alignment.refinement.splits import split_words
from jgalign.alignment.shapes import Agreement, agreement, with_shapes
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.control import blank, both_ways, choose, fori_loop
from jgalign.ops.normalise import average, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.spectral import matrix_powers, principal_axes
from jgalign.retrieval.covariances import with_covariances
from jgalign.retrieval.sides import Side

Split = Callable[[PRNGKeyArray, Points], Bool[Array, " n"]]
# The weight of a known pair. A learned pair has an average weight of a half.
KNOWN_WEIGHT = 1.5
# `learn` records the distances of this many rounds.
CURVE_ROUNDS = 5


class Covariances(NamedTuple):
    """What a `State` holds of Gaussians besides their means.

    Attributes:
        factors: Each side's factors in the shared space, under the same maps as `State.mapped`.
        matrices: The linear part of each side's map from its frame into the shared space.
    """

    factors: tuple[Float[Array, "n k r"], Float[Array, "m k s"]]
    matrices: tuple[Float[Array, "d k"], Float[Array, "e k"]]


class State(NamedTuple):
    """What the next step needs.

    Attributes:
        spaces: The words of each side.
        mapped: The same in the shared space. Under a split, each source word is mapped by a fit that left it out.
        known: The moments of the known pairs between the first two spaces, if there are any.
        covariances: Those of two spaces of Gaussians, if the geometry uses covariances.
    """

    spaces: tuple[Points, ...]
    mapped: tuple[Float[Array, "_ k"], ...]
    known: Moments | None = None
    covariances: Covariances | None = None

    def shared(self) -> tuple[Points, ...]:
        """Each side's words in the shared space, as they are compared. A Gaussian has its covariance appended."""
        vectors = [
            unit(mapped) if space.frame.on_sphere else mapped
            for space, mapped in zip(self.spaces, self.mapped, strict=True)
        ]
        if self.covariances is not None:
            x, y = (Side(side, space.present) for side, space in zip(vectors, self.spaces, strict=True))
            vectors = [side.vectors for side in with_covariances(x, y, self.covariances.factors)[:2]]
        return tuple(Points(side, space.present, space.frame) for side, space in zip(vectors, self.spaces, strict=True))

    def turned(self, rotation: Float[Array, "k k"]) -> "State":
        """The state of two spaces, with the source turned in the shared space."""
        state = self._replace(mapped=(matmul(self.mapped[0], rotation), self.mapped[1]))
        if self.covariances is None:
            return state
        factors, matrices = self.covariances
        turned = (matmul(rotation.T, factors[0]), factors[1]), (matmul(matrices[0], rotation), matrices[1])
        return state._replace(covariances=Covariances(*turned))


class Info(NamedTuple):
    """What one step found.

    Attributes:
        matched: Each side's words in the shared space, as they were before the step.
        plans: The matches between every two of those.
        maps: Each space's map from raw vectors into the shared space, fitted to all the matches.
        agreement: For Gaussians, how well the matched pairs agreed before the step.
    """

    matched: tuple[Points, ...]
    plans: tuple[Plan, ...]
    maps: tuple[SpaceMap, ...]
    agreement: Agreement | None = None

    @property
    def mapping(self) -> Mapping:
        """The maps of two spaces."""
        return Mapping(*self.maps)


@usual_promotion
def init(mapping: Mapping, problem: Problem, words: int, frames: Mapping | None = None) -> State:
    """The state from which `step` improves any `mapping`, on the first `words` rows of each side.

    The fits see the words under `frames`: by default normalised, in all their dimensions.
    """
    frames = Mapping(*(cloud.normalisation for cloud in problem.clouds)) if frames is None else frames
    size = min(frame.matrix.shape[1] for frame in frames)
    return placed_state(placed(mapping, problem, words, size), problem, frames)


def placed(mapping: Mapping, problem: Problem, words: int, size: int) -> tuple[Float[Array, "_ size"], ...]:
    """The first `words` rows of each side under a mapping of any form, in `size` dimensions.

    If the geometry uses covariances, the linear parts of the two sides' maps into those dimensions follow.
    """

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
    width, parts = sides[0].shape[1], list(sides)
    if problem.geometry.covariances:
        parts += [side.matrix.astype(sides[0].dtype) for side in mapping]
    if width <= size:
        return tuple(jnp.pad(part, ((0, 0), (0, size - width))) for part in parts)
    if problem.geometry.covariances:
        # The means may be too weak to choose axes by, so the target's principal axes are mapped.
        spanning = matmul(problem.target.axes[:, :size].T, parts[-1])
    else:
        spanning = jnp.concatenate(sides) if problem.by_distance else unit(jnp.concatenate(sides))
    axes = principal_axes(spanning, size)[1]
    return tuple(matmul(part, axes) for part in parts)


def placed_state(parts: tuple[Array, ...], problem: Problem, frames: Mapping) -> State:
    """The state for the `parts` that `placed` returns."""
    mapped, matrices = parts[:2], parts[2:]
    heads = [cloud.head(len(side)) for cloud, side in zip(problem.clouds, mapped, strict=True)]
    spaces = tuple(cloud.points(head, frame) for cloud, head, frame in zip(problem.clouds, heads, frames, strict=True))
    covariances = None
    if problem.geometry.covariances:
        factors = problem.source.factors(heads[0], matrices[0]), problem.target.factors(heads[1], matrices[1])
        # A frame's axes are orthogonal and of one length, so its transpose inverts it up to a scale.
        from_frames = matmul(frames.source.matrix.T, matrices[0]), matmul(frames.target.matrix.T, matrices[1])
        covariances = Covariances(factors, from_frames)
    return State(spaces, mapped, known_moments(problem, frames), covariances)


def known_moments(problem: Problem, frames: Mapping) -> Moments | None:
    """The moments of the known pairs under `frames`, weighted so that they can be added to those of learned pairs."""
    if problem.dictionary is None:
        return None
    rows, columns, known = problem.dictionary
    x, y = problem.source.points(rows, frames.source).vectors, problem.target.points(columns, frames.target).vectors
    # The known pairs' total weight is capped, so that a large dictionary does not drown the learned pairs.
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
        split: Cuts the first of two spaces in two, and each half is then mapped by a fit to the other half's matches.

    >>> from jgalign import prepare
    >>> x = jax.random.normal(jax.random.key(0), (300, 12))
    >>> state = init(Mapping.from_matrix(jnp.eye(12) + 0.1), prepare(x, x), 300)
    >>> state, first = step(jax.random.key(1), state)
    >>> bool(step(jax.random.key(2), state)[1].plans[0].distance < first.plans[0].distance)
    True
    """
    matched = state.shared()
    plans = tuple(matcher(*two) for two in itertools.combinations(matched, 2))
    agreed = None
    if state.covariances is not None:
        (x, y), (x_factors, y_factors), partners = state.mapped, state.covariances.factors, plans[0].forward[:, 0]
        agreed = agreement((x, y[partners]), (x_factors, y_factors[partners]), plans[0].forward_weights[:, 0])
    if split is None:
        pairs = zip(plans, itertools.combinations([space.vectors for space in state.spaces], 2), strict=True)
        moments = [Moments.of_plan(x, y, plan.times(y), *plan.masses()) for plan, (x, y) in pairs]
        maps = fit(_completed(moments[0], state, plans[0], agreed, share=1), *moments[1:])
        moved = [_moved(space, side) for space, side in zip(state.spaces, maps, strict=True)]
    else:
        maps, moved = _cross_fit(state, plans[0], agreed, fit, split(key, state.spaces[0]))
    mapped = tuple(
        jnp.where(space.present[:, None], vectors, 0) for space, (vectors, _) in zip(state.spaces, moved, strict=True)
    )
    if state.covariances is not None:
        state = state._replace(covariances=Covariances((moved[0][1], moved[1][1]), (maps[0].matrix, maps[1].matrix)))
    raw_maps = tuple(space.frame.followed_by(side) for space, side in zip(state.spaces, maps, strict=True))
    return state._replace(mapped=mapped), Info(matched, plans, raw_maps, agreed)


def _moved(space: Points, affine: SpaceMap) -> tuple[Array, Any]:
    """A space's vectors under an affine map, and its factors if it has any."""
    return affine.apply(space.vectors), None if space.factors is None else matmul(affine.matrix.T, space.factors)


def _completed(moments: Moments, state: State, plan: Plan, agreed: Agreement | None, share: float) -> Moments:
    """The `moments` of a plan's pairs, plus a `share` of the known pairs' and, for Gaussians, the covariances' part."""
    if state.known is not None:
        moments = jax.tree.map(lambda own, known: own + share * known, moments, state.known)
    if state.covariances is None or agreed is None:
        return moments
    source, partners = state.spaces[0], state.spaces[1].take(plan.forward[:, 0])
    assert source.factors is not None
    assert partners.factors is not None
    rotation = matmul(state.covariances.matrices[0], state.covariances.matrices[1].T)
    return with_shapes(moments, (source.factors, partners.factors), plan.forward_weights[:, 0], rotation, agreed)


def _cross_fit(
    state: State, plan: Plan, agreed: Agreement | None, fit: Fit, half: Bool[Array, " n"]
) -> tuple[Sequence[SpaceMap], list[tuple[Array, Any]]]:
    """The maps that fit all the matches, and both sides as `_moved`. Each source half is moved by the other's fit."""
    source, target = state.spaces
    x, y = source.vectors, target.vectors
    partners = plan.times(y)

    def moments(kept: Array) -> Moments:
        part = plan.scaled(kept, jnp.ones_like(y[:, 0]))
        return _completed(Moments.of_plan(x, y, kept[:, None] * partners, *part.masses()), state, part, agreed, 0.5)

    halves = jax.lax.map(moments, jnp.stack([~half, half]).astype(x.dtype))
    fits = jax.lax.map(fit, jax.tree.map(lambda both: jnp.concatenate([both, both.sum(0, keepdims=True)]), halves))
    maps = jax.tree.map(lambda leaf: leaf[2], fits)

    def held_out(half_maps: Sequence[SpaceMap]) -> tuple[Array, Any]:
        # A half's fit has a shared space of its own. The target's two maps give the turn and shift into the main one.
        cross = matmul(half_maps[1].matrix.T, maps[1].matrix)
        turn = matmul(cross, matrix_powers(matmul(cross.T, cross), (-0.5,))[0])
        vectors, factors = _moved(source, half_maps[0].then(turn))
        return vectors + maps[1].apply(half_maps[1].centre), factors

    by_halves = jax.lax.map(held_out, jax.tree.map(lambda leaf: leaf[:2], fits))
    moved = jax.tree.map(lambda both: jnp.where(half.reshape(-1, *[1] * (both.ndim - 2)), *both), by_halves)
    if state.covariances is None:
        # A half with fewer points than dimensions cannot determine a map, so then nothing is held out.
        moved = choose(source.present.sum() >= 2 * jnp.any(x != 0, axis=0).sum(), moved, _moved(source, maps[0]))
    return maps, [moved, _moved(target, maps[1])]


class Learned(NamedTuple):
    """The first round's first plan, what the last round found, and the `Plan.distance` of the first rounds."""

    first: Plan
    last: Info
    distances: Float[Array, " rounds"]


def learn(
    key: PRNGKeyArray, state: State, rounds: Int[Array, ""] | int, matcher: Matcher, fit: Fit, split: Split | None
) -> Learned:
    """Repeat `step` for some `rounds`. The recorded distances of rounds that are not made are 0."""

    def turn(index: Array, carry: tuple[State, Learned]) -> tuple[State, Learned]:
        state, info = step(jax.random.fold_in(key, index), carry[0], matcher, fit, split)
        (first, _, distances), plan = carry[1], info.plans[0]
        return state, Learned(
            choose(index == 0, plan, first), info, distances.at[index].set(plan.distance, mode="drop")
        )

    nothing = blank(lambda state: step(key, state, matcher, fit, split)[1], state)
    learned = Learned(nothing.plans[0], nothing, jnp.zeros(CURVE_ROUNDS, state.mapped[0].dtype))
    return fori_loop(0, rounds, turn, (state, learned))[1]
