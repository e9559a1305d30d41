"""Lines and numbers of text files."""

import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from jgalign.io.errors import InputError
from jgalign.io.limits import MAX_LINE_BYTES
from jgalign.io.streams import BLOCK_BYTES, BROKEN, NOT_TEXT, open_bytes

# Other white space, such as the no-break space, occurs inside tokens.
BLANKS = " \t"
GAP = re.compile(f"[{BLANKS}]+")
# A comma that cannot be there to set thousands apart.
DECIMAL_COMMA = re.compile(r"(?<![0-9,])(0|[0-9]{4,}),[0-9]|[0-9],([0-9]{1,2}|[0-9]{4,})(?![0-9])")


def numbered_lines(path: Path, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """The lines of a file that are not blank, with their numbers from 1."""
    with open_bytes(path, encoding) as file:
        yield from decoded_lines(path, file)


def decoded_lines(path: Path, file: IO[bytes]) -> Iterator[tuple[int, str]]:
    """`numbered_lines` of an open file, which messages call `path`."""
    for number, line in enumerate(_lines(path, file, stray_returns=False), 1):
        if line.strip(BLANKS):
            yield number, line


def every_line(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """All lines of a file whose line numbers matter.

    A carriage return ends a line only in a file without line feeds. Elsewhere it is a space, so that a
    stray one shifts nothing.
    """
    with open_bytes(path, encoding) as file:
        yield from _lines(path, file, stray_returns=True)


def arriving_lines(path: Path, encoding: str = "utf-8") -> Iterator[list[str | InputError]]:
    """`every_line` of a pipe, as many at a time as have arrived. An error stands for each line that is not text."""
    with open_bytes(path, encoding, live=True) as file:
        yield from _blocks(path, file.read1, stray_returns=True)


def _lines(path: Path, file: IO[bytes], *, stray_returns: bool) -> Iterator[str]:
    for line in itertools.chain.from_iterable(_blocks(path, file.read, stray_returns=stray_returns)):
        if isinstance(line, InputError):
            raise line
        yield line


def _blocks(path: Path, read: Callable[[int], bytes], *, stray_returns: bool) -> Iterator[list[str | InputError]]:
    rest, number, plain = b"", 0, True
    while (block := read(BLOCK_BYTES)) or rest:
        if not number:
            check_not_binary(path, rest + block)
            stray_returns &= b"\r" not in block or b"\n" in block
        data, found = rest + block, list[str | InputError]()
        lines = re.findall(b"[^\n]*\n|[^\n]+", data) if stray_returns else data.splitlines(keepends=True)
        rest = lines.pop() if block and not block.endswith(b"\n") else b""
        for raw in lines:
            number += 1
            try:
                line = raw.decode()
            except UnicodeDecodeError:
                found.append(InputError(path, not_utf8(plain=plain), number))
                continue
            plain &= len(line) == len(raw)
            found.append(line.removeprefix("\ufeff" * (number == 1)).rstrip("\r\n").replace("\r", " "))
        yield found
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(path, f"is longer than the limit of {MAX_LINE_BYTES:,} bytes", number + 1)


def not_utf8(*, plain: bool) -> str:
    """The message for a line that is not UTF-8. It suggests another encoding only if all before was `plain` ASCII."""
    return f"not UTF-8 text; {NOT_TEXT if plain else BROKEN}"


def check_not_binary(path: Path, head: bytes) -> None:
    """Refuse, by its first bytes, a file that is often given in place of text."""
    if re.match(b"\x80[\x02-\x05]", head):
        advice = "in gensim, load it and call save_word2vec_format on its KeyedVectors"
        raise InputError(path, f"is a pickle, which could run any code and is never opened; {advice}")
    if head.startswith(b"PK\x03\x04"):
        raise InputError(path, "is a workbook, a PyTorch pickle or another zip file; save it as text, or name it .zip")
    if re.match(b"\xff\xfe|\xfe\xff|([^\0]\0){2}|(\0[^\0]){2}", head):
        raise InputError(path, "is not UTF-8 text, and looks like UTF-16; pass --encoding utf-16")


def is_number(text: str) -> bool:
    """Whether a field reads as a number, with a point or a comma."""
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return True


def has_decimal_commas(numbers: str) -> bool:
    """Whether the commas in some numbers, with spaces between them, can only be decimal marks.

    >>> [has_decimal_commas(text) for text in ("7,5 1,250", "1,250 987", "7,5 2.5")]
    [True, False, False]
    """
    return "," in numbers and "." not in numbers and bool(DECIMAL_COMMA.search(numbers))
