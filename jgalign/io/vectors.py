"""Embedding files, in the format that the file's name gives."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from jgalign.io.archive import read_arrays
from jgalign.io.errors import InputError
from jgalign.io.vec import read_vec, unwritable, write_vec


class Table(NamedTuple):
    """Distinct words with their float32 vectors and, for Gaussians, variances.

    `duplicates` counts the rows of the file that were left out because their word had come before.
    """

    words: list[str]
    vectors: np.ndarray
    variances: np.ndarray | None = None
    duplicates: int = 0

    def rows(self) -> dict[str, int]:
        """Each word's row."""
        return {word: row for row, word in enumerate(self.words)}


def read_table(path: Path | str) -> Table:
    """Read a `.npz` archive, or text under any other name. Of a repeated word, the first row counts."""
    path = Path(path)
    words, vectors, variances = _read_npz(path) if is_archive(path) else (*read_vec(path), None)
    if not words:
        raise InputError(path, "holds no vectors")
    first: dict[str, int] = {}
    for row, word in enumerate(words):
        first.setdefault(word, row)
    if len(first) < len(words):
        kept = list(first.values())
        vectors, variances = vectors[kept], None if variances is None else variances[kept]
    return Table(list(first), vectors, variances, len(words) - len(first))


def write_table(path: Path | str, table: Table) -> None:
    """Write a `.npz` archive, or text under any other name. Text has no place for variances."""
    path = Path(path)
    if not is_archive(path):
        check_writable_as_text(path, table)
        write_vec(path, table.words, table.vectors)
        return
    variances = {} if table.variances is None else {"variances": table.variances}
    with open(path, "wb") as file:
        np.savez(file, allow_pickle=False, words=np.array(table.words), vectors=table.vectors, **variances)


def is_archive(path: Path) -> bool:
    """Whether the name says `.npz`."""
    return path.suffix.lower() == ".npz"


def check_writable_as_text(path: Path, table: Table) -> None:
    """Refuse, in the name of `path`, a table with a word that a line of text cannot hold."""
    for row, word in enumerate(table.words, 1):
        if unwritable(word):
            raise InputError(path, f"word {row}, {word!r}, cannot stand in a text file of vectors; rename it")


def _read_npz(path: Path) -> tuple[list[str], np.ndarray, np.ndarray | None]:
    arrays = read_arrays(path, ("words", "vectors"), ("variances",))
    if arrays["words"].ndim != 1 or arrays["words"].dtype.kind not in "Uiu":
        raise InputError(path, f"'words' must be a list of strings, not {_describe(arrays['words'])}")
    words = [str(word) for word in arrays["words"].tolist()]
    vectors = _numbers(path, "vectors", arrays["vectors"], words)
    if "variances" not in arrays:
        return words, vectors, None
    variances = arrays["variances"]
    variances = _numbers(path, "variances", variances[:, None] if variances.ndim == 1 else variances, words)
    if variances.shape[1] not in (1, vectors.shape[1]):
        raise InputError(path, f"'variances' has {variances.shape[1]} columns, but 'vectors' has {vectors.shape[1]}")
    _require(path, variances > 0, words, "a variance that is not positive")
    return words, vectors, variances


def _numbers(path: Path, name: str, array: np.ndarray, words: list[str]) -> np.ndarray:
    if array.ndim != 2 or len(array) != len(words) or not array.shape[1] or array.dtype.kind not in "fiu":
        raise InputError(
            path, f"'{name}' must be numbers, a row for each of {len(words)} words, not {_describe(array)}"
        )
    with np.errstate(over="ignore"):
        array = array.astype(np.float32, copy=False)
    _require(path, np.isfinite(array), words, f"a number in '{name}' that is not finite in float32")
    return array


def _require(path: Path, holds: np.ndarray, words: list[str], fault: str) -> None:
    if not holds.all():
        row = int(holds.all(axis=1).argmin())
        raise InputError(path, f"word {row + 1}, {words[row]!r}, has {fault}")


def _describe(array: np.ndarray) -> str:
    return f"{array.dtype} of shape {array.shape}"
