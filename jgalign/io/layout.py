"""Which columns of a table hold the ids and the vectors. The rules are the same for text and for Arrow."""

import collections
import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from jgalign.io.errors import InputError

# A column of this name holds the ids even where other columns could.
WORD_NAME = re.compile(r"(?i)(word|token|term|lemma|vocab|vocabulary)s?")
# A column of this name is never a coordinate, even if it holds numbers.
ID_NAME = re.compile(rf"{WORD_NAME.pattern}|(.*[ _.-])?(id|key|name|label|item|text)s?|(?-i:.*[a-z]I[dD])")
# What pandas, R and Polars call the row numbers that they add.
INDEX_NAME = re.compile(r"(?i)|index|Unnamed: \d+|__index_level_\d+__|\.\.\.1|row_nr")
NUMBERED_NAME = re.compile(r"(\D*)(\d{1,9})")

Kind = Literal["text", "integer", "real", "vector", "empty", "other"]


class Column(NamedTuple):
    """A column's name, and what its first rows hold. `distinct` marks an unnamed one whose values rarely repeat."""

    name: str
    kind: Kind
    distinct: bool = False


class Choice(NamedTuple):
    """The column names that the user gave. With `listed`, a word list gives the ids and no column does."""

    ids: Sequence[str] = ()
    vectors: Sequence[str] = ()
    listed: bool = False


class Layout(NamedTuple):
    """The position of the id column, if any, and those of the coordinates or of the one cell that holds them all."""

    id: int | None
    vector: list[int]
    one_cell: bool


def choose_layout(path: Path, columns: Sequence[Column], choice: Choice, *, headed: bool = True) -> Layout:
    """The columns that the user named, or else the only ones that fit. An ambiguous table is refused.

    The columns of a table that is not `headed` are named by their positions, from 1.
    """
    names = [column.name for column in columns]
    cells = [place for place, column in enumerate(columns) if column.kind == "vector"]
    named_id = next((names.index(name) for name in choice.ids if name in names), None)
    if choice.ids and named_id is None and headed:
        raise _unknown(path, "--id-column", choice.ids, names)
    named = list(dict.fromkeys(place for pattern in choice.vectors for place in _matching(pattern, names)))
    if choice.vectors and not named and headed:
        raise _unknown(path, "--vector-column", choice.vectors, names)

    cells = [place for place in named or cells if place in cells and place != named_id]
    if len(cells) > 1 and not named:
        raise InputError(path, f"has vectors in {_listed(names, cells)}; choose one with --vector-column")
    if not any(column.kind in ("integer", "real", "vector") for column in columns):
        raise _no_numbers(path, names)
    series = _series(names) if headed and not cells else []
    index = [
        place
        for place, (name, kind, _) in enumerate(columns)
        if kind == "integer" and (INDEX_NAME.fullmatch(name) if headed else place == 0 and not choice.listed)
    ]
    labels = [
        place
        for place, (name, kind, _) in enumerate(columns)
        if place not in (*index, *series)
        and kind not in ("vector", "empty", "other")
        and (kind == "text" or ID_NAME.fullmatch(name) or (kind == "integer" and cells))
    ]
    if named_id is not None or choice.listed:
        id_place = named_id
    else:
        first = [0] if columns[0].kind == "integer" and 0 not in series else []
        # Ids that have been lost must be reported, and not replaced by row numbers.
        lost = [place for place, (name, kind, _) in enumerate(columns) if kind == "empty" and ID_NAME.fullmatch(name)]
        # Row numbers are the ids only if no other column could be.
        rivals = [
            place
            for place, (_, kind, distinct) in enumerate(columns)
            if kind == "integer" and distinct and place not in (*index, *named)
        ]
        id_place = _only_id(path, names, labels or lost or (index[:1] + rivals if index else first))
    if cells:
        return Layout(id_place, cells[:1], one_cell=True)

    # Text among the numbers of a table without a heading is a fault to report, and not a column to pass over.
    passed = {id_place, *index, *(labels if headed else ())}
    if named:
        coordinates = sorted(place for place in named if place not in passed or names[place] in choice.vectors)
    else:
        passed |= {place for place, (_, kind, _) in enumerate(columns) if kind in ("empty", "other")} - set(series)
        coordinates = [place for place in range(len(columns)) if place not in passed]
        _check_alike(path, columns, coordinates, series)
    if not coordinates:
        raise _no_numbers(path, names)
    if id_place is None and not choice.listed:
        raise InputError(path, "has no column of ids; name it with --id-column, or use jgalign convert --words FILE")
    if set(coordinates) <= set(series):
        # Columns that were sorted by name have d10 before d2.
        coordinates.sort(key=lambda place: int(NUMBERED_NAME.sub(r"\2", names[place])))
    return Layout(id_place, coordinates, one_cell=False)


def _matching(pattern: str, names: list[str]) -> list[int]:
    if pattern in names:
        return [names.index(pattern)]
    return [place for place, name in enumerate(names) if fnmatch.fnmatchcase(name, pattern)]


def _series(names: list[str]) -> list[int]:
    """The columns with names such as d0, d1, d2, if they are at least half of all."""
    stems = collections.defaultdict(list)
    for place, name in enumerate(names):
        if match := NUMBERED_NAME.fullmatch(name):
            stems[match[1]].append(place)
    longest = max(stems.values(), key=len, default=[])
    return longest if len(longest) > 1 and 2 * len(longest) >= len(names) else []


def _only_id(path: Path, names: list[str], candidates: list[int]) -> int | None:
    candidates = [place for place in candidates if WORD_NAME.fullmatch(names[place])] or candidates
    if len(candidates) > 1:
        raise InputError(path, f"may have its ids in {_listed(names, candidates)}; choose one with --id-column")
    return candidates[0] if candidates else None


def _check_alike(path: Path, columns: Sequence[Column], coordinates: list[int], series: list[int]) -> None:
    """Refuse numbers that may be ids or counts: those outside a series of names, or integers beside reals."""
    if series:
        odd = [place for place in coordinates if place not in series]
    elif any(columns[place].kind == "real" for place in coordinates):
        odd = [place for place in coordinates if columns[place].kind == "integer"]
    else:
        odd = []
    if odd:
        names = [column.name for column in columns]
        stem = names[series[0]].rstrip("0123456789") if series else None
        pattern = "NAME for each" if stem is None else f"'{stem}[0-9]*'"
        advice = f"name the ids with --id-column, or the coordinates with --vector-column {pattern} ('*' for all)"
        raise InputError(path, f"{_listed(names, odd)} may or may not be part of the vector; {advice}")


def _no_numbers(path: Path, names: list[str]) -> InputError:
    return InputError(path, f"has no column of vectors or of numbers, only {_listed(names, range(len(names)))}")


def _unknown(path: Path, option: str, wanted: Sequence[str], names: list[str]) -> InputError:
    cause = f"has no column {' or '.join(map(repr, wanted))}, only {_listed(names, range(len(names)))}"
    return InputError(path, f"{cause}; give {option} once for each input whose names differ")


def _listed(names: list[str], places: Sequence[int]) -> str:
    shown = ", ".join(repr(names[place][:40]) for place in places[:8]) + (", ..." if len(places) > 8 else "")
    return f"columns {shown}" if len(places) > 1 else f"column {shown}"
