"""A start from the known pairs alone."""

from jaxtyping import PRNGKeyArray

from jgalign.alignment.problem import Problem
from jgalign.alignment.refinement.loop import known_moments
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.compiling import stage
from jgalign.ops.promotion import usual_promotion


@usual_promotion
@stage
def dictionary_start(key: PRNGKeyArray, problem: Problem) -> Mapping:
    """Procrustes on the problem's known pairs."""
    frames = Mapping(problem.source.frame, problem.target.frame)
    moments = known_moments(problem, frames)
    if moments is None:
        raise ValueError("dictionary_start needs known pairs: pass dictionary=")
    return Mapping(*map(SpaceMap.followed_by, frames, problem.geometry.trial_fit(moments)))
