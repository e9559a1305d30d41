"""The third stage: from a rough map to the final one, by self-learning on more words and in all dimensions."""

import dataclasses
import functools

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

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
from jgalign.alignment.refinement.splits import split_regions, split_words
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.compiling import stage
from jgalign.ops.control import refuse_gradients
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
    "reweight",
    "soft_matches",
    "split_regions",
    "split_words",
    "step",
]


@usual_promotion
@functools.partial(stage, static=("thorough",))
def refine(key: PRNGKeyArray, mapping: Mapping, problem: Problem, *, thorough: bool = False) -> Mapping:
    """The mapping that self-learning reaches from any `mapping`, with the problem's known pairs if it has any.

    A `thorough` refinement has twice the words and ten times the rounds, by which a hard pair goes on gaining.

    >>> import jax
    >>> from jgalign import prepare
    >>> x = jax.random.normal(jax.random.key(0), (300, 12))
    >>> mapping = refine(jax.random.key(1), Mapping.from_matrix(jnp.eye(12) + 0.1), prepare(x, x))
    >>> bool(jnp.allclose(mapping.to_target(x), x, atol=0.01))
    True
    """
    mapping, problem = refuse_gradients((mapping, problem), "refine")
    config = problem.config
    words, rounds = config.refine_words * (2 if thorough else 1), config.refine_rounds * (10 if thorough else 1)
    matcher, fit = (mutual_matches, fit_similarity) if problem.by_distance else (frequency_matches, fit_reweighted)
    last = learn(key, init(mapping, problem, words), rounds, matcher, fit, split_words).last
    return _pure_rotation(last.plans[0], problem, words) if config.orthogonal else last.mapping


def _pure_rotation(plan: Plan, problem: Problem, words: int) -> Mapping:
    """Procrustes on the raw pairs' directions. The side with fewer dimensions is padded with zeros."""
    x, y = (unit(cloud.embedding.mean[cloud.head(words)]) for cloud in problem[:2])
    cross, size = matmul(x.T, plan.times(y)), max(x.shape[1], y.shape[1])
    identities = (SpaceMap.affine(jnp.eye(side.shape[1], dtype=x.dtype)) for side in (x, y))
    directions = Mapping(*(dataclasses.replace(side, on_sphere=True) for side in identities))
    if (known := known_moments(problem, directions)) is not None:
        cross += known.cross
    rotation = nearest_orthogonal(jnp.pad(cross, [(0, size - length) for length in cross.shape]))
    return Mapping(SpaceMap.affine(rotation[: x.shape[1]]), SpaceMap.affine(jnp.eye(y.shape[1], size, dtype=x.dtype)))
