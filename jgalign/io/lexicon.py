"""Dictionaries and test lexicons: a source word and a target word on each line."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jgalign.io.columns import TITLE_LINES, is_csv, read_rows, row_writer
from jgalign.io.errors import InputError
from jgalign.io.lookup import Finder, finder
from jgalign.io.streams import create_text
from jgalign.io.text import is_number

Pair = tuple[str, str]
HEADINGS = [
    ("source", "target"),
    ("src", "tgt"),
    ("src", "trg"),
    ("word", "translation"),
    ("source word", "target word"),
]
# A line with two of these names is a heading. Language codes are not used, because "it es" is a real pair.
LANGUAGES = set(
    "arabic chinese dutch english finnish french german hindi italian japanese korean polish portuguese russian "
    "spanish swedish turkish ukrainian".split()
)


def read_lexicon(path: Path | str, encoding: str = "utf-8") -> list[Pair]:
    """The distinct pairs of a file whose columns are set apart by spaces, tabs, commas or semicolons.

    A heading may pick the two out of more columns, but only above the first pair. Without one, only a third column
    of numbers is passed over, such as the scores that `jgalign translate` writes.
    """
    path = Path(path)
    rows = read_rows(path, encoding, 2).rows
    left, right, width = 0, 1, 2
    for place, (_, cells) in enumerate(rows[: TITLE_LINES + 1]):
        if columns := _heading(cells):
            (left, right), width = columns, len(cells)
            # Appending to a file, or joining two, repeats the heading.
            rows = [(number, row) for number, row in rows[place + 1 :] if [row[0].lstrip("\ufeff"), *row[1:]] != cells]
            break
        if _is_pair(cells, left, right, width):
            break
    pairs = []
    for number, cells in rows:
        if _is_pair(cells, left, right, width):
            pairs.append((cells[left], cells[right]))
        elif not cells[0].startswith("#"):
            advice = "put a tab between columns that hold phrases, and name the two 'source' and 'target'"
            advice = advice if len(cells) > width else "mend or delete the line"
            raise InputError(path, f"expected two words, but found {' '.join(cells)[:60]!r}; {advice}", number)
    if not pairs:
        raise InputError(path, "holds no pairs of words")
    return list(dict.fromkeys(pairs))


def write_lexicon(path: Path, entries: Iterable[tuple[str, str, float]]) -> None:
    """Write words, translations and scores, with tabs or, for a name in `.csv`, for a spreadsheet."""
    with create_text(path) as file:
        write = row_writer(file, spreadsheet=is_csv(path))
        if is_csv(path):
            write(HEADINGS[0], "score")
        for word, translation, score in entries:
            write((word, translation), f"{score:.4f}")


def _is_pair(cells: list[str], left: int, right: int, width: int) -> bool:
    words, extra = cells[left : left + 1] + cells[right : right + 1], cells[width:]
    return sum(bool(word) and "\n" not in word for word in words) == 2 and len(extra) < 2 and all(map(is_number, extra))


def _heading(cells: list[str]) -> tuple[int, int] | None:
    names = [cell.lower().replace("_", " ") for cell in cells]
    for source, target in HEADINGS:
        if source in names and target in names:
            return names.index(source), names.index(target)
    return (0, 1) if len(names) == len(LANGUAGES.intersection(names)) == 2 else None


def known_pairs(
    path: Path, pairs: Sequence[Pair], in_source: Finder, in_target: Finder, *, inputs: str = "vector files"
) -> list[tuple[int, int]]:
    """The rows of the pairs whose words are both in the `inputs`.

    A lexicon is refused if it has no such pair, or over twice as many with its columns swapped.
    """

    def rows(pairs: Sequence[Pair]) -> list[tuple[int, int]]:
        each = ((in_source(left), in_target(right)) for left, right in pairs)
        return [(row, column) for row, column in each if row is not None and column is not None]

    found, swapped = rows(pairs), rows([(right, left) for left, right in pairs])
    if len(swapped) > 2 * len(found):
        cause = f"{len(found)} of its {len(pairs)} pairs are in the {inputs}, but {len(swapped)} would be"
        cause += " with its columns swapped"
        raise InputError(path, f"{cause}; swap the {inputs}, or begin it with the line 'target source'")
    if not found:
        raise InputError(path, f"none of its {len(pairs)} pairs has both words in the {inputs}")
    return found


def known_rows(
    lexicon: Sequence[Pair] | None, source: list[str], target: list[str], names: Sequence[Path], *, identical: bool
) -> tuple[np.ndarray | None, dict[str, int] | None]:
    """The rows of the pairs in `lexicon` and, if `identical`, of the words on both sides; and counts for a report.

    `names` are what error messages call the lexicon, the source and the target.
    """
    if lexicon is None and not identical:
        return None, None
    pairs, counts = [], {}
    if lexicon is not None:
        in_source, in_target = finder(source), finder(target)
        pairs = known_pairs(names[0], lexicon, in_source, in_target)
        counts = {
            "pairs": len(lexicon),
            "pairs_with_unknown_words": len(lexicon) - len(pairs),
            "unknown_source_words": len({left for left, _ in lexicon if in_source(left) is None}),
            "unknown_target_words": len({right for _, right in lexicon if in_target(right) is None}),
        }
    if identical:
        targets = {word: row for row, word in enumerate(target)}
        alike = [(row, targets[word]) for row, word in enumerate(source) if word in targets]
        if not alike and not pairs:
            raise InputError(names[2], f"shares no word or id with {names[1]}; give pairs with --dictionary")
        counts["identical"] = len(alike)
        pairs += alike
    # Sorted, so that the order of the file's lines does not change the result.
    rows = np.unique(np.array(pairs, np.int32), axis=0)
    return rows, {**counts, "used": len(rows)}
