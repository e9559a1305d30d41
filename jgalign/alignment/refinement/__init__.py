"""The third stage: from a rough map to the final one, by self-learning on more words and in all dimensions."""

import dataclasses
import functools

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jgalign.alignment.fits import (
    Moments,
    fit_jointly,
    fit_reweighted,
    fit_rotation,
    fit_similarity,
    reweight,
)
from jgalign.alignment.matchers import Plan, frequency_matches, mutual_matches, soft_matches
from jgalign.alignment.problem import Problem
from jgalign.alignment.refinement.loop import Info, State, init, known_moments, learn, step
from jgalign.alignment.refinement.mixture import refine_mixture
from jgalign.alignment.refinement.splits import split_regions, split_words
from jgalign.alignment.refinement.transport import refine_transport
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.compiling import stage
from jgalign.ops.control import choose, refuse_gradients, when
from jgalign.ops.normalise import unit
from jgalign.ops.orthogonal import nearest_orthogonal
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion

__all__ = [
    "Info",
    "Moments",
    "Plan",
    "State",
    "fit_jointly",
    "fit_reweighted",
    "fit_rotation",
    "fit_similarity",
    "frequency_matches",
    "init",
    "mutual_matches",
    "refine",
    "refine_mixture",
    "refine_transport",
    "reweight",
    "soft_matches",
    "split_regions",
    "split_words",
    "step",
]
# A thorough refinement has this many times the rows and the rounds.
THOROUGH_WORDS, THOROUGH_ROUNDS = 2, 10


@usual_promotion
def refine(
    key: PRNGKeyArray, mapping: Mapping, problem: Problem, *, thorough: Bool[Array, ""] | bool = False
) -> Mapping:
    """The mapping that self-learning reaches from any `mapping`, with the problem's known pairs if it has any.

    The matcher and the fit are those of the problem's `Config.geometry`. A `thorough` refinement has twice the rows
    and ten times the rounds, which helps a hard pair.

    >>> import jax
    >>> from jgalign import prepare
    >>> x = jax.random.normal(jax.random.key(0), (300, 12))
    >>> mapping = refine(jax.random.key(1), Mapping.from_matrix(jnp.eye(12) + 0.1), prepare(x, x))
    >>> bool(jnp.allclose(mapping.to_target(x), x, atol=0.01))
    True
    """
    mapping, problem = refuse_gradients((mapping, problem), "refine")
    config = problem.config
    words = config.refine_words * THOROUGH_WORDS, config.refine_words
    rounds = config.refine_rounds * THOROUGH_ROUNDS, config.refine_rounds
    if config.refine_words >= max(len(cloud.present) for cloud in problem.clouds):
        # Both kinds see every row, so they share one program.
        return _refine(key, mapping, problem, choose(thorough, *rounds), words[1])
    quick = when(thorough ^ True, lambda key: _refine(key, mapping, problem, rounds[1], words[1]), key, None)
    return when(thorough, lambda key: _refine(key, mapping, problem, rounds[0], words[0]), key, quick)


@functools.partial(stage, static=("words",))
def _refine(key: PRNGKeyArray, mapping: Mapping, problem: Problem, rounds: Int[Array, ""] | int, words: int) -> Mapping:
    geometry = problem.geometry
    last = learn(key, init(mapping, problem, words), rounds, geometry.matcher, geometry.fit, split_words).last
    if problem.config.orthogonal and geometry.covariances:
        return _rotation_by(matmul(last.mapping.source.matrix, last.mapping.target.matrix.T))
    return _pure_rotation(last.plans[0], problem, words) if problem.config.orthogonal else last.mapping


def _pure_rotation(plan: Plan, problem: Problem, words: int) -> Mapping:
    """Procrustes on the raw pairs' directions."""
    x, y = (unit(cloud.embedding.mean[cloud.head(words)]) for cloud in problem.clouds)
    cross = matmul(x.T, plan.times(y))
    identities = (SpaceMap.affine(jnp.eye(side.shape[1], dtype=x.dtype)) for side in (x, y))
    directions = Mapping(*(dataclasses.replace(side, on_sphere=True) for side in identities))
    if (known := known_moments(problem, directions)) is not None:
        cross += known.cross
    return _rotation_by(cross)


def _rotation_by(cross: Array) -> Mapping:
    """The rotation that is nearest to `cross`. The side with fewer dimensions is padded with zeros."""
    (rows, columns), size = cross.shape, max(cross.shape)
    rotation = nearest_orthogonal(jnp.pad(cross, [(0, size - rows), (0, size - columns)]))
    return Mapping(SpaceMap.affine(rotation[:rows]), SpaceMap.affine(jnp.eye(columns, size, dtype=cross.dtype)))
