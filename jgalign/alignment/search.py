"""The search: independent starts, each self-learned and compared with those before it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgalign.alignment import supervision, verdict
from jgalign.alignment.cloud import FILE, Cloud, comparable
from jgalign.alignment.config import Config
from jgalign.alignment.costly import costly_start
from jgalign.alignment.matching import closest
from jgalign.alignment.self_learning import RECORDED_ROUNDS, self_learn
from jgalign.alignment.starts import Recipe, coarse_start, recipes
from jgalign.alignment.supervision import Dictionary
from jgalign.mapping import Mapping
from jgalign.ops.control import when
from jgalign.ops.neighbours import is_flat
from jgalign.ops.products import matmul

# Two maps are compared by their translations of this many words.
PROBE_WORDS = 1000
# An easy pair is settled within the first starts. A hard one's cheap starts are rougher, and learn for longer.
QUICK_STARTS, QUICK_ROUNDS, SLOW_ROUNDS = 4, 5, 14


class Problem(NamedTuple):
    """What is to be aligned."""

    source: Cloud
    target: Cloud
    dictionary: Dictionary | None


class State(NamedTuple):
    """What the starts so far have found; later slots are empty.

    Attributes:
        rotations: Each start's rotation, in the clouds' coordinates.
        orders: The guess at the most frequent words that each start took.
        evidence: What the verdict is drawn from.
        curves: How each start's self-learning converged; see `self_learn`.
    """

    rotations: Float[Array, "starts k k"]
    orders: Int[Array, " starts"]
    evidence: verdict.Evidence
    curves: Float[Array, "starts rounds"]


class Start(NamedTuple):
    """A rough map, with the order it was found in and the known pairs' pull on it."""

    matrix: Float[Array, "k k"]
    order: Int[Array, ""]
    anchors: Float[Array, "k k"]


@jax.jit
def init(key: PRNGKeyArray, problem: Problem, config: Config) -> State:
    """The state before any start. Give `init` and every `step` the same key."""
    source, target, dictionary = problem
    size, dtype = source.frame.matrix.shape[1], source.frame.matrix.dtype
    large = min(len(source.embedding.mean), len(target.embedding.mean)) >= config.start_words and not is_flat(size)
    slots = config.max_starts + config.costly_starts * large
    zero = jnp.array(0, jnp.int32)
    right, tried = (
        (zero, zero)
        if dictionary is None
        else supervision.held_out(key, source, target, dictionary, config.search_words)
    )
    evidence = verdict.Evidence(
        starts=zero,
        contrasts=jnp.full(slots, -jnp.inf, dtype),
        samples=jnp.zeros(slots, jnp.int32),
        agreements=jnp.zeros((slots, slots), dtype),
        held_out_right=right,
        held_out_tried=tried,
        finite=source.finite & target.finite,
        cheap_starts=zero + config.max_starts,
    )
    return State(
        jnp.zeros((slots, size, size), dtype),
        jnp.zeros(slots, jnp.int32),
        evidence,
        jnp.zeros((slots, RECORDED_ROUNDS), dtype),
    )


def step(key: PRNGKeyArray, state: State, problem: Problem, config: Config) -> State:
    """Make the next start."""
    blank = jnp.zeros_like(state.rotations[0])
    start = Start(blank, state.orders[0], blank)
    start = when(~costly(state), lambda key: propose(key, state, problem, config), key, start)
    if len(state.rotations) > config.max_starts:
        start = when(costly(state), lambda key: propose_costly(key, state, problem, config), key, start)
    result: State = add(state, start, problem, config)
    return result


def costly(state: State) -> Bool[Array, ""]:
    """Whether the next start is `propose_costly`'s."""
    return state.evidence.starts >= state.evidence.cheap_starts


@jax.jit
def unfinished(state: State) -> Bool[Array, ""]:
    """Whether another start is both needed and within the budget."""
    evidence = state.evidence
    return evidence.finite & ~verdict.judge(evidence).aligned & (evidence.starts < len(evidence.contrasts))


