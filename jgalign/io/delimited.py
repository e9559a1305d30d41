"""Vectors in CSV and TSV tables: a column for each coordinate, or the whole vector in one cell."""

import itertools
import operator
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from jgalign.io import batches, columns, vec
from jgalign.io.batches import SAMPLE_ROWS, TOTAL, Announce, Batch, cell_fields, is_vector
from jgalign.io.columns import MISSING, TITLE_LINES, Row
from jgalign.io.errors import InputError
from jgalign.io.layout import ID_NAME, INDEX_NAME, Choice, Column, Kind, Layout, choose_layout
from jgalign.io.streams import content_suffix, headed_afterwards
from jgalign.io.text import BLANKS, is_number, numbered_lines

# No real vector is 0, 1, 2 and so on in more dimensions than this.
MAX_COUNTING = 4
# A column may hold ids if at least this share of its values are distinct.
DISTINCT_SHARE = 0.9
INTEGER = re.compile(r"[-+]?[0-9]+")
# A number with a unit, a sign or grouping that does not parse. Its column is reported, and not passed over as text.
FORMATTED_NUMBER = re.compile(r"[^\w\[{]{0,2}\d+([ \xa0\u202f',.]\d{3})*([.,]\d+)?\W{0,2}")


def read_text(path: Path, encoding: str, max_words: int | None, choice: Choice, announce: Announce) -> Iterator[Batch]:
    """The words and vectors of any text file. One with spaces and no heading is in word2vec's format."""
    lines = numbered_lines(path, encoding)
    head = list(itertools.islice(lines, min(SAMPLE_ROWS, (max_words or SAMPLE_ROWS) + 1)))
    head = [each for each in head if not columns.SEPARATOR_LINE.fullmatch(each[1])]
    if not head or (vec.HEADER.fullmatch(head[0][1]) and not choice.listed):
        return vec.parse_vec(path, itertools.chain(head, lines), max_words, announce)
    marks = "\t;, " if content_suffix(path) in (".csv", ".tsv") else "\t "
    separator = columns.choose_separator(_row_starts(head), 2, marks)
    start = _find_heading(path, head, separator, listed=choice.listed)
    headed, head = start is not None, head[start:]
    lines = itertools.chain(head, lines)
    if separator == " " and not headed and not choice.listed:
        return vec.parse_vec(path, lines, max_words, announce)

    # In a table of tabs a quote may be a token, unless the table has a heading and its vectors are in cells.
    quoted = separator in ",;" or (headed and (separator == " " or any(re.search(r'\t"?\[', text) for _, text in head)))
    rows: Iterator[Row] = (row for row in columns.split_rows(path, lines, separator, quoted=quoted) if any(row[1]))
    heading = next(rows)[1] if headed else []
    rows = itertools.islice(_below(path, heading, rows), max_words)
    if not (sample := list(itertools.islice(rows, SAMPLE_ROWS))):
        return iter(())
    if len(columns.trimmed(sample[0][1])) == 1 and not (headed or choice.listed):
        cause = f"expected a heading, or a word and its numbers, but found {sample[0][1][0][:40]!r}"
        raise InputError(path, cause, sample[0][0])
    found = _columns(heading, [cells for _, cells in sample], listed=choice.listed)
    layout = choose_layout(path, found, choice, headed=headed)
    if separator == "," and not layout.one_cell:
        _check_decimal_commas(path, sample, layout)
    dimension = len(layout.vector)
    if layout.one_cell:
        place = layout.vector[0]
        dimension = next(
            len(cell_fields(row[place])) for _, row in sample if row[place:] and is_vector(row[place].strip('" '))
        )
    entries = _entries(path, itertools.chain(sample, rows), layout, found, dimension)
    parsed = batches.parsed_batches(path, entries, dimension)
    if not quoted:
        parsed = _unquoted(parsed)
    elif separator in ",;":
        parsed = ((list(map(columns.unguarded, words)), arrays) for words, arrays in parsed)
    if not (layout.id is None or choice.ids or layout.one_cell or ID_NAME.fullmatch(found[layout.id].name)):
        parsed = vec.checked_for_words(path, parsed, sample[0][0])
    return batches.without_total(parsed)


