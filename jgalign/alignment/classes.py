"""A map from class labels alone, for two samples that have no row in common, with a test on rows left out."""

import collections
import functools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from jgalign.alignment.paired import fit_with_trust
from jgalign.alignment.supervised import FOLDS, MAX_HELD_OUT, MIN_HELD_OUT, MIN_SIGNIFICANCE, MIN_TRUST, count_open
from jgalign.embedding import Embedding, as_embedding
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.compiling import stage
from jgalign.ops.neighbours import by_distance, in_blocks
from jgalign.ops.normalise import unit
from jgalign.ops.products import matmul

# A class with fewer rows on either side is counted as tiny. It takes part, but its covariance is mostly the prior's.
TINY_CLASS = 5
# A side's covariances are full if they take at most this many numbers, and otherwise have at most this rank.
MAX_COVARIANCE_NUMBERS, MAX_RANK = 2**25, 64


class TooFewClassesError(ValueError):
    """The two sides do not have two classes in common."""


class ClassCounts(NamedTuple):
    """What became of the labels.

    Attributes:
        shared: The classes that both sides have. The fit uses all of them.
        tiny: Those among them with under 5 rows on a side.
        source_only: The classes that only the source has. Their rows are left out.
        target_only: The same for the target.
        source_rows: The source rows that the fit used.
        target_rows: The same for the target.
    """

    shared: int
    tiny: int
    source_only: int
    target_only: int
    source_rows: int
    target_rows: int


class Transfer(NamedTuple):
    """How often a held-out row's nearest row of the other side has its label.

    Attributes:
        rows: How many rows were held out.
        accuracy: The share of them whose nearest row has their label.
        chance: The share to expect if the nearest rows were dealt out among them at random.
    """

    rows: int
    accuracy: float
    chance: float

    @property
    def significance(self) -> float:
        """By how many standard errors the accuracy is above chance."""
        variance = self.chance * (1 - self.chance)
        return (self.accuracy - self.chance) * math.sqrt(self.rows / variance) if variance > 0 else 0.0


class FittedClasses(NamedTuple):
    """A mapping fitted to all labelled rows, and what is known of its quality.

    Attributes:
        mapping: The map.
        held_out: Its test, on the source's rows and on the target's.
        open_directions: How many directions of the map the classes leave open. What rows have there is lost.
        trust: How much the fit relied on the classes' covariances, from 0 to 1. At 0 it used their means alone.
        counts: What became of the labels.
    """

    mapping: Mapping
    held_out: tuple[Transfer, Transfer]
    open_directions: int
    trust: float
    counts: ClassCounts

    @property
    def passed(self) -> bool:
        """Whether chance can explain the held-out accuracy of neither side."""
        return all(side.significance >= MIN_SIGNIFICANCE for side in self.held_out)


def fit_labels(
    source: ArrayLike,
    target: ArrayLike,
    source_labels: Sequence[Hashable] | np.ndarray,
    target_labels: Sequence[Hashable] | np.ndarray,
) -> FittedClasses:
    """`fit` on the Gaussians of the classes that both sides have, tested by cross-validation.

    `jgalign fit --labels` runs this host function.

    Args:
        source: Raw vectors. A row with a number that is not finite is left out.
        target: The same for the other side, in any number and dimension.
        source_labels: Each source row's class, as a string or a number. None, NaN and "" stand for no label.
        target_labels: The same for the target. At least two classes must occur on both sides.

    >>> labels = np.arange(200) % 4
    >>> x, y = np.random.default_rng(0).normal(size=(2, 200, 3)) + 9 * np.eye(4, 3)[labels]
    >>> fitted = fit_labels(x, -y, labels, labels)
    >>> fitted.passed, fitted.counts.shared, fitted.open_directions
    (True, 4, 0)
    """
    spaces = [np.asarray(as_embedding(side, name).mean) for side, name in ((source, "source"), (target, "target"))]
    labels, counts = _numbered(
        _usable_labels(source_labels, spaces[0], "source_labels"),
        _usable_labels(target_labels, spaces[1], "target_labels"),
    )
    size = max(side.shape[1] for side in spaces)
    affordable = MAX_COVARIANCE_NUMBERS // (counts.shared * size)
    rank = None if affordable >= size else max(1, min(affordable, MAX_RANK))

    def gaussians(known: list[np.ndarray]) -> tuple[Embedding, Embedding]:
        estimate = functools.partial(Embedding.from_samples, classes=counts.shared, rank=rank)
        return estimate(spaces[0], known[0]), estimate(spaces[1], known[1])

    classes = gaussians(labels)
    mapping, trust = fit_with_trust(*classes)
    if trust >= MIN_TRUST:
        evidence = [side[known >= 0] for side, known in zip(spaces, labels, strict=True)]
    else:
        evidence = [np.asarray(side.mean) for side in classes]

    folds = [_folds(side) for side in labels]
    truths: tuple[list[int], list[int]] = [], []
    guesses: tuple[list[int], list[int]] = [], []
    for fold in range(FOLDS):
        if min(map(len, truths)) >= MIN_HELD_OUT or not all(np.any(side == fold) for side in folds):
            break
        training = [np.where(side == fold, -1, known) for side, known in zip(folds, labels, strict=True)]
        maps = fit_with_trust(*gaussians(training))[0]
        for own, other in ((0, 1), (1, 0)):
            tested = np.flatnonzero(folds[own] == fold)
            nearest = _nearest(maps[own], spaces[own][tested], maps[other], spaces[other], labels[other] >= 0)
            truths[own].extend(labels[own][tested])
            guesses[own].extend(labels[other][np.asarray(nearest)])
    held_out = _transfer(truths[0], guesses[0]), _transfer(truths[1], guesses[1])
    return FittedClasses(mapping, held_out, count_open(spaces, evidence), trust, counts)


