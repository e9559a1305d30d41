"""A map from known pairs alone, with a test on pairs that the fit left out."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jgalign.alignment.migration import Fold, Overlap, neighbour_overlap
from jgalign.alignment.paired import fit, fit_with_trust
from jgalign.alignment.problem import RANK_TOLERANCE, SUBSPACE_ROWS
from jgalign.embedding import Embedding, as_embedding
from jgalign.mapping import Mapping
from jgalign.ops.compiling import foresee, stage
from jgalign.ops.neighbours import by_distance
from jgalign.ops.rank import ROUNDING_ERRORS
from jgalign.options import Criterion
from jgalign.retrieval.answers import answer_ranks, padded_answers

FOLDS = 5
# More folds are tested until at least this many source rows were held out. One fold tests at most `MAX_HELD_OUT`.
MIN_HELD_OUT, MAX_HELD_OUT = 30, 1000
# Random pairs reach this many standard errors once in a thousand tries.
MIN_SIGNIFICANCE = 3.1
# Covariances determine directions of the map only if the fit trusts them at least this much.
MIN_TRUST = 0.5
# The directions that rows span are counted on an evenly spaced sample of at most this many.
SPAN_ROWS = 20_000


class HeldOut(NamedTuple):
    """How well maps that were fitted without some source rows find those rows' partners.

    Attributes:
        ranks: For each held-out source row, the rank from 1 of its best-placed partner among all target rows.
        significance: By how many standard errors the partners rank better than chance among the paired target rows.
        pairs: How many pairs have a vector on both sides.
        folds: Each tested map with its held-out pairs, for `overlap`.
    """

    ranks: np.ndarray
    significance: float
    pairs: int
    folds: Sequence[Fold] = ()

    @property
    def passed(self) -> bool:
        """Whether chance cannot explain the ranks. That takes at least five pairs."""
        return self.significance >= MIN_SIGNIFICANCE

    def precision(self, k: int = 1) -> float:
        """The share of held-out rows that have a partner among their `k` nearest."""
        return float(np.sum(self.ranks <= k) / max(len(self.ranks), 1))

    def overlap(self) -> Overlap | None:
        """How well searches through the map find the target's neighbours, or None for under 100 pairs."""
        return neighbour_overlap(self.folds, self.pairs)


class Fitted(NamedTuple):
    """A mapping fitted to all pairs, and what is known of its quality.

    Attributes:
        mapping: The map.
        held_out: Its test. Check `held_out.passed`.
        open_directions: How many directions of the map the pairs leave open. What new rows have there is lost.
    """

    mapping: Mapping
    held_out: HeldOut
    open_directions: int