@jax.jit
def propose(key: PRNGKeyArray, state: State, problem: Problem, config: Config) -> Start:
    """The next start's rough map."""
    source, target, dictionary = problem
    index = state.evidence.starts
    gaussian = source.embedding.gaussian and target.embedding.gaussian
    table = recipes(gaussian=gaussian, dictionary=dictionary is not None)
    recipe = Recipe(*(jnp.array(column)[index % len(table)] for column in zip(*table, strict=True)))
    # Past the end of the table, the recipes come again in other numbers of components.
    recipe = recipe._replace(components=recipe.components - 3 * (index // len(table) % 6))
    anchors = None
    if dictionary is not None:
        # Two starts that confirm each other must not have been told the same pairs.
        half = dictionary.half(jax.random.fold_in(key, index // 2), index % 2)
        used = recipe.seeded & jnp.where(verdict.dictionary_suffices(state.evidence), dictionary.known, half.known)
        anchors = supervision.anchors(source, target, dictionary._replace(known=used))
    matrix = coarse_start(jax.random.fold_in(key, config.max_starts + index), source, target, recipe, anchors, config)
    return Start(matrix, jnp.asarray(recipe.order, jnp.int32), jnp.zeros_like(matrix) if anchors is None else anchors)


@jax.jit
def propose_costly(key: PRNGKeyArray, state: State, problem: Problem, config: Config) -> Start:
    """A start for when the cheap ones disagree."""
    source, target, dictionary = problem
    anchors = jnp.zeros_like(state.rotations[0])
    if dictionary is not None:
        anchors = supervision.anchors(source, target, dictionary)
    key = jax.random.fold_in(key, config.max_starts + state.evidence.starts)
    # Where translations fit as loosely as in a hard pair, a few known pairs would bend the finished map.
    matrix = costly_start(key, source, target, anchors, config)
    return Start(matrix, jnp.array(FILE, jnp.int32), jnp.zeros_like(anchors))


@jax.jit
def adopt(mapping: Mapping, problem: Problem) -> Start:
    """A start from a mapping that was found by other means."""
    source_axes = matmul(problem.source.frame.matrix.T, mapping.source.matrix)
    target_axes = matmul(problem.target.frame.matrix.T, mapping.target.matrix)
    matrix = matmul(source_axes, target_axes.T)
    matrix *= matrix.shape[0] ** 0.5 / jnp.maximum(jnp.linalg.norm(matrix), jnp.finfo(matrix.dtype).tiny)
    return Start(matrix, jnp.array(FILE, jnp.int32), jnp.zeros_like(matrix))


@jax.jit
def add(state: State, start: Start, problem: Problem, config: Config) -> State:
    """Self-learn from `start`, and record the result with its agreement with every earlier one."""
    x, y = (cloud.points(cloud.head(start.order, config.search_words)) for cloud in problem[:2])
    evidence, index = state.evidence, state.evidence.starts
    rounds = jnp.where((index < QUICK_STARTS) | costly(state), QUICK_ROUNDS, SLOW_ROUNDS)
    rotation, contrast, curve = self_learn(x, y, start.matrix, start.anchors, rounds)
    rotations = state.rotations.at[index].set(rotation)

    def translate(slot: Array, translations: Array) -> Array:
        return translations.at[slot].set(closest(matmul(x[:PROBE_WORDS], rotations[slot]), y).indices[:, 0])

    empty = jnp.full((len(rotations), len(x[:PROBE_WORDS])), -1, jnp.int32)
    translations = jax.lax.fori_loop(0, index + 1, translate, empty)
    shares = _shares(translations, translations[index], x[:PROBE_WORDS]).at[index].set(0)
    every_word = (len(x), len(y)) == (len(problem.source.embedding.mean), len(problem.target.embedding.mean))
    evidence = evidence._replace(
        starts=index + 1,
        contrasts=evidence.contrasts.at[index].set(contrast),
        samples=evidence.samples.at[index].set(FILE if every_word else start.order),
        agreements=evidence.agreements.at[index].set(shares).at[:, index].set(shares),
        finite=evidence.finite & jnp.isfinite(start.matrix).all() & jnp.isfinite(contrast),
    )
    return State(rotations, state.orders.at[index].set(start.order), evidence, state.curves.at[index].set(curve))


def best(state: State) -> tuple[Float[Array, "k k"], Int[Array, ""]]:
    """The rotation and the order of the best start."""
    index = verdict.best_start(state.evidence)
    return state.rotations[index], state.orders[index]


@jax.jit
def conclude(
    state: State, mapping: Mapping, problem: Problem, config: Config, patient: Bool[Array, ""] | bool = False
) -> verdict.Status:
    """The verdict on `mapping`: the search's, provided that the mapping translates as the best start does."""
    source, target, _ = problem
    rotation, order = best(state)
    rows, columns = source.head(order, PROBE_WORDS), target.head(order, config.search_words)
    expected = closest(matmul(source.points(rows), rotation), target.points(columns)).indices[:, 0]
    x, y = mapping.map_source(source.embedding.mean[rows]), mapping.map_target(target.embedding.mean[columns])
    kept = _shares(closest(comparable(x), comparable(y)).indices[:, 0], expected, source.points(rows))
    finite = state.evidence.finite & jnp.isfinite(x).all() & jnp.isfinite(y).all()
    return verdict.judge(state.evidence._replace(finite=finite), kept, patient)


def _shares(translations: Array, reference: Array, queries: Array) -> Array:
    """The share of queries translated as in `reference`. A zero vector is translated alike by every map."""
    present = jnp.any(queries != 0, axis=1)
    return jnp.sum((translations == reference) & present, axis=-1, dtype=queries.dtype) / jnp.maximum(present.sum(), 1)
