"""Pure `init` and `step` of Gaussian embedding training. A step reads and writes only its batch's rows."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgalign.embedding import Embedding
from jgalign.ops.compiling import stage
from jgalign.ops.control import fori_loop, varying_like
from jgalign.ops.normalise import lengths
from jgalign.ops.promotion import usual_promotion
from jgalign.settings import Scalar, check_static
from jgalign.training.config import Config
from jgalign.training.energy import stretch_loss

# As in word2vec, negatives are drawn by their count to this power.
NOISE_POWER = 0.75
INITIAL_LENGTH = 0.5
# Given means are scaled to this median length, which is about where training from random means ends.
GIVEN_LENGTH = 6.0
INITIAL_ACCUMULATOR = 2.0
# Rare words stay near the initial variance. It is lower than what frequent words reach, so variance reflects frequency.
INITIAL_VARIANCE = 0.5


class Rows(NamedTuple):
    """Each word's mean and log-variances side by side, and Adagrad's state for them."""

    parameters: Float[Array, "v p"]
    optimiser_state: optax.OptState


class State(NamedTuple):
    """Every word as a centre and as a context, and the cumulative distribution of negatives."""

    words: Rows
    contexts: Rows
    noise: Float[Array, " v"]


class Batch(NamedTuple):
    """Stretches of running text.

    Attributes:
        tokens: Rows of the vocabulary.
        lines: Which line of the text each token is on, or -1 for padding.
    """

    tokens: Int[Array, "stretches length"]
    lines: Int[Array, "stretches length"]


@usual_promotion
def init(
    key: PRNGKeyArray,
    counts: Float[Array, " v"],
    config: Config,
    means: Float[Array, "v d"] | None = None,
    variance: Scalar = INITIAL_VARIANCE,
) -> State:
    """The first state. Every word has `variance`, and a small random mean unless its row of `means` is not zero."""
    check_static(config)
    dtype = jnp.result_type(float) if means is None else means.dtype
    shape = len(counts), config.dimension

    def rows(key: PRNGKeyArray) -> Rows:
        mean = jax.random.normal(key, shape, dtype) * (INITIAL_LENGTH / config.dimension**0.5)
        if means is not None:
            given = jnp.any(means != 0, axis=1, keepdims=True)
            mean = jnp.where(
                given, means * GIVEN_LENGTH / jnp.nanmedian(jnp.where(given, lengths(means), jnp.nan)), mean
            )
        padding = (0, 0), (0, 1 if config.covariance == "spherical" else shape[1])
        parameters = _bounded(jnp.pad(mean, padding, constant_values=jnp.log(variance).astype(dtype)), config)
        return Rows(parameters, _optimiser().init(parameters))

    noise = jnp.cumsum(jnp.asarray(counts, dtype) ** NOISE_POWER)
    word_key, context_key = jax.random.split(key)
    return State(rows(word_key), rows(context_key), noise / noise[-1])


@usual_promotion
def step(
    key: PRNGKeyArray, state: State, batch: Batch, config: Config, anchored: bool = False
) -> tuple[State, Float[Array, ""]]:
    """One Adagrad update, and the batch's mean loss before it.

    Call it inside `scan`, or donate `state`, so that the tables are updated in place. With `anchored`, which is
    static, the contexts are not updated.

    >>> config, text = Config(dimension=4), jnp.arange(12).reshape(2, 6) % 3
    >>> state = init(jax.random.key(0), jnp.ones(3), config)
    >>> state, loss = step(jax.random.key(1), state, Batch(text, 0 * text), config)
    >>> embedding(state, config).variance.shape, round(float(loss))
    ((3, 1), 3)
    """
    state = varying_like(state, (key, batch, config))
    draws = jax.random.uniform(key, (len(batch.tokens), config.negatives), state.noise.dtype)
    negatives = jnp.minimum(jnp.searchsorted(state.noise, draws, method="scan_unrolled"), len(state.noise) - 1)
    context_rows = jnp.concatenate([batch.tokens, negatives.astype(batch.tokens.dtype)], axis=1)

    def loss(words: Array, contexts: Array) -> tuple[Array, Array]:
        sums, weights = jax.vmap(stretch_loss, (0, 0, 0, None))(words, contexts, batch.lines, config)
        return sums.sum(), weights.sum()

    (total, weight), gradients = jax.value_and_grad(loss, (0, 1), has_aux=True)(
        state.words.parameters[batch.tokens], state.contexts.parameters[context_rows]
    )
    words = _update(state.words, batch.tokens.ravel(), gradients[0], config)
    contexts = state.contexts if anchored else _update(state.contexts, context_rows.ravel(), gradients[1], config)
    return State(words, contexts, state.noise), total / jnp.maximum(weight, 1)


@usual_promotion
@functools.partial(stage, effort="full", static=("anchored",), donated=("state",))
def advance(
    key: PRNGKeyArray, state: State, batches: Batch, count: Int[Array, ""] | int, config: Config, anchored: bool = False
) -> tuple[State, Float[Array, ""]]:
    """`step` on the first `count` of a stack of batches, and their mean loss. The buffers of `state` are donated."""

    def next_step(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        batch = Batch(batches.tokens[index], batches.lines[index])
        state, loss = step(jax.random.fold_in(key, index), carry[0], batch, config, anchored)
        return state, carry[1] + loss / count

    return fori_loop(0, count, next_step, (state, jnp.zeros((), state.noise.dtype)))


@usual_promotion
def embedding(state: State, config: Config) -> Embedding:
    """The words' Gaussians. Each mean is the average of the word's centre and context means, which is less noisy."""
    words, contexts, size = state.words.parameters, state.contexts.parameters, config.dimension
    return Embedding((words[:, :size] + contexts[:, :size]) / 2, jnp.exp(words[:, size:]))


def _optimiser() -> optax.GradientTransformation:
    return optax.adagrad(1.0, INITIAL_ACCUMULATOR)


def _bounded(parameters: Array, config: Config) -> Array:
    mean, log_variance = parameters[:, : config.dimension], parameters[:, config.dimension :]
    mean = mean * jnp.minimum(config.max_length / lengths(mean), 1)
    log_variance = jnp.clip(log_variance, jnp.log(config.min_variance), jnp.log(config.max_variance))
    return jnp.concatenate([mean, log_variance], axis=1)


def _update(table: Rows, rows: Array, gradients: Array, config: Config) -> Rows:
    """Apply one gradient for each of `rows`. The gradients of a repeated row are summed first."""
    # This avoids `jnp.unique`, whose key-value sort is several times slower on a CPU than a sort of plain numbers.
    ordered = jnp.sort(rows.astype(jnp.int32), stable=False)
    places = jnp.searchsorted(ordered, rows, method="scan_unrolled")
    distinct = jnp.where(jnp.diff(ordered, prepend=-1) > 0, ordered, len(table.parameters))
    summed = jax.ops.segment_sum(gradients.reshape(len(rows), -1), places, len(rows))
    parameters, optimiser_state = jax.tree.map(lambda leaf: leaf.at[distinct].get(mode="clip"), table)
    changes, optimiser_state = _optimiser().update(summed, optimiser_state)
    rates = jnp.where(jnp.arange(parameters.shape[1]) < config.dimension, config.rate, config.variance_rate)
    updated = Rows(_bounded(parameters + rates * changes, config), optimiser_state)
    return jax.tree.map(lambda leaf, part: leaf.at[distinct].set(part, mode="drop"), table, updated)
