"""Parallel text: `left ||| right` on each line of one file, two columns of a table, or the same lines of two files."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jgalign.bitext.text import MAX_TOKENS, Bitext
from jgalign.io.columns import choose_separator, csv_rows, trimmed, unquoted
from jgalign.io.documents import JSON_START
from jgalign.io.errors import InputError
from jgalign.io.passages import passage
from jgalign.io.segmentation import check_segmented
from jgalign.io.streams import content_suffix
from jgalign.io.text import BLANKS, arriving_lines, every_line

SEPARATOR = "|||"
# A sentence's id before a tab, as SimAlign has it, or in tags around it, as the shared tasks have.
IDS = (
    re.compile(r"(?P<id>[^ \t]*[0-9][^ \t]*)\t(?![ \t]*\|\|\|)(?P<text>.*)"),
    re.compile(r"""[ \t]*<(?P<tag>s|seg) +(snum|id)=["']?(?P<id>[^"' >]+)[^>]*>(?P<text>.*)</(?P=tag)>[ \t]*"""),
)
# The number of first lines from which a file's format is detected.
HEAD_LINES = 50

Pair = Sequence[str]
Sentence = tuple[str | None, str]


def read_bitext(
    path: Path | str,
    target: Path | str | None = None,
    encoding: str = "utf-8",
    *,
    columns: tuple[int, int] | None = None,
    too_long: Callable[[int], None] | None = None,
) -> Bitext:
    """One pair for each line, blank ones too. `path` holds both sides, unless `target` is given.

    `columns` are the places, from 0, of the two sides among more. `too_long` is as in `Bitext.from_pairs`.
    """
    paths = Path(path), Path(target or path)
    found = passage(read_pairs(paths[0], paths[1] if target else None, encoding, columns), paths)
    for place in found.too_long:
        if too_long is None:
            raise InputError(path, f"has over {MAX_TOKENS:,} tokens on a side, which is the limit", place + 1)
        too_long(place + 1)
    return found.text


def read_pairs(path: Path, target: Path | None, encoding: str, columns: tuple[int, int] | None) -> Iterator[Pair]:
    """`read_bitext` as strings, one pair at a time."""
    pairs = _side_by_side(path, target, encoding) if target else _joined(path, every_line(path, encoding), columns)
    return map(_spaced, pairs)


def arriving_pairs(
    path: Path, encoding: str, columns: tuple[int, int] | None, faulty: Callable[[InputError], None], *, check: bool
) -> Iterator[list[Pair]]:
    """The pairs of a pipe, as many at a time as have arrived. Each line is parsed by itself.

    A bad line is reported to `faulty`, and becomes an empty pair. With `check`, an untokenised line is bad too.
    """
    numbers = itertools.count(1)

    def pair(line: str | InputError) -> Pair:
        number = next(numbers)
        try:
            if isinstance(line, InputError):
                raise line
            sides = _spaced(next(_joined(path, iter([line]), columns, number)))
            for side in sides if check else ():
                check_segmented(path, ((token, 1) for token in side.split()), number)
        except InputError as error:
            faulty(error)
            return "", ""
        return sides

    return (list(map(pair, lines)) for lines in arriving_lines(path, encoding) if lines)


def _spaced(pair: list[str]) -> Pair:
    return pair[0].replace("\t", " "), pair[1].replace("\t", " ")


def _peeked(lines: Iterator[str]) -> tuple[list[str], Iterator[str]]:
    """The first lines that are not blank, and all lines."""
    ahead, lines = itertools.tee(lines)
    return list(itertools.islice((line for line in ahead if line.strip(BLANKS)), HEAD_LINES)), lines


def sentences(path: Path, lines: Iterator[str]) -> Iterator[Sentence]:
    """Each line's id and its text without that, if the file's lines begin with ids."""
    head, lines = _peeked(lines)
    if len(head) > 1 and all(map(JSON_START.match, head)):
        raise InputError(path, "is JSON Lines; give parallel text as plain sentences, one on each line")
    form = next((form for form in IDS if 2 * sum(map(bool, map(form.fullmatch, head))) > len(head)), None)
    for number, line in enumerate(lines, 1):
        if form is None or not line.strip(BLANKS):
            yield None, line
        elif found := form.fullmatch(line) or form.fullmatch(line + "\t"):
            yield found["id"], found["text"]
        else:
            raise InputError(path, "lacks the number or the tags that other lines have; give all or none", number)


def _joined(path: Path, lines: Iterator[str], columns: tuple[int, int] | None, first: int = 1) -> Iterator[list[str]]:
    head, lines = _peeked(lines)
    rows: Iterator[tuple[int, list[str]]]
    if any(SEPARATOR in line for line in head[:1]) or 2 * sum(SEPARATOR in line for line in head) > len(head):
        mark, rows = SEPARATOR, enumerate((_at_bars(text) for _, text in sentences(path, lines)), first)
    elif content_suffix(path) == ".csv" and not all("\t" in line for line in head):
        mark = choose_separator(head, max(columns or (1,)) + 1, ";,")
        rows = iter(csv_rows(path, enumerate(lines, 1), mark))
    else:
        mark = "\t" if any("\t" in line for line in head) else SEPARATOR
        rows = enumerate((unquoted(line.split("\t")) for line in lines), first)
    for number, cells in rows:
        filled = len(trimmed(cells)) if len(cells) != 2 else 2
        if not filled:
            yield ["", ""]
        elif len(cells) <= max(columns or (1,)):
            lack = f"only {len(cells)} columns" if columns else f"no {mark!r} between the source and the target"
            raise InputError(path, f"has {lack}", number)
        elif filled > 2 and not columns:
            cause = f"has more than one {mark!r}, so {filled} columns; name the source's and the target's"
            raise InputError(path, f"{cause}, as in --columns 1 2", number)
        else:
            yield [cells[place].replace("\n", " ") for place in columns or (0, 1)]


def _at_bars(line: str) -> list[str]:
    sides = line.split(SEPARATOR)
    # Bars may be part of a token, and then only those that stand alone count.
    alone = re.split(r"(?<![^ \t])\|\|\|(?![^ \t])", line) if len(sides) > 2 else sides
    first, *others = alone if len(alone) > 1 else sides
    return [first, *(side.lstrip(BLANKS) for side in others)]


def _side_by_side(source: Path, target: Path, encoding: str) -> Iterator[list[str]]:
    sides = itertools.zip_longest(*(sentences(path, every_line(path, encoding)) for path in (source, target)))
    for number, (left, right) in enumerate(sides, 1):
        if left is None or right is None:
            if (left or right)[1].strip(BLANKS):
                longer, shorter = (source, target) if right is None else (target, source)
                raise InputError(longer, f"has no partner, since {shorter} ends before it", number)
        elif left[0] and right[0] and _digits(left[0]) != _digits(right[0]):
            cause = f"is sentence {right[0]}, but {source} has {left[0]} there; put both in the same order"
            raise InputError(target, cause, number)
        else:
            yield [left[1], right[1]]


def _digits(name: str) -> list[str]:
    """The numbers in a sentence's id. The rest of the id may name the language, and so differ between the sides."""
    return [part.lstrip("0") for part in re.findall("[0-9]+", name)]
