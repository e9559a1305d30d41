"""The translation table: the pairs of words that occur together, and their probabilities from counts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import digamma
from jaxtyping import Array, Bool, Float, Int

from jgalign.bitext.config import Config

# The lowest probability. It is above 0 so that every sentence has an alignment.
FLOOR = 1e-12
# The pseudo-count that smooths a prefix's translations towards the other side's word frequencies.
PREFIX_SMOOTHING = 1.0


class Side(NamedTuple):
    """One language's part of a table.

    Attributes:
        words: Each pair's word.
        prefixes: Each word's prefix, as a number below the number of words.
        counts: How often each word occurs in the training text.
    """

    words: Int[Array, " pairs"]
    prefixes: Int[Array, " vocabulary"]
    counts: Float[Array, " vocabulary"]


class Table(NamedTuple):
    """What is known of the pairs before training.

    Attributes:
        source: The source words.
        target: The target words.
        groups: Each pair's group. Pairs with the same two prefixes share one, and the numbers are below that of pairs.
        likeness: How alike the pair's two words are spelled, from 0 to 1.
        prior: A pair's pseudo-count from a dictionary, gold links or aligned vectors.
        seen: False for a pair that is padding. It takes no probability from the others.
    """

    source: Side
    target: Side
    groups: Int[Array, " pairs"]
    likeness: Float[Array, " pairs"]
    prior: Float[Array, " pairs"]
    seen: Bool[Array, " pairs"]


class Given(NamedTuple):
    """For each conditioning word: the normaliser of its counts, and the backoff weight over its prefix's total."""

    scale: Array
    backoff: Array


class Emitted(NamedTuple):
    """For each emitted word: its share of its prefix's frequency, and its part of `PREFIX_SMOOTHING`."""

    share: Array
    smoothing: Array


def translation(counts: Float[Array, " pairs"], table: Table, given: Side, emitted: Side, config: Config) -> Array:
    """p(emitted word | given word) for each pair."""
    by_given, by_emitted, grouped = margins(counts, table, given, emitted, config)
    ends = Given(*(part[given.words] for part in by_given)), Emitted(*(part[emitted.words] for part in by_emitted))
    return probabilities(counts, _granted(table, config), grouped[table.groups], *ends, config)


def margins(
    counts: Float[Array, " pairs"], table: Table, given: Side, emitted: Side, config: Config
) -> tuple[Given, Emitted, Float[Array, " groups"]]:
    """The sums that `probabilities` needs: by word, and by pair of prefixes."""
    known, size = (counts + _granted(table, config)) * table.seen, len(given.counts)
    totals = jax.ops.segment_sum(known, given.words, size)
    backoff = config.backoff / (_pooled(totals, given.prefixes) + PREFIX_SMOOTHING)
    totals += config.backoff
    if config.sparse:
        totals += config.concentration * jax.ops.segment_sum(table.seen.astype(totals.dtype), given.words, size)
    frequency = jnp.maximum(emitted.counts, 1)
    share = frequency / jnp.maximum(_pooled(emitted.counts, emitted.prefixes), 1)
    return (
        Given(_scale(totals, config), backoff),
        Emitted(share, PREFIX_SMOOTHING * frequency / emitted.counts.sum()),
        jax.ops.segment_sum(known, table.groups, len(known)),
    )


def probabilities(
    counts: Array, granted: Array, grouped: Array, given: Given, emitted: Emitted, config: Config
) -> Array:
    """p(emitted word | given word) for any pairs, each with the `margins` of its words and prefixes.

    With c the counts plus the pseudo-counts `granted`, and b the same ratio between the two prefixes times
    the emitted word's share of its prefix, this is (c + backoff b) / (the given word's total + backoff).
    """
    return _ratio(counts, granted + (grouped * emitted.share + emitted.smoothing) * given.backoff, given.scale, config)


def null_translation(counts: Float[Array, " vocabulary"], emitted: Side, config: Config) -> Array:
    """p(emitted word | null word)."""
    total = counts.sum() + config.backoff + config.sparse * config.concentration * jnp.sum(emitted.counts > 0)
    granted = config.backoff * jnp.maximum(emitted.counts, 1) / emitted.counts.sum()
    return _ratio(counts, granted, _scale(total, config), config)


def _granted(table: Table, config: Config) -> Array:
    return config.spelling * table.likeness + table.prior


def _pooled(values: Array, groups: Array) -> Array:
    """For each value, the sum of its group."""
    return jax.ops.segment_sum(values, groups, len(values))[groups]


def _scale(totals: Array, config: Config) -> Array:
    # A word that was never seen has no total, and all its translations get the lowest probability.
    return jnp.where(totals > 0, -digamma(totals), -jnp.inf) if config.sparse else jnp.where(totals > 0, 1 / totals, 0)


def _ratio(counts: Array, granted: Array, scales: Array, config: Config) -> Array:
    if config.sparse:
        # The sparse prior discounts the expected counts, and not the pseudo-counts.
        logarithms = jnp.logaddexp(digamma(counts + config.concentration + FLOOR), jnp.log(granted))
        return jnp.clip(jnp.exp(logarithms + scales), FLOOR**2, 1)
    return jnp.clip((counts + granted) * scales, FLOOR, 1)
