"""A start by optimal transport between a few words, in a few principal components."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from jgalign.alignment import wasserstein
from jgalign.alignment.config import Config
from jgalign.alignment.points import Points
from jgalign.alignment.problem import AXES, Problem
from jgalign.alignment.refinement.loop import known_moments
from jgalign.alignment.relaxation import relaxation_start
from jgalign.alignment.starts.hints import hint_cost, log_ranks, profile
from jgalign.mapping import Mapping
from jgalign.ops.compiling import stage
from jgalign.ops.control import both_ways, fori_loop
from jgalign.ops.normalise import average, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.sampling import sample_rows
from jgalign.ops.spectral import principal_axes, whitened
from jgalign.settings import Scalar

RELAXATION_STEPS, STEPS, BATCH_SIZE = 20, 300, 500
# Rough plans serve a start as well as exact ones, at a third of the iterations.
TOLERANCE, MAX_ITERATIONS = 0.3, 20


class Recipe(NamedTuple):
    """What sets one transport start apart from another. All of it is traced.

    Attributes:
        rank: How much the plans prefer words of like frequency rank.
        profile: How much they prefer words whose neighbours lie alike.
        share: What share of the leading 64 principal components is kept.
        whitening: 0 keeps their spread and 1 evens it out.
    """

    rank: Scalar = 1.0
    profile: Scalar = 0.0
    share: Scalar = 0.78
    whitening: Scalar = 0.0


class Relaxed(NamedTuple):
    """What the steps begin with. The first three have a part for each side.

    Attributes:
        points: The recipe's points.
        hints: What describes each of them.
        batches: Each step's rows.
        rotation: The first guess.
        pull: What the known pairs take from every gradient.
    """

    points: tuple[Points, Points]
    hints: tuple[Array, Array]
    batches: tuple[Array, Array]
    rotation: Array
    pull: Array


@usual_promotion
def transport_start(key: PRNGKeyArray, problem: Problem, recipe: Recipe | None = None) -> Mapping:
    """Frank-Wolfe on the convex relaxation, then stochastic Wasserstein Procrustes.

    Known pairs take the relaxation's place, and pull on every step.
    """
    return _descended(_relaxed(key, problem, Recipe() if recipe is None else recipe), problem.config)


@stage
def _relaxed(key: PRNGKeyArray, problem: Problem, recipe: Recipe) -> Relaxed:
    config = problem.config
    recipe = Recipe(*(jnp.asarray(value, problem.source.axes.dtype) for value in recipe))
    # Equal shares of two vocabularies match only if neither is much the longer.
    words = min(config.start_words, 3 * min(len(cloud.present) for cloud in problem.clouds) // 2)
    limit = 3 * jnp.minimum(problem.source.present.sum(), problem.target.present.sum()) // 2
    sides = [(cloud.points(cloud.head(words)), cloud.embedding.mean[cloud.head(words)]) for cloud in problem.clouds]
    (x, source_hint), (y, target_hint) = both_ways(lambda side, _: _reduced(*side, recipe, limit), *sides)
    known = known_moments(problem, Mapping(x.frame, y.frame))
    rotation = relaxation_start(
        x.vectors,
        y.vectors,
        epsilon=config.epsilon,
        steps=RELAXATION_STEPS if known is None else jnp.where(known.weight > 0, 0, RELAXATION_STEPS),
        extra_cost=config.dispersion_weight * config.epsilon * hint_cost(source_hint, target_hint),
        source_mask=x.present,
        target_mask=y.present,
        tolerance=TOLERANCE,
        max_iterations=MAX_ITERATIONS,
    )
    pull = jnp.zeros_like(rotation)
    if known is not None:
        # Known pairs that weigh as much as a batch pull as hard as one, and more pull no harder.
        pull = known.cross / jnp.maximum(known.weight, BATCH_SIZE)
        left, _, right = jnp.linalg.svd(pull)
        rotation = jnp.where(known.weight > 0, matmul(left, right), rotation)

    keys = jax.random.split(key, (2, STEPS))
    batches = both_ways(
        lambda side, _: jax.vmap(lambda key: sample_rows(key, len(side[1]), BATCH_SIZE, side[1].sum()))(side[0]),
        (keys[0], x.present),
        (keys[1], y.present),
    )
    return Relaxed((x, y), (source_hint, target_hint), batches, rotation, pull)


@functools.partial(stage, effort="reduced")
def _descended(relaxed: Relaxed, config: Config) -> Mapping:
    """The steps, which are most of a start's work and little of its code."""
    (x, y), (source_hint, target_hint), batches, rotation, pull = relaxed
    weight = config.dispersion_weight * config.epsilon
    optimiser = optax.chain(optax.stateless(lambda gradient, _: gradient - pull), optax.sgd(config.rate))

    def step(index: Array, state: wasserstein.State) -> wasserstein.State:
        rows, columns = (side[index] for side in batches)
        return wasserstein.update(
            state,
            x.vectors[rows],
            y.vectors[columns],
            optimiser,
            epsilon=config.epsilon,
            # The hint guides the first half of the steps; in the second the geometry has to hold by itself.
            extra_cost=hint_cost(source_hint[rows], target_hint[columns]) * jnp.where(index < STEPS // 2, weight, 0),
            source_mask=x.present[rows],
            target_mask=y.present[columns],
            tolerance=TOLERANCE,
            max_iterations=MAX_ITERATIONS,
        )[0]

    rotation = fori_loop(0, STEPS, step, wasserstein.init(rotation, optimiser)).rotation
    return Mapping(x.frame.then(rotation), y.frame)


def _reduced(points: Points, raw: Array, recipe: Recipe, limit: Array) -> tuple[Points, Array]:
    """A recipe's points, and their hints."""
    vectors, present, frame = points.vectors, points.present, points.frame
    present &= jnp.arange(len(present)) < limit
    points = Points(jnp.where(present[:, None], vectors, 0), present, frame)
    axes = whitened(*principal_axes(points.vectors, AXES // 2), recipe.whitening)
    if frame.on_sphere:
        # Starts that kept the same axes would repeat each other's mistakes, so in a small space each keeps its share.
        live = jnp.minimum(jnp.any(frame.matrix != 0, axis=0).sum(dtype=axes.dtype), AXES // 2)
        axes = jnp.where(jnp.arange(axes.shape[1], dtype=axes.dtype) < recipe.share * live, axes, 0)
    hints = [recipe.rank * log_ranks(points), recipe.profile * profile(points, raw)]
    vectors = jnp.where(present[:, None], matmul(vectors - average(vectors, present), axes), 0)
    reduced = Points(unit(vectors) if frame.on_sphere else vectors, present, frame.then(axes))
    return reduced, jnp.column_stack(hints).astype(vectors.dtype)
