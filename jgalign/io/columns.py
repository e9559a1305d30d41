"""Small tables of text, as people and spreadsheets save them, and as jgalign writes them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from jgalign.io.errors import InputError
from jgalign.io.limits import MAX_LINE_BYTES
from jgalign.io.streams import content_suffix, plain_name
from jgalign.io.text import BLANKS, GAP, numbered_lines

# A title may take this many lines above a heading.
TITLE_LINES = 4
# Excel's line that names the separator. It is skipped, since the other lines show the separator too.
SEPARATOR_LINE = re.compile("sep=.")
# What a heading may call a column of words.
WORD_NAMES = re.compile(r"(?i)(word|token|term|label|name|key|item|text|lemma|vocab|vocabulary)s?")
# No spreadsheet puts a space just inside its quotes, and tokenised text does.
QUOTED = re.compile(r'"(?! )([^"]|"")*(?<! )"')
# A spreadsheet runs a cell that begins so, unless an apostrophe comes first.
FORMULA = re.compile(r"'*[=+\-@\t\r]")
# What programs and people write for a missing value.
MISSING = re.compile(r"(?i)|n/?a|#n/a|none|null|-|\?|\\N|#[a-z/0]+[!?]")
# Without this mark at its start, Excel does not read a file as UTF-8.
BYTE_ORDER_MARK = "\ufeff"

# A line number, and the cells of the row that ends there.
Row = tuple[int, list[str]]


class Rows(NamedTuple):
    """What sets a table's columns apart, and each row's line number and cells."""

    separator: str
    rows: list[Row]


def choose_separator(lines: Iterable[str], columns: int, marks: str = "\t;, ") -> str:
    """The first of `marks` that gives the most lines at least so many `columns`, or the last if none fits half.

    >>> choose_separator(["cat;0,5", "dog;1,5"], 2), choose_separator(['"a;b",1'], 2)
    (';', ',')
    """
    lines = [line.strip(" ") for line in lines if line.strip("\t,;")]
    outside_quotes = [QUOTED.sub("", line) for line in lines]

    def fitting(mark: str) -> int:
        searched = outside_quotes if mark in ";," else lines
        return sum(line.count(mark) >= columns - 1 and (mark != " " or "\t" not in line) for line in searched)

    best = max(marks, key=fitting)
    return best if 2 * fitting(best) >= sum(not line.startswith("#") for line in lines) else marks[-1]


def read_rows(path: Path, encoding: str, columns: int) -> Rows:
    """A table of at least so many `columns`, set apart by tabs, semicolons, commas or spaces.

    Empty rows, and empty cells at a row's end, are left out.
    """
    lines = [(number, line) for number, line in numbered_lines(path, encoding) if not SEPARATOR_LINE.fullmatch(line)]
    separator = choose_separator((line for _, line in lines), columns)
    if separator in ";,":
        rows = csv_rows(path, lines, separator)
    else:
        # A title above a table of tabs stays one cell. Further down, two tables may have been joined.
        title = next((place for place, (_, line) in enumerate(lines[: TITLE_LINES + 1]) if separator in line), 0)
        title = title if separator == "\t" else 0
        rows = [
            (number, line.split("\t") if "\t" in line or place < title else GAP.split(line.strip(" ")))
            for place, (number, line) in enumerate(lines)
        ]
        if separator == "\t":
            cells = iter(unquoted([cell for _, row in rows for cell in row]))
            rows = [(number, [next(cells) for _ in row]) for number, row in rows]
    rows = [(number, trimmed(row)) for number, row in rows]
    return Rows(separator, [(number, row) for number, row in rows if row])


def csv_rows(path: Path, lines: Iterable[tuple[int, str]], separator: str) -> list[Row]:
    """The rows of a `.csv` file's numbered lines, without the apostrophes that guard its cells."""
    return [(number, list(map(unguarded, cells))) for number, cells in split_rows(path, lines, separator, quoted=True)]


