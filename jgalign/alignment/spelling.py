"""What the words of two vocabularies say about their pairing, as arrays."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jgalign.alignment.problem import Dictionary, Problem
from jgalign.ops.buckets import bucket, padded_to
from jgalign.ops.compiling import stage
from jgalign.ops.neighbours import Neighbours, nearest_neighbours
from jgalign.text.spelling import letters, signatures

# Two words are a guess if the cosine of their letter pairs is this high, and neither has a more similar word.
MIN_SIMILARITY = 0.65
# Each word keeps this many similar words, so that it still has a guess when some rows are left out.
SIMILAR_WORDS = 4
# A word begins with a letter and has no digit. Other names are often only ids.
WORD = re.compile(r"[^\W\d_]\D*")

Vocabularies = tuple[Sequence[str], Sequence[str]]


class Spelling(NamedTuple):
    """Two vocabularies, padded to a problem's rows.

    Attributes:
        letters: Each side's `text.spelling.letters`.
        twins: For each source row, the target row that has the same word, or -1.
        similar: For each frequent source word, the frequent target words that are spelled most like it.
    """

    letters: tuple[Int[Array, "n length"], Int[Array, "m length"]]
    twins: Int[Array, " n"]
    similar: Neighbours


def has_words(vocabularies: Vocabularies) -> bool:
    """Whether both sides' names include words, and are not only ids."""
    return all(any(map(WORD.fullmatch, names)) for names in vocabularies)


def spelling_of(vocabularies: Vocabularies, problem: Problem) -> Spelling:
    """The arrays for a problem's vocabularies. The host reads the strings, also while a program is traced."""
    sizes = [len(cloud.present) for cloud in problem.clouds]
    heads = [names[: 2 * problem.config.search_words] for names in vocabularies]
    target_rows = {word: row for row, word in enumerate(vocabularies[1])}
    twins = np.array([target_rows.get(word, -1) for word in vocabularies[0]], np.int32)

    def letter_pairs(names: Sequence[str]) -> Array:
        bits = np.unpackbits(signatures(names).T.copy().view(np.uint8), axis=1)
        words = np.array([bool(WORD.fullmatch(name)) for name in names])
        return padded_to(bits * words[:, None], bucket(max(map(len, heads))))  # type: ignore[no-any-return]

    source, target = (padded_to(letters(names), size) for names, size in zip(vocabularies, sizes, strict=True))
    with jax.ensure_compile_time_eval():
        similar = _nearest(letter_pairs(heads[0]), letter_pairs(heads[1]), k=SIMILAR_WORDS)
    return Spelling((source, target), padded_to(twins, sizes[0], -1), similar)


_nearest = stage(nearest_neighbours, static=("k",))


def with_guesses(problem: Problem, spelling: Spelling, wanted: Bool[Array, ""]) -> Problem:
    """The problem with the words that are spelled alike after its known pairs, or with padding if not `wanted`."""
    return problem._replace(dictionary=_extended(problem, spelling, wanted))


@stage
def _extended(problem: Problem, spelling: Spelling, wanted: Bool[Array, ""]) -> Dictionary:
    guesses = _guesses(spelling, problem)
    parts = [*filter(None, [problem.dictionary]), guesses._replace(known=guesses.known & wanted)]
    return Dictionary(*map(jnp.concatenate, zip(*parts, strict=True)))


def _guesses(spelling: Spelling, problem: Problem) -> Dictionary:
    """The pairs of words in the problem that are each other's most similar in spelling."""
    candidates, scores = spelling.similar
    rows = jnp.minimum(jnp.arange(len(scores), dtype=jnp.int32), len(problem.source.present) - 1)
    scores = jnp.where(problem.source.present[rows, None] & problem.target.present[candidates], scores, 0)
    columns = jnp.take_along_axis(candidates, scores.argmax(axis=1, keepdims=True), axis=1)[:, 0]
    best = scores.max(axis=1)
    mutual = (best >= MIN_SIMILARITY) & (best >= jnp.zeros_like(best).at[candidates].max(scores)[columns])
    # Of the source words that tie for a target word, the most frequent one gets it.
    first = jnp.full_like(rows, len(rows)).at[columns].min(jnp.where(mutual, rows, len(rows)))
    known = mutual & (first[columns] == rows)
    return Dictionary(rows, jnp.where(known, columns, 0), known)
