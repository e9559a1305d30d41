"""Dictionaries and test lexicons: a source word and a target word on each line."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from jgalign.io.errors import InputError
from jgalign.io.text import is_number, numbered_rows

Pair = tuple[str, str]
HEADINGS = [
    ("source", "target"),
    ("src", "tgt"),
    ("src", "trg"),
    ("word", "translation"),
    ("source word", "target word"),
]
# Two of these on the first line are a heading too.
LANGUAGES = set(
    "ar arabic de german en english es spanish fi finnish fr french hi hindi it italian ja japanese ko korean "
    "nl dutch pl polish pt portuguese ru russian sv swedish tr turkish uk ukrainian zh chinese".split()
)
# A title or a comment may take this many lines above a heading.
TITLE_LINES = 4


def read_lexicon(path: Path | str, encoding: str = "utf-8") -> list[Pair]:
    """The distinct pairs of a file whose columns are set apart by spaces, tabs, commas or semicolons.

    A heading may pick the two out of more columns. Without one, only a third column of numbers is
    passed over, such as the scores that `jgalign translate` writes.
    """
    path = Path(path)
    rows = list(numbered_rows(path, encoding))
    left, right, width = 0, 1, 2
    for place, (_, fields) in enumerate(rows[: TITLE_LINES + 1]):
        if columns := _heading(fields, first=all(len(above) != 2 for _, above in rows[:place])):
            (left, right), width, rows = columns, len(fields), rows[place + 1 :]
            break
    pairs = []
    for number, fields in rows:
        extra = fields[width:]
        if (
            len(fields) <= max(left, right)
            or not (fields[left] and fields[right])
            or extra[1:]
            or not all(map(is_number, extra))
        ):
            advice = "; put a tab between columns that hold phrases, and name the two 'source' and 'target'" * bool(
                extra
            )
            raise InputError(path, f"expected two words, but found {' '.join(fields)[:60]!r}{advice}", number)
        pairs.append((fields[left], fields[right]))
    if not pairs:
        raise InputError(path, "holds no pairs of words")
    return list(dict.fromkeys(pairs))


def _heading(fields: list[str], *, first: bool) -> tuple[int, int] | None:
    names = [field.lower().replace("_", " ") for field in fields]
    for source, target in HEADINGS:
        if source in names and target in names:
            return names.index(source), names.index(target)
    return (0, 1) if first and len(names) == len(LANGUAGES.intersection(names)) == 2 else None


def finder(rows: Mapping[str, int]) -> Callable[[str], int | None]:
    """A word's row: as it is written or else, whatever its letter case and accents' composition, the first like it."""

    def folded(word: str) -> str:
        return unicodedata.normalize("NFC", word).lower()

    alike: dict[str, int] = {}

    def find(word: str) -> int | None:
        if word not in rows and not alike:
            alike.update((folded(each), row) for each, row in reversed(list(rows.items())))
        return rows.get(word, rows.get(folded(word), alike.get(folded(word))))

    return find


def known_pairs(
    path: Path, pairs: Sequence[Pair], source: Mapping[str, int], target: Mapping[str, int]
) -> list[tuple[int, int]]:
    """The rows of the pairs whose words both have vectors. A lexicon that plainly misses them is refused."""
    in_source, in_target = finder(source), finder(target)

    def rows(pairs: Sequence[Pair]) -> list[tuple[int, int]]:
        each = ((in_source(left), in_target(right)) for left, right in pairs)
        return [(row, column) for row, column in each if row is not None and column is not None]

    found, swapped = rows(pairs), rows([(right, left) for left, right in pairs])
    if len(swapped) > 2 * len(found):
        cause = (
            f"{len(found)} of its {len(pairs)} pairs have vectors, but {len(swapped)} would with its columns swapped"
        )
        raise InputError(path, f"{cause}; swap the vector files, or begin it with the line 'target source'")
    if not found:
        raise InputError(path, f"none of its {len(pairs)} pairs has vectors on both sides")
    return found


def unknown_words(words: Sequence[str], rows: Mapping[str, int]) -> set[str]:
    """Those that have no row."""
    find = finder(rows)
    return {word for word in words if find(word) is None}
