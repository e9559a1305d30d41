"""A class label for each row of a file of vectors. The empty string stands for no label."""

from pathlib import Path
from typing import Any

import numpy as np

from jgalign.io import columnar
from jgalign.io.archive import read_arrays
from jgalign.io.errors import InputError
from jgalign.io.streams import content_suffix
from jgalign.io.text import BLANKS, every_line, is_number
from jgalign.io.vectors import Table, read_table

ARRAY = "labels"


def read_labels(path: Path, names: list[str], max_rows: int | None = None, encoding: str = "utf-8") -> list[str]:
    """The labels of the rows with these `names`.

    The file is an `.npz` archive with an array `labels`, or text. Text has either a line for each row, or lines of a
    row's name, a tab and its label, in any order. `max_rows` is the limit under which the rows were read.
    """
    if content_suffix(path) == ".npz":
        return _one_a_row(path, _array_labels(path, ARRAY, max_rows), len(names))
    lines = list(every_line(path, encoding))
    if any(lines) and all("\t" in line for line in lines if line.strip(BLANKS)):
        return _by_name(path, lines, names)
    while len(lines) > len(names) and not lines[-1].strip(BLANKS):
        lines.pop()
    return _one_a_row(path, [line.strip(BLANKS) for line in lines[:max_rows]], len(names))


def read_label_column(path: Path, table: Table, column: str, max_rows: int | None = None, **options: Any) -> list[str]:
    """The labels in a column, or an array, of the file that `table` was read from. `options` are `read_table`'s."""
    if content_suffix(path) == ".npz":
        return _one_a_row(path, _array_labels(path, column, max_rows), len(table.words))
    if content_suffix(path) not in (".csv", ".tsv", *columnar.SUFFIXES):
        raise InputError(path, "has no named columns to take labels from; give them by --labels")
    try:
        labels = read_table(path, max_rows, id_column=column, repeats=True, **options).words
    except InputError as error:
        # The labels are read as if they were ids, so the reader's advice on --id-column does not apply.
        fault = str(error).partition("; give --id-column")[0]
        raise InputError("--label-column", fault) from None
    if all(map(is_number, labels)):
        numbers = np.array([label.replace(",", ".") for label in labels], np.float32)
        if (table.vectors == numbers[:, None]).all(axis=0).any():
            raise InputError(path, f"has its column {column!r} among the coordinates; name those by --vector-column")
    return labels


def _array_labels(path: Path, name: str, max_rows: int | None) -> list[str]:
    labels = read_arrays(path, [name], rows=max_rows)[name]
    if labels.ndim != 1 or labels.dtype.kind not in "USbiu":
        raise InputError(path, f"'{name}' must be a list of strings or integers, not {labels.dtype} {labels.shape}")
    return [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label) for label in labels.tolist()
    ]


def _by_name(path: Path, lines: list[str], names: list[str]) -> list[str]:
    labels: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        name, _, label = (part.strip(BLANKS) for part in line.partition("\t"))
        if labels.setdefault(name, label) != label:
            raise InputError(path, f"gives {name!r} a second label", number)
    if labels.keys().isdisjoint(names):
        raise InputError(path, f"labels none of the rows, whose first is named {names[0]!r}")
    return [labels.get(name, "") for name in names]


def _one_a_row(path: Path, labels: list[str], rows: int) -> list[str]:
    if len(labels) != rows:
        raise InputError(path, f"has {len(labels):,} labels for {rows:,} rows; give one a row, with no heading")
    return labels
