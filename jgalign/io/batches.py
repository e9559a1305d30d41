"""Batches of rows, which readers yield and writers take, and the parsing of their numbers."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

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
# A reader calls this with the number of rows and the dimension, if the file states them before its first row, and with
# the line that does so, if any.
Announce = Callable[[int, int, int | None], None]


def gathered(path: Path, batches: Iterable[Batch]) -> Batch:
    """All batches as one. The buffers grow in place, so the numbers are never held twice."""
    words: list[str] = []
    buffers, last = dict[str, bytearray](), dict[str, np.ndarray]()
    batches = iter(batches)
    head = list(itertools.islice(batches, 2))
    if len(head) == 1:
        return head[0]
    for more, last in itertools.chain(head, batches):
        words.extend(more)
        check_size(path, len(words), last["vectors"].shape[1])
        for name, array in last.items():
            buffers.setdefault(name, bytearray()).extend(array.tobytes())
    return words, {name: np.frombuffer(buffers[name], a.dtype).reshape(-1, *a.shape[1:]) for name, a in last.items()}


def sliced(batch: Batch, rows: slice) -> Batch:
    """Some rows of a batch."""
    return batch[0][rows], {name: array[rows] for name, array in batch[1].items()}


def rebatched(path: Path, batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """The same rows in batches of `size`, of which only the last may be smaller."""
    parts, missing = list[Batch](), size
    for batch in batches:
        first = 0
        while first < len(batch[0]):
            parts.append(sliced(batch, slice(first, first + missing)))
            first, missing = first + missing, missing - len(parts[-1][0])
            if not missing:
                yield gathered(path, parts)
                parts, missing = [], size
    if parts:
        yield gathered(path, parts)


def spooled(batches: Iterable[Batch], file: IO[bytes]) -> Iterator[Batch]:
    """Batches of points, which this call consumes into a scratch `file`. The result reads them back."""
    count = 0
    for words, arrays in batches:
        file.write(json.dumps(words).encode() + b"\n")
        np.save(file, arrays["vectors"])
        count += 1
    file.seek(0)
    return ((json.loads(file.readline()), {"vectors": np.load(file)}) for _ in range(count))


def without_total(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The batches without a last row that is named like a total, and is the sum or the mean of the other rows."""
    count, total = 0, np.zeros(1)
    for batch, following in itertools.pairwise(itertools.chain(batches, [None])):
        assert batch is not None
        words, vectors = batch[0], batch[1]["vectors"]
        count += len(words)
        with np.errstate(invalid="ignore"):
            total = total + vectors.sum(axis=0, dtype=np.float64)
        if following is None and count > 3 and len(batch[1]) == 1 and TOTAL.fullmatch(words[-1]):
            last, is_mean = vectors[-1].astype(np.float64), words[-1].lower().startswith(("mean", "average"))
            with np.errstate(invalid="ignore"):
                expected = (total - last) / (count - 1 if is_mean else 1)
            if np.linalg.norm(last - expected) < TOTAL_TOLERANCE * np.linalg.norm(last):
                batch = sliced(batch, slice(-1))
        if batch[0]:
            yield batch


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
