"""Small tables of text, as people and spreadsheets save them, and as jgalign writes them."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from jgalign.io.errors import InputError
from jgalign.io.streams import content_suffix, plain_name
from jgalign.io.text import BLANKS, GAP, numbered_lines

# A title may take this many lines above a heading.
TITLE_LINES = 4
# Excel's hint, which the lines after it make needless.
SEPARATOR_LINE = re.compile("sep=.")
# What a heading may call a column of words.
WORD_NAMES = re.compile(r"(?i)(word|token|term|label|name|key|item|text|lemma|vocab|vocabulary)s?")
# No spreadsheet puts a space just inside its quotes, and tokenised text does.
QUOTED = re.compile(r'"(?! )([^"]|"")*(?<! )"')
# A spreadsheet runs a cell that begins so, unless an apostrophe comes first.
FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Rows(NamedTuple):
    """What sets a table's columns apart, and each row's line number and cells."""

    separator: str
    rows: list[tuple[int, list[str]]]


def read_rows(path: Path, encoding: str, columns: int) -> Rows:
    """A table of at least so many `columns`, set apart by tabs, semicolons, commas or spaces.

    The separator is the first of those that gives the most lines enough cells. Empty rows, and empty cells at a
    row's end, are left out.
    """
    lines = [(number, line) for number, line in numbered_lines(path, encoding) if not SEPARATOR_LINE.fullmatch(line)]
    data = [line.strip(" ") for _, line in lines if line.strip("\t,;")]

    def fitting(mark: str) -> int:
        return sum(line.count(mark) >= columns - 1 and (mark != " " or "\t" not in line) for line in data)

    separator = max("\t;, ", key=fitting)
    if separator in ";,":
        rows = csv_rows(path, lines, separator)
    else:
        # A title above a table of tabs stays one cell. Further down, two tables may have been joined.
        title = next((place for place, (_, line) in enumerate(lines[: TITLE_LINES + 1]) if separator in line), 0)
        title *= separator == "\t"
        rows = [
            (number, line.split("\t") if "\t" in line or place < title else GAP.split(line.strip(" ")))
            for place, (number, line) in enumerate(lines)
        ]
        if separator == "\t":
            cells = iter(unquoted([cell for _, row in rows for cell in row]))
            rows = [(number, [next(cells) for _ in row]) for number, row in rows]
    rows = [(number, trimmed(row)) for number, row in rows]
    return Rows(separator, [(number, row) for number, row in rows if row])


def csv_rows(path: Path, lines: Iterable[tuple[int, str]], separator: str) -> list[tuple[int, list[str]]]:
    """The cells of numbered lines, each row with the number of its last line."""
    lines = list(lines)
    reader = csv.reader((f"{line}\n" for _, line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [(lines[reader.line_num - 1][0], list(map(unguarded, row))) for row in reader]
    except csv.Error as error:
        cause = f'{error}; a cell that holds " needs quotes around it, and that " doubled'
        raise InputError(path, cause, lines[reader.line_num - 1][0]) from None


def trimmed(cells: Iterable[str]) -> list[str]:
    """The cells without blanks around them, and without the empty ones at the end."""
    cells = [cell.strip(BLANKS) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def unquoted(cells: Sequence[str]) -> list[str]:
    """The cells of a file with tabs, without a spreadsheet's quotes. One stray quote shows that none is of that kind.

    >>> unquoted(['"a"', 'b']), unquoted(['"a"', '"'])
    (['a', 'b'], ['"a"', '"'])
    """
    if not all(QUOTED.fullmatch(cell) for cell in cells if '"' in cell):
        return list(cells)
    return [cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in cells]


def unguarded(cell: str) -> str:
    """A cell of a `.csv` file, without the apostrophe that kept a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def is_csv(path: Path) -> bool:
    """Whether a file of this name is written for a spreadsheet."""
    return plain_name(path).suffix.lower() == ".csv"


def row_writer(file: IO[str], *, spreadsheet: bool = False) -> Callable[[Sequence[str], str], None]:
    """A function that writes a row of words and then numbers, which are one text with commas between them.

    Cells have tabs between them. For a `spreadsheet` they have commas, and no word can be taken for a formula.
    """
    separator = "," if spreadsheet else "\t"
    # Without this mark, Excel does not read UTF-8.
    file.write("\ufeff" * spreadsheet)
    # Its quoting guards the characters of this line end, which is then left off.
    writer = csv.writer(_Echo(), delimiter=separator, lineterminator="\r\n")

    def write(words: Sequence[str], numbers: str) -> None:
        cells = ["'" + word if spreadsheet and FORMULA.match(word) else word for word in words]
        file.write(writer.writerow([*cells, "0"])[:-3] + numbers.replace(",", separator) + "\n")

    return write


class _Echo:
    def write(self, line: str) -> str:
        return line


def read_word_list(path: Path, lines: Sequence[str]) -> tuple[list[str], bool]:
    """The words of a list's lines, and whether the first may be a heading.

    Of several columns it takes the one that a heading names for words, or else the first that is not row numbers.
    """
    lines = [line for place, line in enumerate(lines) if place or not SEPARATOR_LINE.fullmatch(line)]
    suffix, filled = content_suffix(path), [line for line in lines if line.strip(BLANKS)]
    if suffix == ".csv":
        separator = ";" if all(";" in line for line in filled) else ","
        rows = [trimmed(row) for _, row in csv_rows(path, enumerate(lines, 1), separator)]
    else:
        rows = [trimmed(line.split("\t")) for line in lines]
    head, width = next(filter(None, rows), []), max(map(len, rows), default=0)
    named = [place for place, cell in enumerate(head) if WORD_NAMES.fullmatch(cell.strip('"'))]
    numbered = width > 1 and all(row[0].isdigit() for row in rows[1:] if row)
    column = named[0] if named else int(numbered)
    words = [row[column] if column < len(row) else "" for row in rows]
    return unquoted(words) if suffix == ".tsv" or (suffix != ".csv" and width > 1) else words, bool(named) or width > 1
