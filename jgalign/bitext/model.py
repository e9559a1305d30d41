"""Pure `init`, EM `step`, posteriors and best paths of both directions, on padded batches.

The forward direction explains each target word by a source word, and the reverse direction the other way round.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.bitext import hmm, mixture
from jgalign.bitext.config import Config
from jgalign.bitext.scores import Posterior, Scores
from jgalign.bitext.table import Table, null_translation, translation
from jgalign.ops.control import both_ways, scan
from jgalign.ops.promotion import usual_promotion
from jgalign.settings import check_static

Result = TypeVar("Result")
# With this bound, no sum of emissions overflows float32.
MAX_LOGIT = 40
POSITIONS: dict[str, Any] = {"ibm1": mixture.IBM1, "ibm2": mixture.IBM2, "diagonal": mixture.DIAGONAL, "hmm": hmm}


class Batch(NamedTuple):
    """Sentence pairs along the last axis. Padding may be any index in range, and a pair of length 0 is padding.

    Attributes:
        cells: For each target and source token, their pair in the table.
        source: The source sentences' words.
        target: The target sentences' words.
        source_lengths: How many tokens each source sentence has.
        target_lengths: How many tokens each target sentence has.
        similarities: For each target and source token, their similarity by an encoder; see `bitext.similarity`.
    """

    cells: Int[Array, "target source batch"]
    source: Int[Array, "source batch"]
    target: Int[Array, "target batch"]
    source_lengths: Int[Array, " batch"]
    target_lengths: Int[Array, " batch"]
    similarities: Float[Array, "target source batch"] | None = None


class State(NamedTuple):
    """A model's probabilities. Everything comes twice: forward, then reverse.

    Attributes:
        translation: p(target word | source word) and p(source word | target word), for each pair.
        null: p(target word | null word) and p(source word | null word).
        positions: The weights of distances, the tension, or the weights of jumps.
    """

    translation: Float[Array, "pairs 2"]
    null: tuple[Float[Array, " target_vocabulary"], Float[Array, " source_vocabulary"]]
    positions: Float[Array, "2 ..."]


class Counts(NamedTuple):
    """An E-step's expected counts, in the order of `State`. In joint training, both directions share one `pairs`."""

    pairs: tuple[Float[Array, " pairs"], ...]
    null: tuple[Float[Array, " target_vocabulary"], Float[Array, " source_vocabulary"]]
    positions: Float[Array, "2 ..."]
    log_likelihood: Float[Array, " 2"]


@usual_promotion
def init(table: Table, config: Config, before: State | None = None) -> State:
    """Uniform translations, or those of `before`, with the initial position weights of `config.model`."""
    check_static(config)
    dtype = table.prior.dtype
    positions = jnp.stack([POSITIONS[config.model].init().astype(dtype)] * 2)
    if before is not None:
        return before._replace(positions=positions)
    target, source = (jnp.full(len(side.counts), 1 / len(side.counts), dtype) for side in (table.target, table.source))
    return State(
        jnp.broadcast_to(jnp.stack([target[0], source[0]]), (len(table.prior), 2)), (target, source), positions
    )


def scores(state: State, batch: Batch, config: Config) -> tuple[Scores, Scores]:
    """The batch's emission scores in each direction."""
    both = state.translation.at[batch.cells].get(mode="promise_in_bounds")
    nulls = state.null[0][batch.target], state.null[1][batch.source]
    if batch.similarities is not None:
        logits = jnp.clip((batch.similarities - config.null_similarity) / config.temperature, -MAX_LOGIT, MAX_LOGIT)
        both = jnp.exp(logits[..., None] + config.table_weight * jnp.log(both))
        nulls = nulls[0] ** config.table_weight, nulls[1] ** config.table_weight
    return (
        Scores(both[..., 0], nulls[0], batch.target_lengths, batch.source_lengths),
        Scores(both[..., 1].swapaxes(0, 1), nulls[1], batch.source_lengths, batch.target_lengths),
    )


@usual_promotion
def posteriors(state: State, batch: Batch, config: Config) -> tuple[Posterior, Posterior]:
    """Each direction's posteriors and log-likelihoods. The links of both have the axes (target, source, batch)."""
    forward, reverse = _each_way(POSITIONS[config.model].forward_backward, state, batch, config)
    return forward, reverse._replace(links=reverse.links.swapaxes(0, 1))


@usual_promotion
def viterbi(
    state: State, batch: Batch, config: Config
) -> tuple[Int[Array, "target batch"], Int[Array, "source batch"]]:
    """Each target word's source position and each source word's target position on the best paths; -1 for none."""
    return _each_way(POSITIONS[config.model].viterbi, state, batch, config)