def _usable_labels(labels: Sequence[Hashable] | np.ndarray, vectors: np.ndarray, name: str) -> list[Hashable]:
    """The labels as a list, with None for a row that has no label or is not finite."""
    given = np.asarray(labels, object)
    if given.shape != vectors.shape[:1]:
        raise ValueError(f"{name} must have a label for each of {len(vectors)} rows, but has shape {given.shape}")
    # NaN is the one value that differs from itself.
    usable = np.isfinite(vectors).all(axis=1) & np.equal(given, given) & (given != "")
    return [label if kept else None for label, kept in zip(given, usable, strict=True)]


def _numbered(*sides: list[Hashable]) -> tuple[list[np.ndarray], ClassCounts]:
    """Each side's labels as the numbers of the shared classes, with -1 for all others, and the counts."""
    source, target = (collections.Counter(label for label in side if label is not None) for side in sides)
    numbers = {label: number for number, label in enumerate(label for label in source if label in target)}
    if len(numbers) < 2:
        raise TooFewClassesError(
            f"a fit needs two classes that occur on both sides, but there are {len(numbers)}: "
            f"the source has {list(source)[:3]} and the target {list(target)[:3]} among their labels"
        )
    counts = ClassCounts(
        shared=len(numbers),
        tiny=sum(min(source[label], target[label]) < TINY_CLASS for label in numbers),
        source_only=len(source) - len(numbers),
        target_only=len(target) - len(numbers),
        source_rows=sum(source[label] for label in numbers),
        target_rows=sum(target[label] for label in numbers),
    )
    return [np.array([numbers.get(label, -1) for label in side]) for side in sides], counts


def _folds(labels: np.ndarray) -> np.ndarray:
    """The fold that holds each row out, or -1. Classes are dealt out evenly, and none ever loses all of its rows."""
    sizes = np.bincount(labels + 1)[labels + 1]
    rows = np.random.default_rng(0).permutation(np.flatnonzero((labels >= 0) & (sizes > 1)))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    folds = np.full(len(labels), -1)
    folds[rows] = np.arange(len(rows)) % max(FOLDS, -(-len(rows) // MAX_HELD_OUT))
    return folds


@stage
def _nearest(
    query_map: SpaceMap, queries: ArrayLike, candidate_map: SpaceMap, candidates: ArrayLike, mask: ArrayLike
) -> Array:
    """Each query's nearest candidate within `mask`, in the shared space."""
    queries, candidates = query_map.apply(queries), candidate_map.apply(candidates)
    if not by_distance(queries.shape[1]):
        queries, candidates = unit(queries), unit(candidates)
    offsets = jnp.where(mask, jnp.sum(candidates**2, axis=1) / 2, jnp.inf)
    return in_blocks(lambda block: jnp.argmax(matmul(block, candidates.T) - offsets, axis=1), len(candidates), queries)


def _transfer(truths: list[int], guesses: list[int]) -> Transfer:
    if not truths:
        return Transfer(0, 0.0, 0.0)
    guessed = collections.Counter(guesses)
    chance = sum(guessed[label] for label in truths) / len(truths) ** 2
    return Transfer(len(truths), float(np.mean(np.equal(truths, guesses))), chance)
