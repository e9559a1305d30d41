"""How rows are normalised, matched, fitted and compared."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from jgalign.alignment.fits import fit_reweighted, fit_rotation, fit_similarity
from jgalign.alignment.matchers import Plan, frequency_matches, mutual_matches, soft_matches
from jgalign.alignment.points import Points
from jgalign.mapping import SpaceMap, centred_map, sphere_map
from jgalign.ops.neighbours import by_distance

Matcher = Callable[[Points, Points], Plan]
# A fit takes the `Moments` of every two spaces, and gives each space an affine map.
Fit = Callable[..., Sequence[SpaceMap]]


class Geometry(NamedTuple):
    """A choice of geometry. Take `SPHERE`, `EUCLIDEAN` or `GAUSSIAN`, and swap any part with `_replace`.

    Attributes:
        normalisation: `sphere_map` or `centred_map`, which makes a side's first `SpaceMap` from its vectors.
        matcher: Pairs rows in the refinement.
        fit: Fits the maps to those pairs.
        trial_matcher: Pairs rows in the few rounds of self-learning by which a map is judged.
        trial_fit: The fit of those rounds and of the starts. The verdict is calibrated for the two given here.
        criterion: How partners are looked up in the shared space. Pass it to `match` if it is not the default.
        covariances: Whether the rows are Gaussians that are matched and fitted by their covariances too.
    """

    normalisation: Callable[..., SpaceMap]
    matcher: Matcher
    fit: Fit
    trial_matcher: Matcher
    trial_fit: Fit
    criterion: Literal["csls", "euclidean"]
    covariances: bool = False

    @property
    def on_sphere(self) -> bool:
        """Whether only a vector's direction counts."""
        return self.normalisation is sphere_map


SPHERE = Geometry(sphere_map, frequency_matches, fit_reweighted, soft_matches, fit_rotation, "csls")
EUCLIDEAN = Geometry(centred_map, mutual_matches, fit_similarity, mutual_matches, fit_similarity, "euclidean")
GAUSSIAN = EUCLIDEAN._replace(covariances=True)


def chosen_geometry(geometry: Geometry | None, *dimensions: int) -> Geometry:
    """`geometry`, or by default `EUCLIDEAN` if a side has up to 8 dimensions, and `SPHERE` otherwise."""
    if geometry is None:
        return EUCLIDEAN if by_distance(min(dimensions)) else SPHERE
    if not isinstance(geometry, Geometry) or geometry.normalisation not in (sphere_map, centred_map):
        raise TypeError("geometry must be a Geometry whose normalisation is sphere_map or centred_map")
    if geometry.covariances and geometry.on_sphere:
        raise ValueError("a geometry with covariances needs the normalisation centred_map")
    return geometry
