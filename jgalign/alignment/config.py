"""Settings. Sizes and modes are static; rates and weights are traced, so that a sweep is one `vmap`."""

import dataclasses

import jax

from jgalign.alignment.geometry import Geometry
from jgalign.options import COSTLY_STARTS, MAX_STARTS
from jgalign.settings import Scalar, static


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """The default pipeline.

    Attributes:
        orthogonal: Map the raw source by a pure rotation and leave the target as it is.
        geometry: How rows are normalised, matched and fitted. By default it is `EUCLIDEAN` if a side has up to 8
            dimensions, and `SPHERE` otherwise. If both sides have a `factor`, `align` tries `GAUSSIAN` before that.
        max_starts: The search makes up to this many transport starts.
        costly_starts: If none is aligned, and both sides have `start_words` words, up to this many component
            starts follow.
        start_words: Words a side in a transport start.
        search_words: Words a side on which a map is judged. A component start sees twice as many.
        refine_words: Words a side in the refinement; twice as many in a thorough one.
        refine_rounds: Rounds of the refinement; ten times as many in a thorough one.
        rate: The step size of a start's Wasserstein Procrustes steps.
        epsilon: The entropy weight of a start's transport plans.
        dispersion_weight: How much a start trusts that words of like dispersion match; 0 for not at all.
    """

    orthogonal: bool = static(False)
    geometry: Geometry | None = static(None)
    max_starts: int = static(MAX_STARTS)
    costly_starts: int = static(COSTLY_STARTS, least=0)
    start_words: int = static(2000)
    search_words: int = static(4000)
    refine_words: int = static(10_000)
    refine_rounds: int = static(2)
    rate: Scalar = 500.0
    epsilon: Scalar = 0.05
    dispersion_weight: Scalar = 1.0

    @property
    def most_words(self) -> int:
        """The most words a side that any stage works on."""
        return max(self.start_words, 2 * self.search_words, 2 * self.refine_words)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class PaperConfig:
    """Algorithm 1 of Diallo and Fürnkranz, on the schedule of Grave, Joulin and Berthet (2019).

    Attributes:
        words: Words a side to train on.
        start_words: Words a side in the convex start.
        start_steps: Its Frank-Wolfe steps.
        epochs: Each has twice the batch and a quarter of the steps of the one before.
        batch_size: The first epoch's batch.
        steps: The first epoch's steps.
        covariance_steps: Nested steps on the variances, where both sides have them; 0 for none.
        rate: The step size, which is divided by the batch size.
        covariance_rate: The nested steps' size, as a share of `rate`.
        epsilon: The entropy weight of every transport plan.
        check: Its `search_words` are those on which the map is judged. It does not change the map.
    """

    words: int = static(20_000)
    start_words: int = static(2500)
    start_steps: int = static(100)
    epochs: int = static(5, least=0)
    batch_size: int = static(500)
    steps: int = static(5000)
    covariance_steps: int = static(2, least=0)
    rate: Scalar = 500.0
    covariance_rate: Scalar = 0.1
    epsilon: Scalar = 0.05
    check: Config = Config()
