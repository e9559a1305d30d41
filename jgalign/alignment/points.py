"""Rows of one side, in the form in which stages compare them."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int

from jgalign.mapping import SpaceMap


class Points(NamedTuple):
    """Some rows of one side, ready to be compared.

    Attributes:
        vectors: The rows under `frame`, of unit length if the frame is on the sphere.
        present: False for the padding at the end, whose vectors are zero.
        frame: The map from raw vectors to `vectors`.
        factors: The factors of the rows' covariances under `frame`, if the geometry uses covariances.
    """

    vectors: Float[Array, "n k"]
    present: Bool[Array, " n"]
    frame: SpaceMap
    factors: Float[Array, "n k r"] | None = None

    def take(self, rows: Int[Array, " m"]) -> "Points":
        """Some of the rows."""
        factors = None if self.factors is None else self.factors[rows]
        return Points(self.vectors[rows], self.present[rows], self.frame, factors)
