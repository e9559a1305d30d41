"""Vectors as text: an optional `count dimension` header, then a token and its numbers on each line."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import orjson

from jgalign.io.errors import InputError
from jgalign.io.limits import check_size
from jgalign.io.streams import create_bytes
from jgalign.io.text import GAP, is_number

HEADER = re.compile(r"([0-9]{1,18})[ \t]+([0-9]{1,18})")
# The heading that pandas or a spreadsheet puts over the columns: names, or the numbers from 0 or 1.
COLUMN_NAMES = re.compile(r"(?i)(words?|tokens?)(\t[a-z]+_?[0-9]+)+|(words?|tokens?)(\t0)?\t1\t2(\t[0-9]+)*")
# Numbers parsed at a time; their text is all that is held beside the result.
CHUNK_NUMBERS = 500_000

Progress = Callable[[str, int, int], None]


def parse_vec(
    path: Path, lines: Iterator[tuple[int, str]], max_words: int | None = None, progress: Progress = lambda *_: None
) -> tuple[list[str], np.ndarray]:
    """The tokens and the float32 vectors of numbered lines, which messages say are from `path`."""
    first = next(lines, None)
    if first and "\t" in first[1] and COLUMN_NAMES.fullmatch(first[1]):
        first = next(lines, None)
    if first is None:
        raise InputError(path, "the file is empty")
    if header := HEADER.fullmatch(first[1]):
        count, dimension = map(int, header.groups())
    else:
        fields = GAP.split(first[1].partition("\t")[2] or first[1].partition(" ")[2])
        count, dimension = None, sum(1 for _ in itertools.takewhile(is_number, reversed(fields)))
        # Tabs leave no doubt where the word ends, so a cell that is no number can be named.
        dimension = len(fields) if "\t" in first[1] else dimension
        lines = itertools.chain([first], lines)
    if dimension == 0:
        page = "; this is a web page, so download the file itself" * first[1].lower().startswith(("<!doctype", "<html"))
        raise InputError(
            path, f"expected a header, or a word and its numbers, but found {first[1][:40]!r}{page}", first[0]
        )
    wanted = min(count or 0, max_words or count or 0)
    check_size(path, wanted, dimension, first[0])

    words: list[str] = []
    numbers, lines = bytearray(), itertools.islice(lines, max_words)
    while chunk := list(itertools.islice(lines, max(CHUNK_NUMBERS // dimension, 1))):
        tokens, rows = zip(*(_split(path, number, line, dimension) for number, line in chunk), strict=True)
        words.extend(tokens)
        check_size(path, len(words), dimension, chunk[-1][0])
        numbers += _parse(path, [number for number, _ in chunk], rows).tobytes()
        if len(numbers) > 40 * CHUNK_NUMBERS:
            progress(f"reading {path.name}", len(words), max(wanted, len(words)))
    if count is not None and wanted != len(words):
        raise InputError(path, f"the header promises {count} words, but the file holds {len(words)}", first[0])
    if count is None and len(words) > 1 and all("." in word and is_number(word) for word in words):
        raise InputError(path, "has a number where each line's word should be; add words, or save it as .npy", first[0])
    return words, np.frombuffer(numbers, np.float32).reshape(len(words), dimension)


def write_vec(path: Path, words: Sequence[str], vectors: np.ndarray, *, tabs: bool = False) -> None:
    """Write with a header and spaces, or with tabs alone, and with the fewest digits that give each float32 back."""
    vectors, gap = np.ascontiguousarray(vectors, np.float32), b"\t" if tabs else b" "
    with create_bytes(path) as file:
        file.write(b"" if tabs else b"%d %d\n" % vectors.shape)
        for word, vector in zip(words, vectors, strict=True):
            # orjson prints an array's floats ten times faster than Python's formatting does.
            numbers = orjson.dumps(vector, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].replace(b",", gap)
            file.write(b"%b%b%b\n" % (word.encode(), gap, numbers))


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
