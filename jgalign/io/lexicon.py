"""Dictionaries and test lexicons: a source word and a target word on each line."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from jgalign.io.errors import InputError
from jgalign.io.text import is_number, numbered_rows

Pair = tuple[str, str]
HEADINGS = {("source", "target"), ("src", "tgt"), ("src", "trg"), ("word", "translation")}


def read_lexicon(path: Path | str) -> list[Pair]:
    """The distinct pairs of a file whose columns are set apart by spaces, tabs, commas or semicolons.

    A third column of numbers, such as the scores that `jgalign translate` writes, is passed over.
    """
    path = Path(path)
    pairs, swapped = [], False
    for place, (number, fields) in enumerate(numbered_rows(path)):
        heading = tuple(field.lower() for field in fields[:2])
        if place == 0 and (heading in HEADINGS or heading[::-1] in HEADINGS):
            swapped = heading not in HEADINGS
            continue
        if not (len(fields) == 2 or (len(fields) == 3 and is_number(fields[2]))) or not all(fields):
            advice = "; put a tab between the columns if one holds a phrase" if len(fields) > 2 else ""
            raise InputError(path, f"expected two words, but found {' '.join(fields)[:60]!r}{advice}", number)
        pairs.append((fields[1], fields[0]) if swapped else (fields[0], fields[1]))
    if not pairs:
        raise InputError(path, "holds no pairs of words")
    return list(dict.fromkeys(pairs))


def known_pairs(
    path: Path, pairs: Sequence[Pair], source: Mapping[str, int], target: Mapping[str, int]
) -> list[tuple[int, int]]:
    """The rows of the pairs whose words both have vectors. A lexicon that plainly misses them is refused."""

    def rows(change: Callable[[Pair], Pair]) -> list[tuple[int, int]]:
        return [
            (source[left], target[right]) for left, right in map(change, pairs) if left in source and right in target
        ]

    def each(change: Callable[[str], str]) -> Callable[[Pair], Pair]:
        return lambda pair: (change(pair[0]), change(pair[1]))

    found = rows(lambda pair: pair)
    readings: dict[str, Callable[[Pair], Pair]] = {
        "with its columns swapped": lambda pair: (pair[1], pair[0]),
        "in lower case": each(str.lower),
        "with its accents composed (Unicode NFC)": each(lambda word: unicodedata.normalize("NFC", word)),
    }
    for reading, change in readings.items():
        if (count := len(rows(change))) > 2 * len(found):
            raise InputError(path, f"{len(found)} of its {len(pairs)} pairs have vectors, but {count} would {reading}")
    if not found:
        raise InputError(path, f"none of its {len(pairs)} pairs has vectors on both sides")
    return found