def fit_dictionary(source: Embedding | ArrayLike, target: Embedding | ArrayLike, dictionary: ArrayLike) -> Fitted:
    """`fit` on some rows of two whole spaces, tested by cross-validation. `jgalign fit` runs this host function.

    Args:
        source: Raw vectors, or Gaussians.
        target: The same for the other side.
        dictionary: Known (source row, target row) pairs. A pair with a row that is out of range, not finite or, in
            over 8 dimensions, zero is left out.

    >>> x = np.random.default_rng(0).normal(size=(50, 3))
    >>> _, held_out, open_directions = fit_dictionary(x, -x, np.column_stack([np.arange(20), np.arange(20)]))
    >>> held_out.passed, held_out.precision(), open_directions
    (True, 1.0, 0)
    """
    sides = jax.device_get((as_embedding(source, "source"), as_embedding(target, "target")))
    x, y = np.asarray(sides[0].mean), np.asarray(sides[1].mean)
    pairs = _usable_pairs(np.asarray(dictionary), x, y)
    if not len(pairs):
        nothing = HeldOut(np.zeros(0, int), 0.0, 0)
        return Fitted(fit(x[:1], y[:1], np.zeros(1)), nothing, count_open((x, y), (x[:0], y[:0])))
    rows = sides[0].take(pairs[:, 0]), sides[1].take(pairs[:, 1])
    words, paired = np.unique(pairs[:, 0]), np.isin(np.arange(len(y)), pairs[:, 1])
    stride = max(FOLDS, -(-len(words) // MAX_HELD_OUT))

    def tested_fold(first: int) -> tuple[Fold, jax.Array]:
        tested = words[first::stride]
        answers = padded_answers([pairs[pairs[:, 0] == word, 1].tolist() for word in tested])
        # A pair that shares its target row with a tested pair would give the answer away.
        fold = Fold(fit(*rows, ~np.isin(pairs[:, 1], answers)), x[tested], y[answers[:, 0]])
        return fold, _ranks(fold.mapping, x[tested], y, answers, paired)

    firsts = range(min(stride, len(words)))[::-1]
    foresee(lambda: tested_fold(firsts[0])[1])
    # The directions are counted while the command's programs compile.
    extent = _extent((x, y))
    mapping, trust = fit_with_trust(*rows)
    ranks: list[int] = []
    quantiles: list[float] = []
    folds: list[Fold] = []
    for first in firsts:
        if len(ranks) >= MIN_HELD_OUT:
            break
        fold, found = tested_fold(first)
        among_all, among_paired = np.asarray(found)
        folds.append(fold)
        ranks += among_all.tolist()
        quantiles += ((among_paired - 0.5) / paired.sum()).tolist()
    significance = (0.5 - float(np.mean(quantiles))) * math.sqrt(12 * len(quantiles))
    evidence = [_spanning_rows(side, trust) for side in rows]
    return Fitted(mapping, HeldOut(np.array(ranks), significance, len(pairs), folds), _open(extent, evidence))


def count_open(spaces: Sequence[np.ndarray], evidence: Sequence[np.ndarray]) -> int:
    """How many directions the rows of both `spaces` may take, beyond those that the rows of their `evidence` span."""
    return _open(_extent(spaces), evidence)


def _extent(spaces: Sequence[np.ndarray]) -> int:
    """How many directions all `spaces` have. As in `align`, one lies in a subspace only if enough rows show that."""
    extents = []
    for rows in spaces:
        rank, size = _spanned(rows, RANK_TOLERANCE), rows.shape[1]
        extents.append(rank if len(rows) >= SUBSPACE_ROWS * rank or len(rows) > size else size)
    return min(extents)


def _open(extent: int, evidence: Sequence[np.ndarray]) -> int:
    # Any direction above the rounding error counts here, so that a thin axis of a space is not taken for an open one.
    rounding = float(ROUNDING_ERRORS * np.finfo(np.float32).eps) ** 2
    return max(extent - min(_spanned(rows, rounding * rows.shape[1]) for rows in evidence), 0)


def _spanned(rows: np.ndarray, tolerance: float) -> int:
    """The number of principal axes of the finite rows that have over `tolerance` of the first one's variance."""
    rows = rows[:: len(rows) // SPAN_ROWS + 1].astype(np.float64)
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        return 0
    rows -= rows.mean(axis=0)
    variances = np.linalg.eigvalsh(rows.T @ rows)
    return int(np.sum(variances > tolerance * variances[-1]))


def _spanning_rows(side: Embedding, trust: float) -> np.ndarray:
    """Points that span the directions which a fit has learned from: the means, and the axes of trusted covariances."""
    means = np.asarray(side.mean)
    if trust < MIN_TRUST:
        return means
    axes = np.asarray(side.root() if side.factor is None else side.factor)
    return np.concatenate([means, (means[:, None] + axes.swapaxes(1, 2)).reshape(-1, means.shape[1])])


def _usable_pairs(pairs: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
        raise ValueError(f"dictionary must be integers of shape (pairs, 2), but is {pairs.dtype} of {pairs.shape}")
    pairs = pairs[np.all((pairs >= 0) & (pairs < (len(x), len(y))), axis=1)]
    for column, side in enumerate((x, y)):
        rows = side[pairs[:, column]]
        pairs = pairs[np.isfinite(rows).all(axis=1) & (rows.any(axis=1) | by_distance(min(x.shape[1], y.shape[1])))]
    return pairs


@stage
def _ranks(mapping: Mapping, queries: ArrayLike, target: ArrayLike, answers: Any, paired: Any) -> jax.Array:
    """For each query, the rank of its best-placed answer among all targets, and that of its first among the `paired`.

    The second measures chance, since random pairs are exchangeable only with each other.
    """
    x, y = Embedding(mapping.map_source(queries)), Embedding(mapping.map_target(target))
    criterion: Criterion = "euclidean" if by_distance(x.mean.shape[1]) else "nn"
    first_only = jnp.where(jnp.arange(answers.shape[1]) == 0, answers, -1)
    cases = jnp.stack([answers, first_only]), jnp.stack([jnp.ones_like(paired), paired])
    return jax.lax.map(lambda case: answer_ranks(x, y, jnp.arange(len(answers)), case[0], criterion, case[1]), cases)
