"""What `link` is told before training: aligned vectors, a dictionary or gold links, as rows of the vocabularies."""

import itertools
import operator
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jgalign.bitext.spans import whole_words, word_numbers
from jgalign.bitext.text import Bitext
from jgalign.io.errors import InputError
from jgalign.io.lexicon import known_pairs
from jgalign.io.links import read_gold
from jgalign.io.lookup import finder, folded
from jgalign.options import Subwords
from jgalign.workflows.arguments import (
    Dictionary,
    FileName,
    VectorReader,
    Vectors,
    dictionary_pairs,
    name_of,
    vector_table,
)

GoldLinks = FileName | Iterable[Iterable[Sequence[int]]]
# Pairs of a source and a target row.
Rows = list[tuple[int, int]]


def word_vectors(
    vectors: Sequence[Vectors], text: Bitext, encoding: str, read: VectorReader | None
) -> list[np.ndarray]:
    """For each side, a vector for each word of the text. A word that has none gets zeros."""
    if not isinstance(vectors, list | tuple) or len(vectors) != 2:
        raise InputError("vectors", "must be a pair: the source's vectors and the target's")
    names, matrices = [], []
    for place, (given, side) in enumerate(zip(vectors, text, strict=True)):
        names.append(name_of(given, f"vectors[{place}]"))
        matrices.append(vector_table(given, str(names[-1]), encoding, read).lookup(side.words))
        if not matrices[-1].any():
            raise InputError(names[-1], f"has a vector for none of its side's {len(side.words):,} words")
    if matrices[0].shape[1] != matrices[1].shape[1]:
        raise InputError(names[1], f"has another dimension than {names[0]}; give aligned vectors")
    return matrices


def dictionary_rows(dictionary: Dictionary, text: Bitext, encoding: str, subwords: Subwords | None) -> Rows:
    """The vocabulary rows of a dictionary's pairs, in every letter case that the text has.

    With `subwords`, an entry names whole words, and pairs every piece of one with every piece of the other.
    """
    forms = dict[str, set[int]](), dict[str, set[int]]()
    for rows, side in zip(forms, text, strict=True):
        words = whole_words(side, subwords) if subwords else [(word, [row]) for row, word in enumerate(side.words)]
        for word, pieces in words:
            rows.setdefault(folded(word), set()).update(pieces)
    pairs = dictionary_pairs(dictionary, encoding)
    entries = list(dict.fromkeys((folded(left), folded(right)) for left, right in pairs))
    in_source, in_target = (finder(list(rows), exact=True) for rows in forms)
    source, target = (list(rows.values()) for rows in forms)
    found = known_pairs(name_of(dictionary, "dictionary"), entries, in_source, in_target, inputs="texts")
    return [pair for left, right in found for pair in itertools.product(source[left], target[right])]


def gold_rows(gold: GoldLinks, text: Bitext, encoding: str, subwords: Subwords | None) -> Rows:
    """The vocabulary rows of the two tokens of each sure link.

    With `subwords`, positions count words, as in the output, and a link pairs all pieces of its two words.
    """
    name, lengths, rows = name_of(gold, "gold"), text.source.lengths, Rows()
    starts = [side.starts() for side in text]
    numbers = [word_numbers(side, subwords) for side in text] if subwords else None

    def tokens_at(side: int, line: int, position: int) -> list[int]:
        sentence = slice(starts[side][line], starts[side][line] + text[side].lengths[line])
        tokens = text[side].tokens[sentence]
        positions = numbers[side][sentence] if numbers else np.arange(len(tokens))
        return list(tokens[positions == position])

    sure_links = {line: links for line, links in _sure_links(gold, encoding).items() if links}
    if not sure_links:
        raise InputError(name, "holds no sure links")
    for line, links in sure_links.items():
        if line >= len(lengths):
            raise InputError(name, f"has links for pair {line + 1:,}, but the text has {len(lengths):,} pairs")
        if not lengths[line]:
            continue
        for i, j in sorted(links):
            if not (joined := list(itertools.product(tokens_at(0, line, i), tokens_at(1, line, j)))):
                advice = f"positions count {'whole words' if subwords else 'tokens'} from 0, with the source first"
                raise InputError(name, f"has the link {i}-{j}, which lies outside pair {line + 1:,}; {advice}")
            rows += joined
    return rows


def _sure_links(gold: GoldLinks, encoding: str) -> dict[int, set[tuple[int, int]]]:
    if isinstance(gold, str | os.PathLike):
        return {line: sure for line, (sure, _) in read_gold(Path(gold), encoding)[0].items()}
    try:
        return {line: {(operator.index(i), operator.index(j)) for i, j, *_ in links} for line, links in enumerate(gold)}
    except (TypeError, ValueError):
        raise InputError("gold", "must hold a list of links (i, j) for each of the first pairs") from None
