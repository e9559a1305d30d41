"""Word translation accuracy against a lexicon."""

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from jgalign.embedding import Embedding, as_embedding
from jgalign.ops.compiling import stage
from jgalign.ops.promotion import usual_promotion
from jgalign.options import Criterion
from jgalign.retrieval.answers import answer_ranks
from jgalign.retrieval.criteria import checked_criterion, checked_rows

CONFIDENCES = 0.0, 0.2, 0.5, 0.8, 0.95


@usual_promotion
def translation_ranks(
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    rows: Int[Array | np.ndarray, " n"],
    answers: Int[Array | np.ndarray, "n a"],
    criterion: Criterion | None = None,
) -> Int[Array, " n"]:
    """For each of the source's `rows`, the rank from 1 of its best-placed right answer among all targets.

    `answers` lists each query's right target rows, padded with -1. Of equal scores the earlier row wins.
    A row out of range is an error. In compiled code it ranks past every target, as an answer with no score does.

    >>> translation_ranks(jnp.eye(3), jnp.eye(3), jnp.array([0, 1]), jnp.array([[2, 0], [2, -1]])).tolist()
    [1, 3]
    """
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    indices = checked_rows(rows, len(source.mean), "rows"), checked_rows(answers, len(target.mean), "answers", -1)
    ranks: Array = answer_ranks(source, target, *indices, checked_criterion(criterion, source, target))
    return ranks


def listed_ranks(indices: Int[np.ndarray, "n k"], answers: Int[np.ndarray, "n a"]) -> Float[np.ndarray, " n"]:
    """The rank from 1 of each word's first right answer among its listed translations, or infinity.

    >>> listed_ranks(np.array([[4, 2], [3, -1]]), np.array([[2, 7], [5, -1]])).tolist()
    [2.0, inf]
    """
    right = (indices[:, :, None] == answers[:, None]).any(axis=2) & (indices >= 0)
    return np.where(right.any(axis=1), right.argmax(axis=1) + 1, np.inf)


def precision_by_confidence(
    confidence: Float[np.ndarray, " n"], right: Bool[np.ndarray, " n"]
) -> list[dict[str, float | None]]:
    """For each confidence threshold, the per cent of words that reach it, their mean confidence and their P@1.

    >>> precision_by_confidence(np.array([0.9, 0.1]), np.array([True, False]))[3]
    {'min_confidence': 0.8, 'kept': 50.0, 'expected': 90.0, 'P@1': 100.0}
    """

    def share(values: np.ndarray) -> float | None:
        return round(100 * float(values.mean()), 4) if len(values) else None

    return [
        {"min_confidence": least, "kept": share(kept), "expected": share(confidence[kept]), "P@1": share(right[kept])}
        for least in CONFIDENCES
        for kept in [confidence >= least]
    ]


@usual_promotion
@stage
def precision_at_k(ranks: Int[Array, " n"], k: int = 1, *, mask: Bool[Array, " n"] | None = None) -> Float[Array, ""]:
    """The share of queries, among those where `mask` is true, with a right answer in the first `k`.

    >>> float(precision_at_k(jnp.array([1, 3, 5, 6]), 5))
    0.75
    """
    return jnp.mean(ranks <= k, where=mask)


@usual_promotion
@stage
def mean_reciprocal_rank(ranks: Int[Array, " n"], *, mask: Bool[Array, " n"] | None = None) -> Float[Array, ""]:
    """The mean of 1 / rank over the queries where `mask` is true.

    >>> float(mean_reciprocal_rank(jnp.array([1, 2])))
    0.75
    """
    return jnp.mean(1 / ranks, where=mask)
