"""Word-similarity and entailment test sets."""

import collections
import math
import re
from pathlib import Path

from jgalign.io.columns import MISSING, TITLE_LINES, Row, read_rows
from jgalign.io.errors import InputError
from jgalign.io.lookup import Finder
from jgalign.io.text import has_decimal_commas, is_number

# The entailment pairs of Baroni et al., and one form of MEN, mark each word's part of speech so.
TAG = re.compile(r"-[nvja]$")
WORD_NAMES = re.compile(r"(?i)(word|w|term|concept)[ _]?[12ab]")
SCORE_NAMES = re.compile(r"(?i)score|sim|similarity|relatedness|rating|simlex999|human \(mean\)")


def read_similarities(path: Path, encoding: str = "utf-8") -> list[tuple[str, str, float]]:
    """Two words and a score a line. A heading may name the columns; else the first one of numbers is the score."""
    separator, rows = read_rows(path, encoding, 3)
    rows = [(number, cells) for number, cells in rows if not _is_comment(cells)]
    first = next((place for place, (_, cells) in enumerate(rows[: TITLE_LINES + 1]) if len(cells) > 2), 0)
    heading = rows[first][1] if rows else []
    if len(heading) > 2 and not any(map(is_number, heading)) and not MISSING.fullmatch(heading[-1]):
        rows = rows[first + 1 :]
    else:
        heading = []
    if not rows:
        raise InputError(path, "holds no pairs of words with a score")
    left, right, column = _columns(heading, rows)
    if separator == ",":
        _check_commas(path, heading, rows, column)
    commas = has_decimal_commas(" ".join(cell for _, cells in rows for cell in cells[column : column + 1]))
    triples = []
    for number, cells in rows:
        try:
            score = float(cells[column].replace(",", ".") if commas else cells[column])
            triples.append((cells[left], cells[right], score))
        except (IndexError, ValueError):
            score = math.nan
        if not (math.isfinite(score) and all(triples[-1][:2])):
            cause = f"expected two words, and a score in column {column + 1}, but found {' '.join(cells)[:60]!r}"
            raise InputError(path, f"{cause}; write it as 7.5 is written, or delete the line", number)
    return triples


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not (" " not in cells[0] and cells[2:] and is_number(cells[2]))


def _columns(heading: list[str], rows: list[Row]) -> tuple[int, int, int]:
    """The places of the two words and of the score."""
    numbers = collections.Counter(place for _, cells in rows for place, cell in enumerate(cells) if is_number(cell))
    numeric = sorted(place for place, count in numbers.items() if 2 * count >= len(rows))
    words = [place for place, name in enumerate(heading) if WORD_NAMES.fullmatch(name)]
    if len(words) != 2:
        words = [1, 2] if 0 in numeric and not {1, 2} & set(numeric) else [0, 1]
    named = [place for place, name in enumerate(heading) if SCORE_NAMES.fullmatch(name)]
    return words[0], words[1], [*named, *(place for place in numeric if place > words[1]), words[1] + 1][0]


def _check_commas(path: Path, heading: list[str], rows: list[Row], column: int) -> None:
    """Refuse scores that may have been cut in two at a decimal comma."""
    if all(cells[column].lstrip("-").isdigit() for _, cells in rows if column < len(cells)):
        for number, cells in rows:
            if len(cells) > max(len(heading), column + 1) and cells[column + 1].isdigit():
                found = ",".join(cells[column : column + 2])
                raise InputError(path, f"{found} may be one number or two; write a point, or name every column", number)


def find_untagged(word: str, find: Finder) -> int | None:
    """The row of a test set's word, with its tag or else without."""
    row = find(word)
    return find(TAG.sub("", word)) if row is None else row
