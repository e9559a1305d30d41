"""Parallel text: `left ||| right` on each line of one file, or the same lines of two."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from jgalign.bitext.text import Bitext, TooLarge
from jgalign.io.errors import InputError
from jgalign.io.text import BLANKS, every_line

SEPARATOR = "|||"


def read_bitext(path: Path | str, target: Path | str | None = None, encoding: str = "utf-8") -> Bitext:
    """One pair for each line, blank ones too. `path` holds both sides, unless `target` is given."""
    path = Path(path)
    pairs = _joined(path, encoding) if target is None else _side_by_side(path, Path(target), encoding)
    try:
        return Bitext.from_pairs((left.replace("\t", " "), right.replace("\t", " ")) for left, right in pairs)
    except TooLarge as error:
        raise InputError(target if error.side and target else path, error.cause, error.number) from None


def _joined(path: Path, encoding: str) -> Iterator[list[str]]:
    separator = None
    for number, line in enumerate(every_line(path, encoding), 1):
        if not line.strip(BLANKS):
            yield ["", ""]
            continue
        # A file whose first pair has no bars may be a table of two columns.
        separator = separator or ("\t" if SEPARATOR not in line and line.count("\t") == 1 else SEPARATOR)
        sides = line.split(separator)
        if len(sides) > 2 and separator == SEPARATOR:
            sides = f" {line} ".replace("\t", " ").split(f" {SEPARATOR} ")
            # Bars may be part of a token, but two that stand alone leave the sides in doubt.
            sides *= 1 + any(SEPARATOR in side.split(" ") for side in sides)
        if len(sides) != 2:
            found = "more than one" if separator in line else "no"
            raise InputError(path, f"has {found} {separator!r} between the source and the target", number)
        yield sides


def _side_by_side(source: Path, target: Path, encoding: str) -> Iterator[list[str]]:
    lines = itertools.zip_longest(every_line(source, encoding), every_line(target, encoding))
    for number, (left, right) in enumerate(lines, 1):
        if left is not None and right is not None:
            yield [left, right]
        elif (left or right or "").strip(BLANKS):
            longer, shorter = (source, target) if right is None else (target, source)
            raise InputError(longer, f"has no partner, since {shorter} ends before it", number)
