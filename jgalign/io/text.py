"""Lines and fields of text files."""

import re
from collections.abc import Iterator
from pathlib import Path

from jgalign.io.errors import InputError

# Other white space, such as the no-break space, occurs inside tokens.
BLANKS = " \t"
GAP = re.compile(f"[{BLANKS}]+")


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines of a UTF-8 file that are not blank, stripped, with their numbers from 1."""
    with open(path, "rb") as file:
        for number, raw in enumerate((raw for chunk in file for raw in chunk.splitlines()), 1):
            try:
                line = raw.decode("utf-8-sig" if number == 1 else "utf-8").strip(BLANKS)
            except UnicodeDecodeError:
                raise InputError(path, "not UTF-8 text; unpack it or save it as UTF-8", number) from None
            if line:
                yield number, line


def is_number(text: str) -> bool:
    """Whether a field reads as a number."""
    try:
        float(text)
    except ValueError:
        return False
    return True
