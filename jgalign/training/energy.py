"""Energies between all words and all contexts of a stretch of text, and the loss on them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.ops.products import matmul
from jgalign.training.config import Config


def energies(words: Float[Array, "n p"], contexts: Float[Array, "m p"], config: Config) -> Float[Array, "n m"]:
    """-KL(context || word), or log ∫ word · context, up to a constant for each word.

    A row holds a mean and then log-variances. Every energy but the diagonal likelihood is computed by a matrix product.
    """
    size = config.dimension
    word, word_log, context, context_log = words[:, :size], words[:, size:], contexts[:, :size], contexts[:, size:]
    context_variance = jnp.exp(context_log)
    if config.energy == "kl" and config.covariance == "diagonal":
        precision = jnp.exp(-word_log)
        left = jnp.concatenate([word * precision, precision], axis=1)
        right = jnp.concatenate([context, -(context_variance + context**2) / 2], axis=1)
        return matmul(left, right.T) + context_log.sum(axis=1) / 2
    if config.covariance == "diagonal":
        total = jnp.exp(word_log)[:, None] + context_variance
        return -jnp.sum((word[:, None] - context) ** 2 / total + jnp.log(total), axis=2) / 2
    squares = jnp.sum(word**2, axis=1, keepdims=True) + jnp.sum(context**2, axis=1) - 2 * matmul(word, context.T)
    if config.energy == "kl":
        return -((squares + size * context_variance.T) * jnp.exp(-word_log) + size * (word_log - context_log.T)) / 2
    total = jnp.exp(word_log) + context_variance.T
    return -(squares / total + size * jnp.log(total)) / 2


def stretch_loss(
    words: Float[Array, "n p"], contexts: Float[Array, "n+negatives p"], lines: Int[Array, " n"], config: Config
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The weighted sum of each word's loss with each of its contexts, and the sum of the weights.

    The loss is the cross-entropy of a softmax over the energies of the true context and the negatives. With a margin,
    it is the mean over the negatives of max(0, margin - E(word, context) + E(word, negative)).
    `contexts` holds the stretch's own tokens, then the negatives, which all its words share. Tokens
    are each other's context only if their `lines` are equal and not negative.
    """
    count = len(words)
    scores = energies(words, contexts, config)
    offsets = jnp.arange(-config.window, config.window + 1)
    # The weights are the chances that word2vec's window, of random width, reaches this far.
    reach = jnp.where(offsets == 0, 0, config.window + 1 - jnp.abs(offsets)).astype(words.dtype) / config.window
    weights = _band((lines == lines[:, None]) & (lines >= 0), config.window) * reach
    true = _band(scores[:, :count], config.window)
    if config.margin is None:
        negatives = jax.nn.logsumexp(scores[:, count:], axis=1, keepdims=True)
        return jnp.sum(weights * jax.nn.softplus(negatives - true)), weights.sum()
    shortfall = jnp.maximum(config.margin - true[:, :, None] + scores[:, None, count:], 0)
    return jnp.sum(weights * shortfall.mean(axis=2)), weights.sum()


def _band(square: Array, window: int) -> Array:
    """Each row's entries within `window` of the diagonal, with 0 past the edges.

    Reading the padded rows back at one more than their length shifts each by its index. Unlike a gather, this needs
    no scatter for its gradient.
    """
    count, width = len(square), len(square) + 2 * window
    flat = jnp.pad(square, ((0, 0), (window, window))).ravel()
    return jnp.pad(flat, (0, count)).reshape(count, width + 1)[:, : 2 * window + 1]
