"""The pure steps of training two sides together, after the context anchoring of Ormazabal et al. (2021).

A copy of each side learns its words anew, with every context replaced by that of its translations on the other side.
The words themselves are never tied, so a wrong translation can still lose to the right one.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.alignment.paired import fit
from jgalign.embedding import Embedding
from jgalign.ops.compiling import stage
from jgalign.ops.normalise import average
from jgalign.ops.orthogonal import procrustes
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.retrieval.ranking import Translations
from jgalign.training.config import Config
from jgalign.training.trainer import INITIAL_ACCUMULATOR, Rows, State

# Adagrad keeps this share of what it has summed, so that the words can move again.
MEMORY = 0.1


@usual_promotion
@stage
def init(own: State, other: State, found: Translations, config: Config) -> State:
    """A copy of `own`, turned into the space of `other`. `found` has the translations of all of its words.

    A diagonal covariance cannot turn, and becomes the spherical one of the same volume.
    """
    size, (partners, weights) = config.dimension, _sure(found)
    x, y = own.words.parameters[:, :size], other.words.parameters[partners, :size]
    here, there = average(x, weights), average(y, weights)
    turn = procrustes((x - here) * weights[:, None], y - there)

    def evenly(part: Array) -> Array:
        return jnp.broadcast_to(part.mean(axis=1, keepdims=True), part.shape)

    def lowered(sums: Array) -> Array:
        means = INITIAL_ACCUMULATOR + MEMORY * (evenly(sums[:, :size]) - INITIAL_ACCUMULATOR)
        return sums.at[:, :size].set(means)

    def turned(rows: Rows) -> Rows:
        means, logs = matmul(rows.parameters[:, :size] - here, turn) + there, evenly(rows.parameters[:, size:])
        return Rows(jnp.hstack([means, logs]), jax.tree.map(lowered, rows.optimiser_state))

    return State(turned(own.words), turned(own.contexts), own.noise)


@usual_promotion
@stage
def anchor(state: State, other: State, found: Translations, config: Config) -> State:
    """`state`, with each context's mean set to those of its translations in `other`, weighted by their chances.

    A word with no translation keeps its own. Go on by `trainer.step` with `anchored=True`.
    """
    size, contexts = config.dimension, state.contexts.parameters
    chances = jnp.where(found.indices >= 0, found.confidence, 0).astype(contexts.dtype)
    means = jax.vmap(average)(other.contexts.parameters[found.indices, :size], chances)
    means = jnp.where(chances.any(axis=1, keepdims=True), means, contexts[:, :size])
    return state._replace(contexts=state.contexts._replace(parameters=contexts.at[:, :size].set(means)))


@usual_promotion
@stage
def realign(
    apart: tuple[Embedding, Embedding], anchored: tuple[Float[Array, "n d"], Float[Array, "m d"]], found: Translations
) -> tuple[Embedding, Embedding]:
    """Both sides in one space of d dimensions. `found` has the translations of all source words.

    A word has a mean in its own space, from training `apart`, and an `anchored` one in the other side's. The two are
    put end to end, the sides are fitted to each other, and the d axes on which translations agree most are kept.
    Give the means of the words as centres: a context's mean would only repeat `found`.
    """
    source, target = (
        Embedding(jnp.hstack(means), jnp.exp(side.log_volume())[:, None])
        for side, means in zip(apart, ((apart[0].mean, anchored[0]), (anchored[1], apart[1].mean)), strict=True)
    )
    partners, weights = _sure(found)
    mapping = fit(source.mean, target.mean[partners], weights)
    cross = matmul(mapping.map_source(source.mean).T * weights, mapping.map_target(target.mean[partners]))
    axes = jnp.linalg.eigh(cross)[1][:, -anchored[0].shape[1] :]
    return mapping.source.then(axes).apply(source), mapping.target.then(axes).apply(target)


def _sure(found: Translations) -> tuple[Array, Array]:
    """Each word's best translation, and its chance unless another word wants it more."""
    return found.indices[:, 0], jnp.where(found.mutual[:, 0], found.confidence[:, 0], 0)
