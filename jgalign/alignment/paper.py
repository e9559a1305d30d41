"""Algorithm 1 of Diallo and Fürnkranz: the convex start, then epochs of growing batches."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgalign.alignment import wasserstein
from jgalign.alignment.config import PaperConfig
from jgalign.alignment.covariance import covariance_step
from jgalign.alignment.relaxation import relaxation_start
from jgalign.embedding import Embedding
from jgalign.mapping import Mapping, sphere_map
from jgalign.ops.compiling import stage
from jgalign.ops.control import fori_loop
from jgalign.ops.promotion import usual_promotion
from jgalign.settings import Progress, silent

# The next step moves the rotation by far more than this and projects it again, so only the last projection is exact.
SLACK = 0.06
# A plan's sums may miss their weights by this share of the slack, in root mean square, far less than a batch's noise.
PLAN_SLACK = 0.1


class Problem(NamedTuple):
    """The words to train on, with normalised means of one dimension, and the maps that made them so."""

    source: Embedding
    target: Embedding
    normalisation: Mapping

    @usual_promotion
    def mapping(self, rotation: Float[Array, "d d"]) -> Mapping:
        """The normalisation, followed on the source side by `rotation`."""
        source, target = self.normalisation
        return Mapping(source.then(rotation), target)


class State(NamedTuple):
    """The rotation, and how many steps have been made over all epochs."""

    rotation: Float[Array, "d d"]
    steps: Int[Array, ""]


def schedule(config: PaperConfig) -> list[tuple[int, int]]:
    """Each epoch's batch size and number of steps.

    >>> schedule(PaperConfig())
    [(500, 5000), (1000, 1250), (2000, 312), (4000, 78), (8000, 19)]
    """
    return [(config.batch_size * 2**epoch, config.steps // 4**epoch) for epoch in range(config.epochs)]


@usual_promotion
@functools.partial(stage, effort="full")
def prepare(source: Embedding, target: Embedding, config: PaperConfig) -> Problem:
    """Normalise the first `config.words` means. Covariances stay as they are, if both sides have them."""
    dimension = max(source.mean.shape[1], target.mean.shape[1])
    sides, maps = [], []
    for embedding in (source, target):
        mean, variance, factor = embedding.take(slice(config.words))
        maps.append(sphere_map(mean, dimension))
        padding = (0, 0), (0, dimension - mean.shape[1])
        variance = None if variance is None else jnp.pad(jnp.broadcast_to(variance, mean.shape), padding)
        factor = None if factor is None else jnp.pad(factor, (*padding, (0, 0)))
        side = Embedding(maps[-1].apply(mean), variance, factor)
        sides.append(side if source.gaussian and target.gaussian else Embedding(side.mean))
    return Problem(sides[0], sides[1], Mapping(*maps))


@usual_promotion
@functools.partial(stage, effort="full")
def init(problem: Problem, config: PaperConfig) -> State:
    """The state after the convex start."""
    source, target = problem.source.mean[: config.start_words], problem.target.mean[: config.start_words]
    rotation = relaxation_start(source, target, epsilon=config.epsilon, steps=config.start_steps)
    return State(rotation, jnp.array(0, jnp.int32))


@usual_promotion
def step(
    key: PRNGKeyArray,
    state: State,
    problem: Problem,
    config: PaperConfig,
    batch_size: int,
    slack: Float[Array, ""] | float = 0.0,
) -> tuple[State, wasserstein.Info]:
    """One step on the means and, for Gaussians, the nested steps on the variances. With no `slack` it is exact."""
    rows, columns = wasserstein.sample_batches(key, len(problem.source.mean), len(problem.target.mean), batch_size)
    source, target = problem.source.take(rows), problem.target.take(columns)
    optimiser = optax.sgd(config.rate)
    (rotation, _), info, transport = wasserstein.update(
        wasserstein.init(state.rotation, optimiser),
        source.mean,
        target.mean,
        optimiser,
        epsilon=config.epsilon,
        tolerance=jnp.maximum(PLAN_SLACK * slack * batch_size**0.5, wasserstein.TOLERANCE),
        slack=slack,
    )
    if source.gaussian and config.covariance_steps:
        rate = config.covariance_rate * config.rate
        rotation = covariance_step(
            rotation, source, target, transport.plan, rate=rate, epsilon=config.epsilon, steps=config.covariance_steps
        )
    return State(rotation, state.steps + 1), info


@usual_promotion
@functools.partial(stage, effort="full", static=("batch_size",))
def advance(
    key: PRNGKeyArray, state: State, until: Int[Array, ""] | int, problem: Problem, config: PaperConfig, batch_size: int
) -> State:
    """Step until `state.steps` is `until`. Where a run is cut into calls does not change its result."""
    total = sum(steps for _, steps in schedule(config))

    def next_step(index: Array, state: State) -> State:
        slack = jnp.where(index + 1 < total, SLACK, 0)
        return step(jax.random.fold_in(key, index), state, problem, config, batch_size, slack)[0]

    return fori_loop(state.steps, until, next_step, state)


def train(key: PRNGKeyArray, source: Embedding, target: Embedding, config: PaperConfig, progress: Progress) -> Mapping:
    """The convex start and every epoch. If `progress` is watched, an epoch is made in four calls."""
    problem = prepare(source, target, config)
    state, done = init(problem, config), 0
    for epoch, (batch_size, steps) in enumerate(schedule(config), 1):
        batch_size = min(batch_size, max(len(problem.source.mean), len(problem.target.mean)))
        chunk = max(1, steps if progress is silent else -(-steps // 4))
        for first in range(0, steps, chunk):
            # Progress waits for the chunk before this one, so the next epoch compiles while this one ends.
            before, state = state, advance(key, state, done + min(first + chunk, steps), problem, config, batch_size)
            if progress is not silent:
                progress(f"epoch {epoch}", int(before.steps) - done, steps)
        done += steps
    return problem.mapping(state.rotation)
