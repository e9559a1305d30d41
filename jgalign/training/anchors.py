"""The pure steps of training two sides together, after the context anchoring of Ormazabal et al. (2021).

A copy of each side trains its centre vectors further, while each context vector is fixed to the context vectors of the
word's translations. The centre vectors are never tied, so training can still correct a wrong translation.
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

# The copy keeps this share of Adagrad's sum of squared gradients, which raises its learning rate again.
MEMORY = 0.1


@usual_promotion
@stage
def init(own: State, other: State, found: Translations, config: Config) -> State:
    """A copy of `own`, rotated into the space of `other`. `found` has the translations of all words of `own`.

    A rotated diagonal covariance would not be diagonal, so it is replaced by the spherical one of the same volume.
    """
    size, (partners, weights) = config.dimension, _mutual_best(found)
    x, y = own.words.parameters[:, :size], other.words.parameters[partners, :size]
    own_centre, other_centre = average(x, weights), average(y, weights)
    rotation = procrustes((x - own_centre) * weights[:, None], y - other_centre)

    def row_means(part: Array) -> Array:
        return jnp.broadcast_to(part.mean(axis=1, keepdims=True), part.shape)

    def reduced_sums(sums: Array) -> Array:
        means = INITIAL_ACCUMULATOR + MEMORY * (row_means(sums[:, :size]) - INITIAL_ACCUMULATOR)
        return sums.at[:, :size].set(means)

    def rotated(rows: Rows) -> Rows:
        means = matmul(rows.parameters[:, :size] - own_centre, rotation) + other_centre
        logs = row_means(rows.parameters[:, size:])
        return Rows(jnp.hstack([means, logs]), jax.tree.map(reduced_sums, rows.optimiser_state))

    return State(rotated(own.words), rotated(own.contexts), own.noise)


@usual_promotion
@stage
def anchor(state: State, other: State, found: Translations, config: Config) -> State:
    """`state`, with each context mean set to the average of its translations' in `other`, weighted by confidence.

    A word with no translation keeps its context mean. Continue training by `trainer.step` with `anchored=True`.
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
    concatenated, the sides are fitted to each other, and the d axes on which translations agree most are kept.
    Pass the centre means alone: the anchored context means were copied from `found`, and would only confirm it.
    """
    source, target = (
        Embedding(jnp.hstack(means), jnp.exp(side.log_volume())[:, None])
        for side, means in zip(apart, ((apart[0].mean, anchored[0]), (anchored[1], apart[1].mean)), strict=True)
    )
    partners, weights = _mutual_best(found)
    mapping = fit(source.mean, target.mean[partners], weights)
    cross = matmul(mapping.map_source(source.mean).T * weights, mapping.map_target(target.mean[partners]))
    axes = jnp.linalg.eigh(cross)[1][:, -anchored[0].shape[1] :]
    return mapping.source.then(axes).apply(source), mapping.target.then(axes).apply(target)


def _mutual_best(found: Translations) -> tuple[Array, Array]:
    """Each word's best translation and its weight: the confidence if the choice is mutual, and otherwise 0."""
    return found.indices[:, 0], jnp.where(found.mutual[:, 0], found.confidence[:, 0], 0)
