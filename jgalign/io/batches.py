"""Batches of rows, which the readers of text and of Arrow yield, and the parsing of their numbers."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jgalign.io.errors import InputError
from jgalign.io.limits import check_size
from jgalign.io.text import has_decimal_commas, is_number

# The numbers in one batch. Only one batch's text is in memory beside the result.
BATCH_NUMBERS = 500_000
# Rows that are looked at to tell what each column holds.
SAMPLE_ROWS = 100
TOTAL = re.compile(
    r"(?i)(grand )?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|итого|合计|合計|all|mean|average|):?"
)
# A total that was rounded for display still lies this close to the sum, relative to its length.
TOTAL_TOLERANCE = 0.01
# A list as JSON, Python, NumPy, PyTorch or PostgreSQL prints it.
BRACKETED = re.compile(r"(?s)(?:\w+\()?[\[{]+(.*[^\]}])[\]}]+(?:[^\]}]*\))?")
NUMPY_SCALAR = re.compile(r"np\.\w+\(([^)]*)\)")

Progress = Callable[[str, int, int], None]
# Words, with their `vectors` and perhaps their `variances` and `factors`.
Batch = tuple[list[str], dict[str, np.ndarray]]


def gathered(path: Path, batches: Iterable[Batch], progress: Progress = lambda *_: None, expected: int = 0) -> Batch:
    """All batches as one, in float32. The buffers grow in place, so the numbers are never held twice."""
    words: list[str] = []
    buffers, shapes = dict[str, bytearray](), dict[str, tuple[int, ...]]()
    for more, arrays in batches:
        words.extend(more)
        check_size(path, len(words), arrays["vectors"].shape[1])
        for name, array in arrays.items():
            shapes[name] = array.shape[1:]
            with np.errstate(over="ignore"):
                buffers.setdefault(name, bytearray()).extend(array.astype(np.float32, copy=False).tobytes())
        if len(buffers["vectors"]) > 40 * BATCH_NUMBERS:
            progress(f"reading {path.name}", len(words), max(expected, len(words)))
    if words.count("") > 1:
        raise InputError(path, f"has no word in {words.count('')} of its rows")
    return words, {name: np.frombuffer(buffers[name], np.float32).reshape(-1, *shapes[name]) for name in buffers}


def without_total(table: Batch) -> Batch:
    """The table without a last row that is named like a total, and is the sum or the mean of the other rows."""
    words, arrays = table
    if len(words) > 3 and len(arrays) == 1 and TOTAL.fullmatch(words[-1]):
        others, last = arrays["vectors"][:-1], arrays["vectors"][-1].astype(np.float64)
        total = others.sum(axis=0, dtype=np.float64)
        expected = total / len(others) if words[-1].lower().startswith(("mean", "average")) else total
        if np.linalg.norm(last - expected) < TOTAL_TOLERANCE * np.linalg.norm(last):
            return words[:-1], {"vectors": others}
    return table


def parsed_batches(path: Path, rows: Iterator[tuple[int, str, str]], dimension: int) -> Iterator[Batch]:
    """Batches from each row's line number, word, and `dimension` numbers with one space between them."""
    decimal_commas = None
    while chunk := list(itertools.islice(rows, max(BATCH_NUMBERS // dimension, 1))):
        lines, words, texts = zip(*chunk, strict=True)
        if decimal_commas is None:
            decimal_commas = has_decimal_commas(" ".join(texts))
        if decimal_commas:
            # A point among decimal commas must not parse.
            texts = tuple(text.replace(".", "·").replace(",", ".") for text in texts)
        yield list(words), {"vectors": _parse(path, lines, texts)}


def cell_fields(cell: str) -> list[str]:
    """The numbers of a vector that is written in one cell, each still as text.

    >>> cell_fields("[0.5, -1]"), cell_fields("array([0.5  2. ], dtype=float32)")
    (['0.5', '-1'], ['0.5', '2.'])
    """
    inner = match[1] if (match := BRACKETED.fullmatch(cell.strip())) else cell
    if "np." in inner:
        inner = NUMPY_SCALAR.sub(r"\1", inner)
    # Where spaces alone set the first numbers apart, any comma is a decimal mark.
    return inner.split() if re.search(r"[\d.]\s+[-\d.]", inner[:200]) else [each.strip() for each in inner.split(",")]


def is_vector(cell: str) -> bool:
    """Whether a cell holds a list of numbers: one in brackets, or several without."""
    fields = cell_fields(cell)
    return (len(fields) > 1 or cell.startswith("[")) and not is_number(cell) and all(map(is_number, fields[:2]))


def _parse(path: Path, lines: Sequence[int], texts: Sequence[str]) -> np.ndarray:
    try:
        vectors = np.loadtxt(texts, np.float32, delimiter=" ", comments=None, ndmin=2, quotechar='"')
    except ValueError:
        if len(texts) > 1:
            return np.concatenate([_parse(path, [line], [text]) for line, text in zip(lines, texts, strict=True)])
        culprit = next((field for field in texts[0].split(" ") if "," in field or not is_number(field)), texts[0])
        advice = ""
        if is_number(culprit.replace("·", ".")):
            advice = "; use one decimal mark, and none for thousands"
        elif culprit == "...":
            advice = "; the vector was shortened when it was printed, so save it again as a list, with tolist()"
        raise InputError(path, f"{culprit.replace('·', '.')[:40]!r} is not a number{advice}", lines[0]) from None
    finite = np.isfinite(vectors).all(axis=1)
    if not finite.all():
        raise InputError(path, "holds a number that is not finite in float32", lines[int(finite.argmin())])
    return vectors
