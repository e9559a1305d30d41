"""Where known right answers rank among all targets."""

import functools
from collections.abc import Collection

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jgalign.embedding import Embedding
from jgalign.ops.compiling import stage
from jgalign.ops.neighbours import in_blocks
from jgalign.options import Criterion
from jgalign.retrieval.criteria import scorer


def padded_answers(answers: Collection[list[int]]) -> Int[np.ndarray, "n a"]:
    """Each query's right target rows in the form that `answer_ranks` takes."""
    padded = np.full((len(answers), max(map(len, answers))), -1)
    for row, right in zip(padded, answers, strict=True):
        row[: len(right)] = right
    return padded


@functools.partial(stage, static=("criterion",))
def answer_ranks(
    source: Embedding, target: Embedding, rows: Array, answers: Array, criterion: Criterion, rivals: Array | None = None
) -> Array:
    """`evaluation.translation.translation_ranks`, on checked arguments. Only the targets in the mask `rivals` count."""
    score, size = scorer(source, target, rows, criterion), len(target.mean)

    def rank(places: Array, right: Array) -> Array:
        """Count the targets that score above the best right answer, or the same in an earlier row."""
        scores = score(places)
        right_scores = jnp.where((right >= 0) & (right < size), jnp.take_along_axis(scores, right, axis=1), -jnp.inf)
        best = right_scores.max(axis=1, keepdims=True)
        first = jnp.min(right, axis=1, keepdims=True, where=(right >= 0) & (right_scores == best), initial=size)
        behind = (scores < best) | ((scores == best) & (jnp.arange(size) >= first))
        return 1 + jnp.sum(~behind | (best == -jnp.inf), axis=1, dtype=jnp.int32, where=rivals)

    ranks = in_blocks(rank, size, jnp.arange(len(rows)), answers)
    return jnp.where((rows >= 0) & (rows < len(source.mean)), ranks, size + 1)
