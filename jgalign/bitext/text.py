"""Parallel text as numbers, on the host."""

import array
import collections
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

# Time and memory grow with the product of a pair's two lengths. Two words and a cell's place should fit 64 bits.
MAX_TOKENS = 2048
MAX_WORDS = 2**21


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

    def counts(self) -> np.ndarray:
        """How often each word occurs."""
        return np.bincount(self.tokens, minlength=len(self.words))

    def without(self, lines: np.ndarray) -> "Sentences":
        """The same, with the sentences left empty where `lines` is true."""
        if not lines.any():
            return self
        return Sentences(self.words, self.tokens[np.repeat(~lines, self.lengths)], np.where(lines, 0, self.lengths))

    def after(self, words: Sequence[str]) -> "Sentences":
        """The same sentences in a vocabulary that begins with `words`."""
        index = {word: number for number, word in enumerate(dict.fromkeys([*words, *self.words]))}
        if len(index) > MAX_WORDS:
            raise ValueError(f"the model and the text together pass the limit of {MAX_WORDS:,} distinct words")
        return Sentences(
            list(index), np.array([index[word] for word in self.words], np.int32)[self.tokens], self.lengths
        )


class Bitext(NamedTuple):
    """Sentences and their translations."""

    source: Sentences
    target: Sentences

    def copies(self) -> np.ndarray:
        """Whether each pair has the same words on both sides, and is not empty."""
        same = (self.source.lengths == self.target.lengths) & (self.source.lengths > 0)
        source, target = (side.without(~same) for side in self)
        numbers = {word: number for number, word in enumerate(target.words)}
        unlike = np.array([numbers.get(word, -1) for word in source.words], np.int32)[source.tokens] != target.tokens
        same[np.repeat(np.arange(len(same)), source.lengths)[unlike]] = False
        return same

    @staticmethod
    def from_pairs(
        pairs: Iterable[tuple[str | Sequence[str], str | Sequence[str]]], too_long: Callable[[int], None] | None = None
    ) -> "Bitext":
        """Number pairs of sentences, each a list of tokens or a string with spaces between them.

        A pair with an empty side keeps its place, with both sides empty. So does one that is too long, if there is
        a function `too_long` to give its number to, from 1.
        """
        sides = [
            (collections.defaultdict[str, int](itertools.count().__next__), array.array("i"), array.array("i"))
            for _ in "st"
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
    """The pair with this `number`, from 1, passes a limit on its source `side`, 0, or its target side, 1."""

    def __init__(self, cause: str, number: int, side: int) -> None:
        super().__init__(f"pair {number}: {cause}")
        self.cause, self.number, self.side = cause, number, side