def _each_way(infer: Callable[..., Result], state: State, batch: Batch, config: Config) -> tuple[Result, Result]:
    forward, reverse = zip(state.positions, scores(state, batch, config), strict=True)
    if config.model != "hmm":
        return infer(*forward, config.null_rate), infer(*reverse, config.null_rate)
    return both_ways(lambda way, _: infer(*way, config.null_rate), forward, reverse)


@usual_promotion
def no_counts(state: State, config: Config) -> Counts:
    """Counts of zero, to which `count` adds."""
    dtype, one = state.translation.dtype, jnp.array(1)
    sentence = Scores(jnp.ones((1, 1), dtype), jnp.ones(1, dtype), one, one)
    shape = jax.eval_shape(POSITIONS[config.model].forward_backward, state.positions[0], sentence, 0.5).statistics.shape
    pairs = tuple(jnp.zeros(len(state.translation), dtype) for _ in range(1 if config.joint else 2))
    return Counts(pairs, jax.tree.map(jnp.zeros_like, state.null), jnp.zeros((2, *shape), dtype), jnp.zeros(2, dtype))


@usual_promotion
def count(counts: Counts, batch: Batch, forward: Posterior, reverse: Posterior) -> Counts:
    """`counts` with those of a batch, from its `posteriors`."""
    links = [forward.links * reverse.links] if len(counts.pairs) == 1 else [forward.links, reverse.links]

    def add(totals: Array, where: Array, values: Array) -> Array:
        # Most cells are padding, or hold less than the rounding error of their word's total of 1. Dropping them saves
        # a CPU's cache misses, and a GPU's atomic additions to the one index that all padding has.
        negligible = values < jnp.finfo(values.dtype).eps
        return totals.at[jnp.where(negligible, len(totals), where).ravel()].add(values.ravel(), mode="drop")

    def unexplained(totals: Array, words: Array, lengths: Array, explained: Array) -> Array:
        return add(totals, words, jnp.maximum(1 - explained, 0) * (jnp.arange(len(words))[:, None] < lengths))

    return Counts(
        tuple(add(totals, batch.cells, values) for totals, values in zip(counts.pairs, links, strict=True)),
        (
            unexplained(counts.null[0], batch.target, batch.target_lengths, links[0].sum(axis=1)),
            unexplained(counts.null[1], batch.source, batch.source_lengths, links[-1].sum(axis=0)),
        ),
        counts.positions + jnp.stack([forward.statistics, reverse.statistics]),
        counts.log_likelihood + jnp.stack([forward.log_likelihood.sum(), reverse.log_likelihood.sum()]),
    )


def stacked(batches: Sequence[Batch]) -> list[Batch]:
    """Neighbouring batches of one shape as one, with a new first axis."""
    alike = itertools.groupby(batches, lambda batch: batch.cells.shape)
    return [jax.tree.map(lambda *parts: jnp.stack(parts), *group) for _, group in alike]


def expect(state: State, stacks: Sequence[Batch], config: Config) -> Counts:
    """The E-step over `stacked` batches, which compiles once for each shape."""

    def add(counts: Counts, batch: Batch) -> tuple[Counts, None]:
        return count(counts, batch, *posteriors(state, batch, config)), None

    counts = no_counts(state, config)
    for stack in stacks:
        counts = scan(add, counts, stack)[0]
    return counts


@usual_promotion
def maximise(counts: Counts, positions: Float[Array, "2 ..."], table: Table, config: Config) -> State:
    """The M-step, from the `positions` that the counts were made with."""
    forward = translation(counts.pairs[0], table, table.source, table.target, config)
    reverse = translation(counts.pairs[-1], table, table.target, table.source, config)
    null = (
        null_translation(counts.null[0], table.target, config),
        null_translation(counts.null[1], table.source, config),
    )
    return State(jnp.stack([forward, reverse], axis=1), null, next_positions(positions, counts, config))


def next_positions(positions: Float[Array, "2 ..."], counts: Counts, config: Config) -> Float[Array, "2 ..."]:
    """The M-step's part for the distances, the tension or the jumps."""
    update = jax.vmap(POSITIONS[config.model].update)
    return update(positions, counts.positions) if config.learn_positions else positions


@jax.jit
@usual_promotion
def step(state: State, batches: Sequence[Batch], table: Table, config: Config) -> tuple[State, Float[Array, " 2"]]:
    """One round of EM, and each direction's log-likelihood before it.

    >>> from jgalign.bitext.batches import prepare
    >>> from jgalign.bitext.text import Bitext
    >>> text = Bitext.from_pairs([("the cat", "le chat"), ("the dog", "le chien"), ("a cat", "un chat")])
    >>> _, table, batches, _ = prepare(text, Config())
    >>> state, first = step(init(table, Config()), batches, table, Config())
    >>> bool((step(state, batches, table, Config())[1] > first).all())
    True
    """
    counts = expect(state, stacked(batches), config)
    return maximise(counts, state.positions, table, config), counts.log_likelihood
