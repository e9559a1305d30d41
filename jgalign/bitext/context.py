"""Pairs that hold whole passages, on the host.

An encoder's states blur in a long input, and a passage repeats its words. So each sentence is encoded alone, and two
words keep their full similarity only if their neighbours match too.
"""

import itertools
import unicodedata
from collections.abc import Sequence

import numpy as np

from jgalign.bitext.similarity import Pieces

# A pair with up to this many words on each side is read as one sentence.
SHORT_PAIR = 64
# The fewest words in a sentence. A full stop after fewer probably ends an abbreviation or a number.
MIN_SENTENCE = 3
# A longer run of words with no full stop is treated as several unpunctuated sentences.
MAX_SENTENCE = 150
# In such a run, this many words on either side of a word stand for its sentence.
REACH = 32
FULL_STOPS = ".!?…。．！？؟۔।॥።։။។"


def sentence_edges(source: Sequence[str], target: Sequence[str]) -> tuple[list[int], list[int]]:
    """For each side of a pair, the position at which each sentence starts, and then the side's length.

    The translation of a single sentence is not cut, because the encoder should see the same context on both sides.

    >>> sentence_edges(("It rains today . " * 2).split(), ["oui"] * 200)
    ([0, 4, 8], [0, 200])
    """
    if max(len(source), len(target)) > SHORT_PAIR:
        edges = _edges(source), _edges(target)
        if all(map(_is_passage, edges)):
            return edges
    return [0, len(source)], [0, len(target)]


def _is_passage(edges: Sequence[int]) -> bool:
    return len(edges) > 2 or edges[-1] > MAX_SENTENCE


def _edges(words: Sequence[str]) -> list[int]:
    edges, ended = [0], False
    for position, word in enumerate(words):
        # SentencePiece marks the start of a word with this character.
        marks = word.removeprefix("▁")
        if marks and not marks.strip(FULL_STOPS):
            ended = True
        # Closing brackets and quotation marks stay with the sentence that they close.
        elif ended and not all(unicodedata.category(mark) in ("Pe", "Pf") for mark in marks):
            ended = False
            if edges[-1] + MIN_SENTENCE <= position <= len(words) - MIN_SENTENCE:
                edges.append(position)
    return [*edges, len(words)]


def joined_sentences(sentences: Sequence[Pieces], edges: Sequence[int]) -> Pieces:
    """The pieces of a whole side from those of its sentences, each centred as `similarities` would centre it alone."""
    if len(sentences) == 1:
        return sentences[0]
    states, words = [], []
    for sentence, first in zip(sentences, edges, strict=False):
        real = np.asarray(sentence.words) >= 0
        rows = np.asarray(sentence.states, np.float32)[real]
        states.append(rows - rows.sum(axis=0) / (len(rows) + 1))
        words.append(np.asarray(sentence.words)[real] + first)
    return Pieces._make([np.concatenate(states), np.concatenate(words)])


def in_context(similarities: np.ndarray, source_edges: Sequence[int], target_edges: Sequence[int]) -> np.ndarray:
    """Word similarities, each lowered by how much better the two words' neighbourhoods match somewhere else.

    The smaller of the two sides' shortfalls counts, so a sentence may be translated as two. No order of the sentences
    is assumed. If a side is one sentence, nothing changes.

    >>> in_context(np.array([[1.0, 0, 1, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 1]]), [0, 2, 4], [0, 2, 4])[0]
    array([ 1. ,  0. ,  0.5, -0.5])
    """
    if not (_is_passage(source_edges) and _is_passage(target_edges)):
        return similarities
    source, target = _neighbourhoods(source_edges), _neighbourhoods(target_edges)
    forward, reverse = _shortfalls(similarities, source, target), _shortfalls(similarities.T, target, source)
    return np.asarray(similarities - np.minimum(forward, reverse.T))


def _neighbourhoods(edges: Sequence[int]) -> list[slice]:
    """Each word's sentence or, in unpunctuated text, the words around it."""
    return [
        slice(start, end)
        if end - start <= MAX_SENTENCE
        else slice(max(start, word - REACH), min(end, word + REACH + 1))
        for start, end in itertools.pairwise(edges)
        for word in range(start, end)
    ]


def _shortfalls(similarities: np.ndarray, rows: list[slice], columns: list[slice]) -> np.ndarray:
    """How far the match of each row's neighbourhood with each column's is below that row's best match.

    A match is the mean, over the row's neighbours, of their highest similarity among the column's neighbours.
    """
    by_column = np.ascontiguousarray(similarities.T)
    highest = np.stack([by_column[near].max(axis=0) for near in columns], axis=1)
    matches = np.stack([highest[near].mean(axis=0) for near in rows])
    return np.asarray(matches.max(axis=1, keepdims=True) - matches)
