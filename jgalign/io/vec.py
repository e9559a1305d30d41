"""Vectors as text: an optional `count dimension` line or a heading, then a token and its numbers on each line."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import orjson

from jgalign.io.columns import SEPARATOR_LINE, WORD_NAMES, csv_rows, is_csv, row_writer, unguarded, unquoted
from jgalign.io.errors import InputError
from jgalign.io.limits import check_size
from jgalign.io.streams import create_bytes, create_text
from jgalign.io.text import BLANKS, GAP, has_decimal_commas, is_number

HEADER = re.compile(r" *([0-9]{1,18})[ \t]+([0-9]{1,18})[ \t]*")
# Numbers parsed at a time; their text is all that is held beside the result.
CHUNK_NUMBERS = 500_000
# No real vector is 0, 1, 2 and so on in more dimensions than this.
MAX_COUNTING = 4

Progress = Callable[[str, int, int], None]
Lines = Iterator[tuple[int, str]]


def parse_vec(
    path: Path,
    lines: Lines,
    max_words: int | None = None,
    progress: Progress = lambda *_: None,
    *,
    commas: bool = False,
    wordless: bool = False,
) -> tuple[list[str], np.ndarray]:
    """The tokens and the float32 vectors of numbered lines, which messages say are from `path`.

    With `commas`, cells may also be set apart by those or by semicolons. `wordless` lines hold only numbers.
    """
    head = [each for each in itertools.islice(lines, 2) if not SEPARATOR_LINE.fullmatch(each[1])]
    separator = next((mark for mark in "\t;," if commas and head and _sets_apart(mark, head[0][1])), "\t")
    lines = itertools.chain(head, lines)
    lines = lines if separator == "\t" else _with_tabs(path, lines, separator)
    if wordless:
        lines = ((number, "_\t" + line.strip(BLANKS).replace(" ", "\t")) for number, line in lines)
    head = list(itertools.islice(lines, 20))
    if not head:
        raise InputError(path, "the file is empty")
    (first, line), count, headed = head[0], None, False
    if (header := HEADER.fullmatch(line)) and separator == "\t":
        count, dimension = map(int, header.groups())
        head = head[1:]
    else:
        if _lacks_corner(head):
            line = f"word\t{line}"
        labels = _heading(path, [(first, line), *head[1:]]) if "\t" in line else 0
        # Without such a label, the first column may be a coordinate like the others.
        head, headed = head[bool(labels) :], labels > 1 or bool(labels and WORD_NAMES.match(line.lstrip('"')))
        if labels > 1:
            head, lines = list(_without_first_cell(iter(head))), _without_first_cell(lines)
        dimension = line.rstrip(BLANKS).count("\t") + 1 - labels if labels else _dimension(path, first, line)
    wanted = min(count or 0, max_words or count or 0)
    if not dimension:
        raise InputError(path, "the header gives a dimension of 0", first)
    check_size(path, wanted, dimension, first)

    words: list[str] = []
    numbers, lines = bytearray(), itertools.islice(itertools.chain(head, lines), max_words)
    decimal_commas = False
    while chunk := list(itertools.islice(lines, max(CHUNK_NUMBERS // dimension, 1))):
        tokens, rows = zip(*(_split(path, number, line, dimension) for number, line in chunk), strict=True)
        decimal_commas = decimal_commas if words else has_decimal_commas(" ".join(rows))
        # A point among decimal commas is then no number.
        rows = tuple(row.replace(".", "·").replace(",", ".") for row in rows) if decimal_commas else rows
        words.extend(tokens)
        check_size(path, len(words), dimension, chunk[-1][0])
        numbers += _parse(path, [number for number, _ in chunk], rows).tobytes()
        if len(numbers) > 40 * CHUNK_NUMBERS:
            progress(f"reading {path.name}", len(words), max(wanted, len(words)))
    if count is not None and wanted != len(words):
        raise InputError(path, f"the header promises {count} words, but the file holds {len(words)}", first)
    if count is None and not headed and _are_coordinates(words):
        cause = "has a number where each line's word should be; give its words with jgalign convert --words FILE"
        raise InputError(path, cause, first)
    if words.count("") > 1:
        raise InputError(path, f"has no word in {words.count('')} of its rows")
    if separator == "\t" and count is None and "\t" in line:
        words = unquoted(words)
    return words, np.frombuffer(numbers, np.float32).reshape(len(words), dimension)


def write_vec(path: Path, words: Sequence[str], vectors: np.ndarray) -> None:
    """Write with a header and spaces."""
    with create_bytes(path) as file:
        file.write(b"%d %d\n" % vectors.shape)
        for word, numbers in zip(words, _printed(vectors), strict=True):
            file.write(b"%b %b\n" % (word.encode(), numbers.replace(b",", b" ")))


def write_columns(path: Path, words: Sequence[str], vectors: np.ndarray) -> None:
    """Write with tabs or, for a name in `.csv`, for a spreadsheet."""
    with create_text(path) as file:
        write = row_writer(file, spreadsheet=is_csv(path))
        if is_csv(path) or _are_coordinates(words):
            write(["word"], ",".join(map(str, range(vectors.shape[1]))))
        for word, numbers in zip(words, _printed(vectors), strict=True):
            write([word], numbers.decode())


def _printed(vectors: np.ndarray) -> Iterator[bytes]:
    """Each row with commas, in the fewest digits that give each float32 back."""
    # orjson prints an array's floats ten times faster than Python's formatting does.
    for vector in np.ascontiguousarray(vectors, np.float32):
        yield orjson.dumps(vector, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def _sets_apart(mark: str, line: str) -> bool:
    return mark in re.sub('"[^"]*"', "", line)


def _with_tabs(path: Path, lines: Lines, separator: str) -> Lines:
    for number, line in lines:
        if '"' in line:
            word, *cells = csv_rows(path, [(number, line)], separator)[0][1]
            rest = "\t".join(cells)
        else:
            word, _, rest = line.partition(separator)
            word, rest = unguarded(word), rest.replace(separator, "\t")
        if word or rest.strip(BLANKS):
            yield number, f"{word}\t{rest}"


def _without_first_cell(lines: Lines) -> Lines:
    return ((number, line.partition("\t")[2]) for number, line in lines)


def _lacks_corner(head: list[tuple[int, str]]) -> bool:
    """Whether the first line is a heading without a cell above the words, as R writes it."""
    names, *rest = (line.rstrip(BLANKS).split("\t") for _, line in head[:2])
    return bool(rest) and 1 < len(names) == len(rest[0]) - 1 and all(name and not is_number(name) for name in names)


def _heading(path: Path, head: list[tuple[int, str]]) -> int:
    """How many columns come before the numbers, if the first line is a heading. Of two, the first is row numbers."""
    number, line = head[0]
    label, *names = (cell.strip('" ') for cell in line.rstrip(BLANKS).split("\t"))
    numbered = bool(names) and bool(WORD_NAMES.fullmatch(names[0])) and label.lower() in ("", "id", "index")
    names = names[numbered:]
    if all(name and not is_number(name) for name in names) and len(set(names)) == len(names) > (label != "_"):
        return 1 + numbered
    if not names or names not in ([str(start + place) for place in range(len(names))] for start in (0, 1)):
        return 0
    if not label or WORD_NAMES.fullmatch(label) or len(names) > MAX_COUNTING:
        return 1 + numbered
    if names[0] == "0" and names[1:] and any(re.search("\t.*[.,]", line) for _, line in head[1:]):
        raise InputError(path, f"may be a heading or a vector; rename {label!r} to 'word', or write 0 as 0.0", number)
    return 0


def _dimension(path: Path, number: int, line: str) -> int:
    """How many numbers the first row has."""
    tabbed = "\t" in line
    fields = GAP.split((line.partition("\t") if tabbed else line.lstrip(" ").partition(" "))[2].strip(BLANKS))
    # Tabs leave no doubt where the word ends, so a cell that is no number can be named.
    dimension = len(fields) if tabbed else sum(1 for _ in itertools.takewhile(is_number, reversed(fields)))
    if dimension and any(fields):
        return dimension
    advice = "; if commas or semicolons set its columns apart, name it .csv" * bool(re.search("[,;]-?[0-9]", line))
    advice += "; this is a web page, so download the file itself" * line.lower().startswith(("<!doctype", "<html"))
    raise InputError(path, f"expected a header, or a word and its numbers, but found {line[:40]!r}{advice}", number)


def _are_coordinates(words: Sequence[str]) -> bool:
    """Whether a first column holds numbers that cannot be the ids of rows."""
    numbers = len(words) > 1 and all(map(is_number, words))
    return numbers and not (all(map(str.isdigit, words)) and len(set(words)) == len(words))


def _split(path: Path, number: int, raw: str, dimension: int) -> tuple[str, str]:
    """A line's token, and its numbers with one space between them."""
    line = raw.rstrip(BLANKS)
    tabbed = "\t" in line
    token, _, rest = line.partition("\t" if tabbed else " ")
    if not tabbed and rest.count(" ") == dimension - 1 and "  " not in line and rest:
        return token, rest
    if tabbed and rest.count("\t") == dimension - 1 and " " not in rest and "\t\t" not in line:
        return token.strip(" "), rest.replace("\t", " ")
    fields = GAP.split(rest.strip(BLANKS)) if rest else []
    extra = len(fields) - dimension
    if extra > 0 and not token:
        return _split(path, number, line.lstrip(BLANKS), dimension)
    if extra == 0:
        # gensim writes a token that is empty, or is a space.
        return token.strip(" ") or re.match(" *", rest)[0] * (not tabbed), " ".join(fields)  # type: ignore[index]
    # A token may hold spaces, but one that ends in a number cannot be told from a row that is too long.
    if extra < 0 or tabbed or is_number(fields[extra - 1]):
        raise InputError(path, f"expected {dimension} numbers after the word, but found {len(fields)}", number)
    return " ".join([token, *fields[:extra]]), " ".join(fields[extra:])


def _parse(path: Path, numbers: Sequence[int], rows: Sequence[str]) -> np.ndarray:
    try:
        vectors = np.loadtxt(rows, np.float32, delimiter=" ", comments=None, ndmin=2, quotechar='"')
    except ValueError:
        if len(rows) > 1:
            return np.concatenate([_parse(path, [number], [row]) for number, row in zip(numbers, rows, strict=True)])
        culprit = next((field for field in rows[0].split(" ") if "," in field or not is_number(field)), rows[0])
        advice = "; use one decimal mark, and none for thousands" * is_number(culprit.replace("·", "."))
        raise InputError(path, f"{culprit.replace('·', '.')[:40]!r} is not a number{advice}", numbers[0]) from None
    finite = np.isfinite(vectors).all(axis=1)
    if not finite.all():
        raise InputError(path, "holds a number that is not finite in float32", numbers[int(finite.argmin())])
    return vectors
