"""Coarse starts: a rough map from a few words in a few principal components."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jgalign.alignment import wasserstein
from jgalign.alignment.cloud import (
    FILE,
    LONGEST,
    NARROWEST,
    SHORTEST,
    WIDEST,
    Cloud,
    comparable,
    whitened_axes,
)
from jgalign.alignment.config import Config
from jgalign.alignment.dispersion import dispersion_cost, profile, rank_dispersion
from jgalign.alignment.relaxation import relaxation_start
from jgalign.ops.neighbours import is_flat
from jgalign.ops.normalise import standardised
from jgalign.ops.orthogonal import nearest_orthogonal
from jgalign.ops.products import matmul

NO_HINT, RANK, PROFILE, VARIANCE = range(4)
MAX_COMPONENTS = 64
RELAXATION_STEPS = 20
# The hint guides the first half of the steps; in the second the geometry has to hold by itself.
STEPS = 300
BATCH_SIZE = 500
# Rough plans serve a start as well as exact ones, at a third of the iterations.
TOLERANCE = 0.3
MAX_ITERATIONS = 20
# Where a profile is of use at all it is nearly exact, so it weighs more than a rank does.
PROFILE_SCALE = 3.0
# Equal shares of two vocabularies match only if neither is much the longer.
MAX_SIZE_RATIO = 1.5


class Recipe(NamedTuple):
    """What sets one start apart from the others.

    Attributes:
        order: Which guess at the most frequent words to take.
        hint: Which dispersion enters the transport cost.
        components: How many principal components to keep, out of 64.
        whitening: 0 keeps their spread and 1 evens it out.
        seeded: Whether the dictionary gives the first rotation, in place of the convex relaxation.
    """

    order: int | Array
    hint: int | Array
    components: int | Array
    whitening: float | Array
    seeded: bool | Array = False


def recipes(*, gaussian: bool, dictionary: bool) -> list[Recipe]:
    """The starts in the order they are tried. Each kind comes twice, since one must confirm another."""
    first = VARIANCE if gaussian else RANK
    seeded = [
        Recipe(FILE, first, 64, 0.0, True),
        Recipe(FILE, first, 50, 0.25, True),
        Recipe(FILE, NO_HINT, 40, 0.0, True),
        Recipe(FILE, NO_HINT, 50, 0.25, True),
    ]
    by_variance = [
        Recipe(WIDEST, RANK, 50, 0.0),
        Recipe(WIDEST, RANK, 36, 0.25),
        Recipe(NARROWEST, RANK, 50, 0.0),
        Recipe(NARROWEST, RANK, 36, 0.25),
    ]
    return [
        *(seeded if dictionary else []),
        Recipe(FILE, first, 50, 0.0),
        Recipe(FILE, PROFILE, 64, 0.0),
        Recipe(FILE, first, 32, 0.1),
        Recipe(FILE, PROFILE, 48, 0.0),
        *(by_variance if gaussian else []),
        Recipe(FILE, RANK, 64, 0.4),
        Recipe(SHORTEST, RANK, 50, 0.0),
        Recipe(FILE, RANK, 42, 0.25),
        Recipe(SHORTEST, RANK, 36, 0.25),
        Recipe(FILE, NO_HINT, 56, 0.0),
        Recipe(FILE, NO_HINT, 40, 0.5),
        Recipe(LONGEST, RANK, 50, 0.0),
        Recipe(LONGEST, RANK, 36, 0.25),
    ]


def coarse_start(
    key: PRNGKeyArray, source: Cloud, target: Cloud, recipe: Recipe, anchors: Float[Array, "k k"] | None, config: Config
) -> Float[Array, "k k"]:
    """A matrix M such that `source.points @ M @ target.points.T` roughly scores translations.

    `anchors` is what known pairs add to the mean of xᵀy over matched pairs, in the clouds' coordinates.
    """
    words = min(config.start_words, int(MAX_SIZE_RATIO * min(source.orders.shape[1], target.orders.shape[1])))
    (x, source_axes, source_hint), (y, target_axes, target_hint) = (
        _reduce(cloud, recipe, words) for cloud in (source, target)
    )
    weight = config.dispersion_weight * config.epsilon
    rotation = relaxation_start(
        x,
        y,
        epsilon=config.epsilon,
        steps=jnp.where(recipe.seeded, 0, RELAXATION_STEPS),
        extra_cost=weight * dispersion_cost(source_hint, target_hint),
        tolerance=TOLERANCE,
        max_iterations=MAX_ITERATIONS,
    )
    optimiser = optax.sgd(config.rate)
    if anchors is not None:
        pull = matmul(matmul(source_axes.T, anchors), target_axes)
        rotation = jnp.where(recipe.seeded, nearest_orthogonal(pull), rotation)
        optimiser = optax.chain(optax.stateless(lambda gradient, _: gradient - pull), optimiser)

    def step(index: Array, state: wasserstein.State) -> wasserstein.State:
        rows, columns = wasserstein.sample_batches(jax.random.fold_in(key, index), len(x), len(y), BATCH_SIZE)
        cost = dispersion_cost(source_hint[rows], target_hint[columns]) * (weight * (index < STEPS // 2))
        return wasserstein.update(
            state,
            x[rows],
            y[columns],
            optimiser,
            epsilon=config.epsilon,
            extra_cost=cost,
            tolerance=TOLERANCE,
            max_iterations=MAX_ITERATIONS,
        )[0]

    rotation = jax.lax.fori_loop(0, STEPS, step, wasserstein.init(rotation, optimiser)).rotation
    return matmul(matmul(source_axes, rotation), target_axes.T)


def _reduce(cloud: Cloud, recipe: Recipe, words: int) -> tuple[Array, Array, Array]:
    """A recipe's points, the matrix that leads to them from the cloud's coordinates, and their hints."""
    rows = cloud.head(jnp.asarray(recipe.order), words)
    points, embedding = cloud.points(rows), cloud.embedding.take(rows)
    axes = whitened_axes(points, MAX_COMPONENTS, recipe.whitening)
    # Starts that kept the same axes would repeat each other's mistakes, so in a small space each keeps its share.
    count = axes.shape[1]
    axes *= jnp.arange(count) < (count if is_flat(count) else recipe.components * count / MAX_COMPONENTS)
    hint = (recipe.hint == RANK) * rank_dispersion(len(rows)).astype(points.dtype)
    if embedding.gaussian:
        # Single variances do not compare, since each space has its own axes.
        hint = jnp.where(recipe.hint == VARIANCE, standardised(embedding.log_volume()), hint)
    hints = jnp.column_stack(
        [hint, jnp.where(recipe.hint == PROFILE, PROFILE_SCALE * profile(points, embedding.mean), 0)]
    )
    return comparable(matmul(points - points.mean(0), axes)), axes, hints