def write_delimited(path: Path, parts: Iterable[Batch], *, one_cell: bool = False) -> None:
    """Write with tabs or, for a name in `.csv`, for a spreadsheet."""
    spreadsheet, column, dimension = columns.is_csv(path), vec.FirstColumn(), 0
    with headed_afterwards(path) as (header, body):
        if spreadsheet:
            header.write(columns.BYTE_ORDER_MARK.encode())
        for words, arrays in parts:
            column.add(words)
            dimension = arrays["vectors"].shape[1]
            for word, numbers in zip(words, map(bytes.decode, vec.printed(arrays["vectors"])), strict=True):
                cells = ([word, f"[{numbers}]"], "") if one_cell else ([word], numbers)
                body.write(columns.row_text(*cells, spreadsheet=spreadsheet).encode())
        if one_cell:
            header.write(columns.row_text(["word", "vector"], "", spreadsheet=spreadsheet).encode())
        elif spreadsheet or column.holds_coordinates:
            names = ",".join(map(str, range(dimension)))
            header.write(columns.row_text(["word"], names, spreadsheet=spreadsheet).encode())


def _unquoted(parts: Iterator[Batch]) -> Iterator[Batch]:
    """`columns.unquoted` over a whole file.

    A stray quote in any row makes all quotes text. So from the first quote on, the rows wait in a scratch file.
    """
    for first in parts:
        if any('"' in word for word in first[0]):
            break
        yield first
    else:
        return
    stray = False

    def inspected(batch: Batch) -> Batch:
        nonlocal stray
        stray = stray or columns.has_stray_quote(batch[0])
        return batch

    with tempfile.TemporaryFile() as scratch:
        for words, arrays in batches.spooled(map(inspected, itertools.chain([first], parts)), scratch):
            yield words if stray else columns.unquoted(words), arrays


def _row_starts(head: list[tuple[int, str]]) -> Iterator[str]:
    """The lines that do not continue a quoted cell, as those of a vector that NumPy has wrapped do."""
    quotes = 0
    for _, line in head:
        if quotes % 2 == 0:
            yield line
        quotes += line.count('"')


def _find_heading(path: Path, head: list[tuple[int, str]], separator: str, *, listed: bool) -> int | None:
    """The heading's position among the first lines, if there is one. Only a title or comments may stand above it."""
    if separator == " " and not (head[1:] and head[1][1].rstrip(BLANKS)[-1].isdigit()):
        return None
    found = None
    rows = columns.split_rows(path, head, separator, quoted=separator in ",;")
    for place, (line, cells) in enumerate(itertools.islice(rows, TITLE_LINES + 1)):
        if listed and all(map(is_number, cells)):
            break
        if _is_heading(path, line, cells, "\n".join(text for _, text in head[place + 1 :])):
            found = place
        is_title = len(columns.trimmed(cells)) < 2 or cells[0].startswith("#")
        if not is_title or any(is_number(cell) or is_vector(cell) for cell in cells):
            break
    return found


def _is_heading(path: Path, line: int, cells: list[str], body: str) -> bool:
    """Whether the first row names the columns: in words, or with the integers that pandas gives to unnamed ones."""
    cells = columns.trimmed(cell.strip('"') for cell in cells)
    numbers = [cell for cell in cells[1:] if is_number(cell)]
    names = cells[:1] + [cell for cell in cells[1:] if not is_number(cell)]
    filled = [cell for cell in cells[1:] if cell]
    if not filled or len(set(filled)) < len(filled) or any(MISSING.fullmatch(c) or is_vector(c) for c in filled):
        return False
    if not numbers:
        return not is_number(cells[0])
    if not all(map(str.isdecimal, numbers)):
        return False
    counting = numbers in ([str(start + place) for place in range(len(numbers))] for start in (0, 1))
    labelled = any(ID_NAME.fullmatch(name) or INDEX_NAME.fullmatch(name) for name in names) or cells[0] == "0"
    long, above_fractions = len(numbers) > MAX_COUNTING, bool(re.search(r"\d\.\d|\d,\d+[\t; ]", body))
    if (counting and (labelled or long)) or (labelled and long and above_fractions):
        return True
    if above_fractions and (long or numbers[:2] == ["0", "1"]):
        advice = f"rename {cells[0]!r} to 'word', or write {numbers[0]} as {numbers[0]}.0"
        raise InputError(path, f"may be a heading or a vector; {advice}", line)
    return False


