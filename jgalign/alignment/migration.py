"""How well a search through a map finds the target's own nearest neighbours, as when an index gets a new encoder."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from jgalign.mapping import Mapping

NEIGHBOURS = 10
# Among fewer rows than this, most of the others are a row's neighbours under any map.
MIN_ROWS = 2 * NEIGHBOURS
# The neighbours among a few held-out rows are distant ones, which a map keeps better than the close ones of a large
# index. On sentence encoders that overstates a map's lead over not migrating by about 15 points with 100 pairs, and by
# about 5 with 1,000. A map from fewer pairs than dimensions also drops directions that a small sample does not miss.
MIN_PAIRS, MIN_PAIRS_PER_DIMENSION, MIN_LEAD = 1000, 2, 0.05


class Fold(NamedTuple):
    """A mapping, and raw pairs of rows that it was not fitted to."""

    mapping: Mapping
    source: np.ndarray
    target: np.ndarray


class Overlap(NamedTuple):
    """The share of each held-out row's ten nearest neighbours in the target's space that three searches find.

    All three are higher than in a large index, and few pairs favour the map, so look at `verdict`.

    Attributes:
        mapped_queries: A source row goes through `to_target`, and searches the target's rows.
        mapped_index: A target row searches the source's rows, which have gone through `to_target`.
        unmapped: A source row searches the source's rows, as it does without a migration.
        enough_pairs: Whether there were at least `pairs_needed`.
    """

    mapped_queries: float
    mapped_index: float
    unmapped: float
    enough_pairs: bool

    @property
    def verdict(self) -> Literal["worse", "unclear", "better"]:
        """How the weaker of the two mapped searches compares with not migrating."""
        lead = min(self.mapped_queries, self.mapped_index) - self.unmapped
        if lead < 0:
            return "worse"
        return "better" if self.enough_pairs and lead >= MIN_LEAD else "unclear"


def pairs_needed(mapping: Mapping) -> int:
    """The fewest pairs whose `Overlap` can show that a map of these dimensions beats not migrating."""
    return max(MIN_PAIRS, MIN_PAIRS_PER_DIMENSION * min(len(side.centre) for side in mapping))


def neighbour_overlap(folds: Sequence[Fold], pairs: int) -> Overlap | None:
    """The `Overlap` over all folds of at least 20 rows, or None if there are none. This is a host function.

    `pairs` is the number of all pairs. Each fold is searched by itself: a map reproduces the rows that it was fitted
    to, so with those among the candidates or the queries it would look better than it is.
    """
    found = []
    for mapping, source, target in folds:
        if len(source) >= MIN_ROWS:
            mapped, by_cosine = np.asarray(mapping.to_target(source)), mapping.target.on_sphere
            truth = _nearest(target, target, by_cosine)
            searches = (mapped, target), (target, mapped), (source, source)
            hits = [_nearest(*sides, by_cosine)[:, :, None] == truth[:, None] for sides in searches]
            found.append(np.sum(hits, axis=(2, 3)))
    if not found:
        return None
    queries, index, unmapped = (np.hstack(found).mean(axis=1) / NEIGHBOURS).tolist()
    return Overlap(queries, index, unmapped, pairs >= pairs_needed(folds[0].mapping))


def _nearest(queries: np.ndarray, candidates: np.ndarray, by_cosine: bool) -> np.ndarray:
    """Each query's nearest candidates in any order, without the one in its own row."""
    queries, candidates = np.asarray(queries, np.float64), np.asarray(candidates, np.float64)
    products, lengths = queries @ candidates.T, np.linalg.norm(candidates, axis=1)
    costs = -products / np.where(lengths > 0, lengths, 1) if by_cosine else lengths**2 - 2 * products
    np.fill_diagonal(costs, np.inf)
    return np.argpartition(costs, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
