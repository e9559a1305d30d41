"""A corpus as training sees it: a vocabulary, and a scratch file with a number for each token."""

from typing import BinaryIO, NamedTuple

import numpy as np

# Among the rows that `Corpus.read` gives, these mark the end of a line and a word outside the vocabulary.
END_OF_LINE, UNKNOWN = -1, -2


class Corpus(NamedTuple):
    """A text and its vocabulary.

    Attributes:
        words: The vocabulary, most frequent first.
        counts: How often each occurs.
        length: The number of tokens and line ends.
        tokens: The number of tokens, in the vocabulary or not.
        digest: A hash of the text as training sees it.
        numbers: An open file with an int32 for each token.
        rows: The vocabulary's row for each of those numbers. The last is for a line break inside a paragraph.
    """

    words: list[str]
    counts: np.ndarray
    length: int
    tokens: int
    digest: str
    numbers: BinaryIO
    rows: np.ndarray

    def read(self, first: int, count: int) -> np.ndarray:
        """`count` tokens from position `first`, as rows of the vocabulary."""
        self.numbers.seek(4 * first)
        return self.rows[np.frombuffer(self.numbers.read(4 * count), np.int32)]