def _below(path: Path, heading: list[str], rows: Iterator[Row]) -> Iterator[Row]:
    """The rows without the repeats of the heading that appending to a file, or joining two, leaves."""
    names = set(heading)
    for line, cells in rows:
        if cells[-1] in names and (again := [cells[0].lstrip("\ufeff"), *cells[1:]]) and set(again) == names:
            if again != heading:
                raise InputError(path, "repeats the heading in another order; give all rows one order of columns", line)
        else:
            yield line, cells


def _columns(heading: list[str], sample: list[list[str]], *, listed: bool) -> list[Column]:
    """Each column's name and kind."""
    names = columns.trimmed(cell.strip('"') for cell in heading)
    width = max(len(columns.trimmed(cells)) for cells in sample) if names else len(columns.trimmed(sample[0]))
    if names and len(names) == width - 1 and all(len(cells) == width for cells in sample):
        # R writes no name above the row names. A column of ids that then held numbers shows another fault.
        shifted = ID_NAME.fullmatch(names[0]) and is_number(sample[0][1]) and not sample[0][0].isdecimal()
        names = names if shifted else ["", *names]
    found = []
    for place, name in enumerate(names or map(str, range(1, width + 1))):
        cells = [cell for row in sample if place < len(row) and (cell := row[place].strip('" '))]
        kind = _kind(cells)
        if not names and place == 0 and not listed and width > 1:
            kind = "integer" if kind == "integer" else "text"
        elif not names and kind == "integer" and len(set(cells)) < 3:
            # So few values are no sign of ids or counts.
            kind = "real"
        found.append(Column(name, kind, distinct=not names and len(set(cells)) >= DISTINCT_SHARE * len(cells)))
    return found


def _kind(cells: list[str]) -> Kind:
    """What most of a column's filled cells hold, so that a faulty cell is reported and does not change the layout."""
    if not cells:
        return "empty"
    known = [cell for cell in cells if not MISSING.fullmatch(cell)]
    numbers = [cell for cell in known if is_number(cell) or FORMATTED_NUMBER.fullmatch(cell)]
    if 2 * len(numbers) >= len(known):
        return "integer" if all(map(INTEGER.fullmatch, numbers)) else "real"
    return "vector" if 2 * sum(map(is_vector, known)) >= len(known) else "text"


def _check_decimal_commas(path: Path, sample: list[Row], layout: Layout) -> None:
    """Refuse numbers that were cut in two at a decimal comma, which leaves cells such as -0 and 042."""
    found = [(line, cells[place]) for line, cells in sample for place in layout.vector if place < len(cells)]
    if all(INTEGER.fullmatch(cell) for _, cell in found):
        for line, cell in found:
            if re.fullmatch(r"-0|0\d+", cell):
                cause = f"{cell!r} looks like half of a number with a decimal comma; save it with points or semicolons"
                raise InputError(path, cause, line)


def _entries(
    path: Path, rows: Iterator[Row], layout: Layout, found: list[Column], dimension: int
) -> Iterator[tuple[int, str, str]]:
    """Each row's line number, its id, and its numbers with one space between them."""
    first, last = min(layout.vector), max(layout.vector)
    adjacent = layout.vector == list(range(first, last + 1))
    pick = operator.itemgetter(slice(first, last + 1)) if adjacent else operator.itemgetter(*layout.vector)
    needed, width, numbered = max(last, layout.id or 0) + 1, len(found), found[0].kind == "integer"
    for row, (line, cells) in enumerate(rows):
        if len(cells) < needed or "".join(cells[width:]).strip(BLANKS):
            raise InputError(path, f"expected {width} cells, but found {len(columns.trimmed(cells))}", line)
        word = str(row) if layout.id is None else cells[layout.id].strip(" ")
        if numbered and cells[0] and TOTAL.fullmatch(cells[0]):
            # The label of a row of totals stands in place of its row number.
            word = cells[0]
        fields = cell_fields(cells[first]) if layout.one_cell else pick(cells)
        if "\n" in word and not layout.one_cell:
            raise InputError(path, f"the word {word[:40]!r} spans lines; look for a stray quote", line)
        text = " ".join(fields)
        if len(fields) != dimension or text.count(" ") != dimension - 1 or not all(fields):
            fields = [field.strip(BLANKS) for field in fields]
            if spaced := next((field for field in fields if " " in field), None):
                raise InputError(path, f"{spaced[:40]!r} is not a number", line)
            if len(fields) != dimension or not all(fields):
                raise InputError(path, f"expected {dimension} numbers, but found {sum(map(bool, fields))}", line)
            text = " ".join(fields)
        yield line, word, text
