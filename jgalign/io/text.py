"""Lines and fields of text files."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from jgalign.io.errors import InputError
from jgalign.io.limits import MAX_LINE_BYTES
from jgalign.io.streams import BLOCK_BYTES, open_bytes

# Other white space, such as the no-break space, occurs inside tokens.
BLANKS = " \t"
GAP = re.compile(f"[{BLANKS}]+")
# A comma or a semicolon sets columns apart only if this share of the lines has one, since words hold them too.
MARKED_SHARE = 0.8
NOT_UTF8 = "not UTF-8 text; give its --encoding or, if it is packed or binary, the suffix of its format"


def numbered_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """The lines of a file that are not blank, stripped, with their numbers from 1."""
    with open_bytes(path, encoding) as file:
        yield from decoded_lines(path, file)


def decoded_lines(path: Path, file: IO[bytes]) -> Iterator[tuple[int, str]]:
    """`numbered_lines` of an open file, which messages call `path`."""
    for number, line in enumerate(_lines(path, file, stray_returns=False), 1):
        if line := line.strip(BLANKS):
            yield number, line


def every_line(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """All lines of a file whose line numbers matter.

    A carriage return ends a line only in a file without line feeds. Elsewhere it is a space, so that a
    stray one shifts nothing.
    """
    with open_bytes(path, encoding) as file:
        yield from _lines(path, file, stray_returns=True)


def _lines(path: Path, file: IO[bytes], *, stray_returns: bool) -> Iterator[str]:
    rest, number = b"", 0
    while (block := file.read(BLOCK_BYTES)) or rest:
        if not number and b"\r" in block and b"\n" not in block:
            stray_returns = False
        data = rest + block
        lines = re.findall(b"[^\n]*\n|[^\n]+", data) if stray_returns else data.splitlines(keepends=True)
        rest = lines.pop() if block else b""
        for raw in lines:
            number += 1
            try:
                line = raw.decode("utf-8-sig" if number == 1 else "utf-8")
            except UnicodeDecodeError:
                raise InputError(path, NOT_UTF8, number) from None
            yield line.rstrip("\r\n").replace("\r", " ")
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(path, f"is longer than the limit of {MAX_LINE_BYTES:,} bytes", number + 1)


def numbered_rows(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, list[str]]]:
    """The fields of each line of a small table, whose columns are set apart by tabs, semicolons, commas or spaces."""
    lines = list(numbered_lines(path, encoding))
    marks = (mark for mark in ";," if sum(mark in line for _, line in lines) > MARKED_SHARE * len(lines))
    separator = next(marks, None)
    # In a file of commas, a tab is part of a cell.
    tabbed = separator is None or sum("\t" in line for _, line in lines) > MARKED_SHARE * len(lines)
    for number, line in lines:
        if "\t" in line and (tabbed or str(separator) not in line):
            fields = [_unquoted(field) for field in line.split("\t")]
        elif separator and separator in line:
            try:
                fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except csv.Error as error:
                raise InputError(path, str(error), number) from None
        else:
            fields = GAP.split(line)
        fields = [field.strip(BLANKS) for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        if fields:
            yield number, fields


def _unquoted(field: str) -> str:
    """Spreadsheets quote the cells of a tabbed file too."""
    return field[1:-1].replace('""', '"') if re.fullmatch('"([^"]|"")+"', field) else field


def is_number(text: str) -> bool:
    """Whether a field reads as a number."""
    try:
        float(text)
    except ValueError:
        return False
    return True
