"""Word-similarity and entailment test sets."""

import math
import re
from pathlib import Path

from jgalign.io.errors import InputError
from jgalign.io.text import is_number, numbered_rows

# The entailment pairs of Baroni et al., and one form of MEN, mark each word's part of speech so.
TAG = re.compile(r"-[nvja]$")


def read_similarities(path: Path, encoding: str = "utf-8") -> list[tuple[str, str, float]]:
    """Two words and a score a line. The score is the first number after the words; one heading may come first."""
    triples = []
    for place, (number, fields) in enumerate(numbered_rows(path, encoding)):
        scores = [float(field) for field in fields[2:] if is_number(field)]
        if scores and math.isfinite(scores[0]):
            triples.append((fields[0], fields[1], scores[0]))
        elif place:
            raise InputError(path, f"expected two words and a number, but found {' '.join(fields)[:60]!r}", number)
    if not triples:
        raise InputError(path, "holds no pairs of words with a score")
    return triples


def find(word: str, rows: dict[str, int]) -> int | None:
    """The row of a test set's word: as it is, else without its tag, else in lower case too."""
    bare = TAG.sub("", word)
    return next((rows[form] for form in (word, bare, bare.lower()) if form in rows), None)
