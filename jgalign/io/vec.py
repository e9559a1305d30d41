"""Vectors as text: an optional `count dimension` header, then a token and its numbers on each line."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import orjson

from jgalign.io.errors import InputError
from jgalign.io.text import GAP, OPENERS, is_number, numbered_lines

HEADER = re.compile(r"([0-9]{1,18})[ \t]+([0-9]{1,18})")
# Rows parsed at a time; their text is all that is held beside the numbers.
CHUNK_ROWS = 4096


def read_vec(path: Path) -> tuple[list[str], np.ndarray]:
    """Every row's token, and the float32 vectors."""
    return parse_vec(path, numbered_lines(path))


def parse_vec(path: Path, lines: Iterator[tuple[int, str]]) -> tuple[list[str], np.ndarray]:
    """`read_vec` of numbered lines, which messages say are from `path`."""
    first = next(lines, None)
    if first is None:
        raise InputError(path, "the file is empty")
    if header := HEADER.fullmatch(first[1]):
        count, dimension = map(int, header.groups())
    else:
        fields = GAP.split(first[1].partition("\t")[2] or first[1].partition(" ")[2])
        count, dimension = None, sum(1 for _ in itertools.takewhile(is_number, reversed(fields)))
        lines = itertools.chain([first], lines)
    if dimension == 0:
        raise InputError(path, f"expected a header, or a word and its numbers, but found {first[1][:40]!r}", first[0])

    words: list[str] = []
    chunks = []
    while chunk := list(itertools.islice(lines, CHUNK_ROWS)):
        tokens, rows = zip(*(_split(path, number, line, dimension) for number, line in chunk), strict=True)
        words.extend(tokens)
        chunks.append(_parse(path, [number for number, _ in chunk], rows))
    if count is not None and count != len(words):
        raise InputError(path, f"the header promises {count} words, but the file holds {len(words)}", first[0])
    return words, np.concatenate(chunks) if chunks else np.empty((0, dimension), np.float32)


def write_vec(path: Path, words: Sequence[str], vectors: np.ndarray) -> None:
    """Write with a header, and with the fewest digits that give each float32 back."""
    vectors = np.ascontiguousarray(vectors, np.float32)
    with OPENERS.get(path.suffix.lower(), open)(path, "wb") as file:
        file.write(b"%d %d\n" % vectors.shape)
        for word, vector in zip(words, vectors, strict=True):
            # orjson prints an array's floats ten times faster than Python's formatting does.
            numbers = orjson.dumps(vector, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].replace(b",", b" ")
            file.write(b"%b %b\n" % (word.encode(), numbers))


def unwritable(word: str) -> bool:
    """Whether `word` would not be read back from a line of text."""
    return not word or word != word.strip(" ") or any(mark in word for mark in "\t\n\r")


def _split(path: Path, number: int, line: str, dimension: int) -> tuple[str, str]:
    """A line's token, and its numbers with one space between them."""
    tabbed = "\t" in line
    token, _, rest = line.partition("\t" if tabbed else " ")
    if not tabbed and rest.count(" ") == dimension - 1 and "  " not in line and rest:
        return token, rest
    fields = GAP.split(rest.strip(" \t")) if rest else []
    extra = len(fields) - dimension
    if extra == 0:
        return token.rstrip(" "), " ".join(fields)
    # A token may hold spaces, but one that ends in a number cannot be told from a row that is too long.
    if extra < 0 or tabbed or is_number(fields[extra - 1]):
        raise InputError(path, f"expected {dimension} numbers after the word, but found {len(fields)}", number)
    return " ".join([token, *fields[:extra]]), " ".join(fields[extra:])


def _parse(path: Path, numbers: Sequence[int], rows: Sequence[str]) -> np.ndarray:
    try:
        vectors = np.loadtxt(rows, np.float32, delimiter=" ", comments=None, ndmin=2)
    except ValueError:
        if len(rows) > 1:
            return np.concatenate([_parse(path, [number], [row]) for number, row in zip(numbers, rows, strict=True)])
        culprit = next((field for field in rows[0].split(" ") if not is_number(field)), rows[0])
        raise InputError(path, f"{culprit[:40]!r} is not a number", numbers[0]) from None
    finite = np.isfinite(vectors).all(axis=1)
    if not finite.all():
        raise InputError(path, "holds a number that is not finite in float32", numbers[int(finite.argmin())])
    return vectors
