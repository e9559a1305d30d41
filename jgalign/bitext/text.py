"""Parallel text as numbers, on the host."""

import array
import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

# Time and memory grow with the product of a pair's two lengths. Two words' indices and a cell's should fit 64 bits.
MAX_TOKENS = 2048
MAX_WORDS = 2**21
# A pair is untranslated if more than this share of its words are on both sides.
COPIED = 0.8


class Sentences(NamedTuple):
    """One language's side.

    Attributes:
        words: The vocabulary.
        tokens: All sentences end to end, as indices into `words`.
        lengths: How many tokens each sentence has.
    """

    words: list[str]
    tokens: np.ndarray
    lengths: np.ndarray

    def sentence(self, index: int) -> list[str]:
        """The words of one sentence."""
        return [self.words[token] for token in self.tokens[self.lengths[:index].sum() :][: self.lengths[index]]]

    def starts(self) -> np.ndarray:
        """Where in `tokens` each sentence starts."""
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    def counts(self) -> np.ndarray:
        """How often each word occurs."""
        return np.bincount(self.tokens, minlength=len(self.words))

    def without(self, lines: np.ndarray) -> "Sentences":
        """This side with the sentences emptied where the mask `lines` is true."""
        if not lines.any():
            return self
        return Sentences(self.words, self.tokens[np.repeat(~lines, self.lengths)], np.where(lines, 0, self.lengths))


class _Sides(NamedTuple):
    source: Sentences
    target: Sentences


# A subclass, because a NamedTuple itself cannot cache a property.
class Bitext(_Sides):
    """Sentences and their translations: a `source` and a `target` side, which are not changed after they are made."""

    @functools.cached_property
    def copies(self) -> np.ndarray:
        """Whether each pair has the same words on both sides, and is not empty."""
        same = (self.source.lengths == self.target.lengths) & (self.source.lengths > 0)
        source, target = (side.without(~same) for side in self)
        numbers = {word: number for number, word in enumerate(target.words)}
        unlike = np.array([numbers.get(word, -1) for word in source.words], np.int32)[source.tokens] != target.tokens
        same[np.repeat(np.arange(len(same)), source.lengths)[unlike]] = False
        return same

    def untranslated(self) -> np.ndarray:
        """Whether each side of a pair has nearly all its words in the other, whatever their case and punctuation."""
        numbers: dict[str, int] = {"": 0}
        keys = []
        for side in self:
            letters = ("".join(filter(str.isalpha, word.casefold())) for word in side.words)
            ids = np.array([numbers.setdefault(word, len(numbers)) for word in letters], np.int64)[side.tokens]
            keys.append((np.repeat(np.arange(len(side.lengths)), side.lengths) << 32 | ids)[ids > 0])
        size = len(self.source.lengths)
        shared = sum(np.bincount(one >> 32, np.isin(one, other), size) for one, other in (keys, keys[::-1]))
        return np.asarray(self.copies | (shared > COPIED * sum(np.bincount(one >> 32, minlength=size) for one in keys)))

    @staticmethod
    def from_pairs(
        pairs: Iterable[tuple[str | Sequence[str], str | Sequence[str]]], too_long: Callable[[int], None] | None = None
    ) -> "Bitext":
        """Number pairs of sentences, each a list of tokens or a string with spaces between them.

        A pair with an empty side keeps its place, with both sides empty. A pair that is too long raises `TooLarge`.
        If the function `too_long` is given, it is called with the pair's number, from 1, and the pair is left empty.
        """
        sides = [
            (collections.defaultdict[str, int](itertools.count().__next__), array.array("i"), array.array("i"))
            for _ in range(2)
        ]
        for number, pair in enumerate(pairs, 1):
            split = [list(filter(None, side.split(" "))) if isinstance(side, str) else side for side in pair]
            complete = all(map(len, split))
            if too_long and complete and max(map(len, split)) > MAX_TOKENS:
                too_long(number)
                complete = False
            for side, sentence in enumerate(split if complete else ((), ())):
                index, tokens, lengths = sides[side]
                if len(sentence) > MAX_TOKENS:
                    raise TooLarge(
                        f"a sentence has {len(sentence):,} tokens, and the limit is {MAX_TOKENS:,}", number, side
                    )
                tokens.extend(map(index.__getitem__, sentence))
                lengths.append(len(sentence))
                if len(index) > MAX_WORDS:
                    raise TooLarge(f"a side passes the limit of {MAX_WORDS:,} distinct words", number, side)
        source, target = (
            Sentences(list(index), *(np.array(part, np.int32) for part in rest)) for index, *rest in sides
        )
        return Bitext(source, target)


class TooLarge(ValueError):
    """A pair passes a limit. Its `number` counts from 1, and `side` is 0 for the source or 1 for the target."""

    def __init__(self, cause: str, number: int, side: int) -> None:
        super().__init__(f"pair {number}: {cause}")
        self.cause, self.number, self.side = cause, number, side
