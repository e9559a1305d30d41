"""word2vec's text format: an optional `count dimension` line, then a token and its numbers on each line."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import orjson

from jgalign.io.batches import Announce, Batch, parsed_batches, without_total
from jgalign.io.errors import InputError
from jgalign.io.streams import create_bytes, headed_afterwards
from jgalign.io.text import BLANKS, GAP, is_number

HEADER = re.compile(r" *([0-9]{1,18})[ \t]+([0-9]{1,18})[ \t]*")
# About this many numbers are written at once, since a call for each row would take as long as printing it.
WRITTEN_NUMBERS = 50_000

Lines = Iterator[tuple[int, str]]


def parse_vec(
    path: Path, lines: Lines, max_words: int | None = None, announce: Announce = lambda *_: None
) -> Iterator[Batch]:
    """The tokens and the vectors of numbered lines, which messages say are from `path`."""
    first, line = next(lines, (0, ""))
    if not line:
        raise InputError(path, "the file is empty")
    if header := HEADER.fullmatch(line):
        count, dimension = map(int, header.groups())
    else:
        count, dimension, lines = 0, _dimension(path, first, line), itertools.chain([(first, line)], lines)
    wanted = min(count, max_words or count)
    if not dimension:
        raise InputError(path, "the header gives a dimension of 0", first)
    announce(wanted, dimension, first)
    rows = (_split(path, number, line, dimension) for number, line in itertools.islice(lines, max_words))
    batches = parsed_batches(path, rows, dimension)
    if not header:
        yield from without_total(checked_for_words(path, batches, first))
        return
    found = 0
    for batch in batches:
        found += len(batch[0])
        yield batch
    if wanted != found:
        raise InputError(path, f"the header promises {count} rows, but the file holds {found}", first)


def write_vec(path: Path, batches: Iterable[Batch]) -> None:
    """Write with a header and spaces."""
    if isinstance(batches, list) and len(batches) == 1:
        # A whole table's header is known at once, which saves a copy of the text.
        with create_bytes(path) as file:
            file.write(b"%d %d\n" % batches[0][1]["vectors"].shape)
            _write_rows(file, batches)
    else:
        with headed_afterwards(path) as (header, body):
            header.write(b"%d %d\n" % _write_rows(body, batches))


def _write_rows(file: IO[bytes], batches: Iterable[Batch]) -> tuple[int, int]:
    """Write the rows, and return their number and dimension."""
    count = dimension = 0
    for words, arrays in batches:
        count, dimension = count + len(words), arrays["vectors"].shape[1]
        rows = zip(words, printed(arrays["vectors"]), strict=True)
        while some := list(itertools.islice(rows, WRITTEN_NUMBERS // dimension + 1)):
            file.write(b"".join(b"%b %b\n" % (word.encode(), numbers.replace(b",", b" ")) for word, numbers in some))
    return count, dimension


def printed(vectors: np.ndarray) -> Iterator[bytes]:
    """Each row with commas, in the fewest digits that give each float32 back."""
    # orjson prints an array's floats ten times faster than Python's formatting does.
    for vector in np.ascontiguousarray(vectors, np.float32):
        yield orjson.dumps(vector, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


class FirstColumn:
    """Tells, from one batch of its cells at a time, whether a file's first column holds coordinates and not ids."""

    def __init__(self) -> None:
        self.count, self.all_numbers, self.distinct_integers = 0, True, True

    def add(self, cells: Sequence[str]) -> None:
        """Look at one batch. Repeats are sought only within it, so that no cell is kept."""
        self.count += len(cells)
        self.all_numbers = self.all_numbers and all(map(is_number, cells))
        if self.all_numbers:
            self.distinct_integers &= all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)

    @property
    def holds_coordinates(self) -> bool:
        """Whether all cells are numbers that cannot be the ids of rows, because they are fractions or repeat."""
        return self.count > 1 and self.all_numbers and not self.distinct_integers


def checked_for_words(path: Path, batches: Iterable[Batch], line: int) -> Iterator[Batch]:
    """The same batches. After the last, a file whose first coordinate was read as its words is refused."""
    column = FirstColumn()
    for batch in batches:
        column.add(batch[0])
        yield batch
    if column.holds_coordinates:
        cause = "has a number where each line's word should be; give its words with jgalign convert --words FILE"
        raise InputError(path, cause, line)


def _dimension(path: Path, number: int, line: str) -> int:
    """How many numbers end the first row."""
    fields = GAP.split(line.strip(BLANKS))[1:]
    if dimension := sum(1 for _ in itertools.takewhile(is_number, reversed(fields))):
        return dimension
    advice = ""
    if line.lower().startswith(("<!doctype", "<html")):
        advice = "; this is a web page, so download the file itself"
    elif line.startswith(("{", "[")):
        advice = "; JSON is read with one object on each line, from a file named .jsonl"
    elif re.search("[,;]-?[0-9]", line):
        advice = "; if commas or semicolons set its columns apart, name it .csv"
    raise InputError(path, f"expected a header, or a word and its numbers, but found {line[:40]!r}{advice}", number)


def _split(path: Path, number: int, raw: str, dimension: int) -> tuple[int, str, str]:
    """A line's number, its token, and its numbers with one space between them."""
    line = raw.rstrip(BLANKS)
    tabbed = "\t" in line
    token, _, rest = line.partition("\t" if tabbed else " ")
    if not tabbed and rest.count(" ") == dimension - 1 and "  " not in line and rest:
        return number, token, rest
    if tabbed and rest.count("\t") == dimension - 1 and " " not in rest and "\t\t" not in line:
        return number, token.strip(" "), rest.replace("\t", " ")
    fields = GAP.split(rest.strip(BLANKS)) if rest else []
    extra = len(fields) - dimension
    if extra > 0 and not token:
        return _split(path, number, line.lstrip(BLANKS), dimension)
    if extra == 0:
        # gensim writes a token that is empty, or is a space.
        spaces = "" if tabbed else rest[: len(rest) - len(rest.lstrip(" "))]
        return number, token.strip(" ") or spaces, " ".join(fields)
    # A token may hold spaces, but one that ends in a number cannot be told from a row that is too long.
    if extra < 0 or tabbed or is_number(fields[extra - 1]):
        raise InputError(path, f"expected {dimension} numbers after the word, but found {len(fields)}", number)
    return number, " ".join([token, *fields[:extra]]), " ".join(fields[extra:])
