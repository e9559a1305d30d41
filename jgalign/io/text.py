"""Lines and fields of text files."""

import bz2
import codecs
import contextlib
import csv
import gzip
import io
import itertools
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from jgalign.io.errors import InputError

# Other white space, such as the no-break space, occurs inside tokens.
BLANKS = " \t"
GAP = re.compile(f"[{BLANKS}]+")
# A comma or a semicolon sets columns apart only if this share of the lines has one, since words hold them too.
MARKED_SHARE = 0.8
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class _AsUtf8(io.RawIOBase):
    """Text in another encoding, as the bytes of UTF-8."""

    def __init__(self, file: IO[bytes], encoding: str) -> None:
        self.text = io.TextIOWrapper(file, encoding, newline="")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.text.read(len(buffer) // 4).encode()
        buffer[: len(data)] = data
        return len(data)


@contextlib.contextmanager
def open_bytes(path: Path, encoding: str = "utf-8") -> Iterator[IO[bytes]]:
    """A file's bytes, unpacked if its name ends in .gz, .bz2 or .xz, and turned from `encoding` into UTF-8."""
    with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        try:
            yield file if codecs.lookup(encoding).name == "utf-8" else io.BufferedReader(_AsUtf8(file, encoding))
        except UnicodeError as error:
            raise InputError(path, f"not {encoding} text ({error})") from None
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise InputError(path, f"cannot be read to its end ({error})") from None


def open_text_for_writing(path: Path) -> IO[str]:
    """A new file of UTF-8 text, packed if its name ends in .gz, .bz2 or .xz."""
    file: IO[str] = OPENERS.get(path.suffix.lower(), open)(path, "wt", encoding="utf-8", newline="\n")
    return file


def numbered_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """The lines of a file that are not blank, stripped, with their numbers from 1."""
    with open_bytes(path, encoding) as file:
        yield from decoded_lines(path, file)


def decoded_lines(path: Path, file: IO[bytes]) -> Iterator[tuple[int, str]]:
    """`numbered_lines` of an open file, which messages call `path`."""
    for number, raw in enumerate((raw for chunk in file for raw in chunk.splitlines()), 1):
        if line := _decoded(path, number, raw).strip(BLANKS):
            yield number, line


def every_line(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """All lines of a file whose line numbers matter.

    A carriage return ends a line only in a file without line feeds. Elsewhere it is a space, so that a
    stray one shifts nothing.
    """
    with open_bytes(path, encoding) as file:
        first = file.readline()
        for number, raw in enumerate(
            itertools.chain([first] if first.endswith(b"\n") else first.splitlines(), file), 1
        ):
            yield _decoded(path, number, raw).rstrip("\r\n").replace("\r", " ")


def _decoded(path: Path, number: int, raw: bytes) -> str:
    try:
        return raw.decode("utf-8-sig" if number == 1 else "utf-8")
    except UnicodeDecodeError:
        raise InputError(path, "not UTF-8 text; unpack it or save it as UTF-8", number) from None


def numbered_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The fields of each line of a small table, whose columns are set apart by tabs, semicolons, commas or spaces."""
    lines = list(numbered_lines(path))
    marks = (mark for mark in ";," if sum(mark in line for _, line in lines) > MARKED_SHARE * len(lines))
    separator = next(marks, None)
    for number, line in lines:
        if "\t" in line:
            fields = line.split("\t")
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


def is_number(text: str) -> bool:
    """Whether a field reads as a number."""
    try:
        float(text)
    except ValueError:
        return False
    return True
