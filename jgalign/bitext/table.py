"""The translation table: the pairs of words that occur together, and their probabilities from counts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import digamma
from jaxtyping import Array, Bool, Float, Int

from jgalign.bitext.config import Config

# No probability is lower, so that every sentence has a path.
FLOOR = 1e-12
# A prefix's translations start from this many observations, spread as the other side's words are.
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
        source: See `Side`.
        target: The same.
        groups: A number below the number of pairs, shared by those with the same two prefixes.
        likeness: How alike the two are spelled, from 0 to 1.
        prior: Observations that a pair is granted on other grounds.
        seen: False for a pair that only new text holds. It takes no probability from the others.
    """

    source: Side
    target: Side
    groups: Int[Array, " pairs"]
    likeness: Float[Array, " pairs"]
    prior: Float[Array, " pairs"]
    seen: Bool[Array, " pairs"]


def translation(counts: Float[Array, " pairs"], table: Table, given: Side, emitted: Side, config: Config) -> Array:
    """p(emitted word | given word) for each pair.

    With c the counts plus what the table grants, and b the same ratio between the two prefixes times
    the emitted word's share of its prefix, this is (c + backoff b) / (the given word's total + backoff).
    """
    granted = config.spelling * table.likeness + table.prior
    known, size = (counts + granted) * table.seen, len(given.counts)
    totals = jax.ops.segment_sum(known, given.words, size)
    prefix_totals = _pooled(totals, given.prefixes) + PREFIX_SMOOTHING
    frequency = jnp.maximum(emitted.counts, 1)
    share = frequency / jnp.maximum(_pooled(emitted.counts, emitted.prefixes), 1)
    pooled = _pooled(known, table.groups) * share[emitted.words]
    pooled += (PREFIX_SMOOTHING * frequency / emitted.counts.sum())[emitted.words]
    granted += pooled * (config.backoff / prefix_totals)[given.words]
    totals += config.backoff
    if config.sparse:
        totals += config.concentration * jax.ops.segment_sum(table.seen.astype(totals.dtype), given.words, size)
    return _ratio(counts, granted, totals, given.words, config)


def null_translation(counts: Float[Array, " vocabulary"], emitted: Side, config: Config) -> Array:
    """p(emitted word | null word)."""
    total = counts.sum() + config.backoff + config.sparse * config.concentration * jnp.sum(emitted.counts > 0)
    granted = config.backoff * jnp.maximum(emitted.counts, 1) / emitted.counts.sum()
    return _ratio(counts, granted, total[None], jnp.zeros(len(counts), int), config)


def _pooled(values: Array, groups: Array) -> Array:
    """For each value, the sum of its group."""
    return jax.ops.segment_sum(values, groups, len(values))[groups]


def _ratio(counts: Array, granted: Array, totals: Array, owners: Array, config: Config) -> Array:
    # A word that was never seen has no total, and all its translations are equally poor.
    if config.sparse:
        scales = jnp.where(totals > 0, -digamma(totals), -jnp.inf)[owners]
        # The prior discounts what was counted, and not what was granted.
        return jnp.clip(
            jnp.exp(jnp.logaddexp(digamma(counts + config.concentration + FLOOR), jnp.log(granted)) + scales),
            FLOOR**2,
            1,
        )
    return jnp.clip((counts + granted) * jnp.where(totals > 0, 1 / totals, 0)[owners], FLOOR, 1)
