"""Parallel text a part at a time, cut into words, with each pair's line number and each word's offsets."""

import array
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jgalign.bitext.text import Bitext, TooLarge
from jgalign.io.errors import InputError

# The most pairs in a part, and the number of characters after which a part ends early.
PART_PAIRS, PART_CHARACTERS = 20_000, 4_000_000


class Passage(NamedTuple):
    """Consecutive pairs of a parallel text.

    Attributes:
        text: Their words.
        first: The first pair's line number, from 1.
        too_long: The indices of the pairs that were left empty because they are too long.
        offsets: For raw text, a row for each token of each side: its first character in the sentence, and the one past
            its last.
    """

    text: Bitext
    first: int
    too_long: list[int]
    offsets: list[np.ndarray] | None


def passage(pairs: Iterable[Sequence[str]], paths: Sequence[Path], first: int = 1, *, raw: bool = False) -> Passage:
    """From pairs of sentences that are tokenised or `raw`. `paths` are each side's file, for messages."""
    long: list[int] = []
    offsets, counts = [array.array("i"), array.array("i")], [array.array("i"), array.array("i")]

    def words(sentence: str, side: int) -> list[str]:
        from jgalign.io.tokens import word_spans

        found = word_spans(sentence)
        offsets[side].extend(place for _, *span in found for place in span)
        counts[side].append(len(found))
        return [word for word, _, _ in found]

    try:
        text = Bitext.from_pairs(((words(a, 0), words(b, 1)) if raw else (a, b) for a, b in pairs), long.append)
    except TooLarge as error:
        raise InputError(paths[error.side], error.cause, first + error.number - 1) from None
    kept = [
        np.array(each).reshape(-1, 2)[np.repeat(text.source.lengths > 0, n)]
        for each, n in zip(offsets, counts, strict=True)
        if raw
    ]
    return Passage(text, first, [number - 1 for number in long], kept or None)


def parts(pairs: Iterator[Sequence[str]]) -> Iterator[list[Sequence[str]]]:
    """The pairs in lists of a bounded size."""
    while True:
        part, size = [], 0
        for pair in itertools.islice(pairs, PART_PAIRS):
            part.append(pair)
            if (size := size + len(pair[0]) + len(pair[1])) > PART_CHARACTERS:
                break
        if not part:
            return
        yield part