def split_rows(path: Path, lines: Iterable[tuple[int, str]], separator: str, *, quoted: bool) -> Iterator[Row]:
    """The rows of numbered lines. If `quoted`, a cell in quotes may hold the separator or span lines."""
    lines = iter(lines)
    number = 0
    # A vector in one cell can pass the csv module's default limit.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))

    def continued(line: str) -> Iterator[str]:
        nonlocal number
        yield f"{line}\n"
        for following, line in lines:
            # Blank lines inside a cell show only as a gap in the line numbers.
            blank, number = following - number - 1, following
            yield "\n" * blank + f"{line}\n"

    for number, line in lines:
        line = line.strip(BLANKS) if separator == " " else line
        if not (quoted and '"' in line):
            yield number, GAP.split(line) if separator == " " else line.split(separator)
            continue
        try:
            cells = next(csv.reader(continued(line), delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error as error:
            cause = f'{error}; a cell that holds " needs quotes around it, and that " doubled'
            raise InputError(path, cause, number) from None
        yield number, cells


def trimmed(cells: Iterable[str]) -> list[str]:
    """The cells without blanks around them, and without the empty ones at the end."""
    cells = [cell.strip(BLANKS) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def has_stray_quote(cells: Sequence[str]) -> bool:
    """Whether any cell has a quote that a spreadsheet would not write."""
    return not all(QUOTED.fullmatch(cell) for cell in cells if '"' in cell)


def unquoted(cells: Sequence[str]) -> list[str]:
    """The cells of a file with tabs, without a spreadsheet's quotes.

    If any cell has a quote that a spreadsheet would not write, all quotes are text and stay.

    >>> unquoted(['"a"', 'b']), unquoted(['"a"', '"'])
    (['a', 'b'], ['"a"', '"'])
    """
    if has_stray_quote(cells):
        return list(cells)
    return [cell[1:-1].replace('""', '"') if '"' in cell else cell for cell in cells]


def unguarded(cell: str) -> str:
    """A cell of a `.csv` file, without the apostrophe that kept a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def is_csv(path: Path) -> bool:
    """Whether a file of this name is written for a spreadsheet."""
    return plain_name(path).suffix.lower() == ".csv"


def row_text(words: Sequence[str], numbers: str, *, spreadsheet: bool = False) -> str:
    """A line of words and then numbers, which are given as one text with commas between them.

    Cells have tabs between them. For a `spreadsheet` they have commas, and no word can be taken for a formula.
    """
    separator = "," if spreadsheet else "\t"
    # The csv module quotes a cell that holds a character of the line terminator, which is stripped again below.
    writer = csv.writer(_Echo(), delimiter=separator, lineterminator="\r\n")
    cells = ["'" + word if spreadsheet and FORMULA.match(word) else word for word in words]
    start = writer.writerow([*cells, "0"]).removesuffix(f"{separator}0\r\n")
    return f"{start}{separator}{numbers.replace(',', separator)}\n" if numbers else f"{start}\n"


def row_writer(file: IO[str], *, spreadsheet: bool = False) -> Callable[[Sequence[str], str], object]:
    """A function that writes `row_text` to a new file."""
    file.write(BYTE_ORDER_MARK if spreadsheet else "")
    return lambda words, numbers: file.write(row_text(words, numbers, spreadsheet=spreadsheet))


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
        separator = choose_separator(filled, 2, ";,")
        rows = [trimmed(row) for _, row in csv_rows(path, enumerate(lines, 1), separator)]
    else:
        rows = [trimmed(line.split("\t")) for line in lines]
    head, width = next(filter(None, rows), []), max(map(len, rows), default=0)
    named = [place for place, cell in enumerate(head) if WORD_NAMES.fullmatch(cell.strip('"'))]
    numbered = width > 1 and all(row[0].isdigit() for row in rows[1:] if row)
    column = named[0] if named else int(numbered)
    words = [row[column] if column < len(row) else "" for row in rows]
    return unquoted(words) if suffix == ".tsv" or (suffix != ".csv" and width > 1) else words, bool(named) or width > 1
