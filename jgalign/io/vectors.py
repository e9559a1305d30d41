"""Embedding files, in the format that the file's name gives."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jgalign.io import word2gauss
from jgalign.io.archive import read_arrays
from jgalign.io.errors import InputError
from jgalign.io.vec import read_vec, unwritable, write_vec

ARRAYS = ("vectors", "variances", "factors")


class Table(NamedTuple):
    """Distinct words with the float32 arrays of an `Embedding`.

    `duplicates` counts the rows of the file that were left out because their word had come before.
    """

    words: list[str]
    vectors: np.ndarray
    variances: np.ndarray | None = None
    factors: np.ndarray | None = None
    duplicates: int = 0

    @property
    def gaussian(self) -> bool:
        """Whether the words have covariances."""
        return self.variances is not None or self.factors is not None

    def arrays(self, rows: np.ndarray | slice = slice(None)) -> list[Any]:
        """The vectors, variances and factors of some words, with None for those that the table lacks."""
        return [None if part is None else part[rows] for part in (self.vectors, self.variances, self.factors)]

    def rows(self) -> dict[str, int]:
        """Each word's row."""
        return {word: row for row, word in enumerate(self.words)}

    def lookup(self, words: list[str]) -> np.ndarray:
        """Each word's vector, or zeros where it has none."""
        known = self.rows()
        rows = np.array([known.get(word, -1) for word in words])
        return np.where(rows[:, None] >= 0, self.vectors[rows], np.float32(0))


def read_table(path: Path | str) -> Table:
    """Read a `.npz` or word2gauss archive, or text under any other name. Of a repeated word, the first row counts."""
    path = Path(path)
    if is_archive(path):
        table = _read_npz(path)
    elif path.name.lower().endswith(word2gauss.SUFFIXES):
        words, means, variances = word2gauss.read_word2gauss(path)
        table = Table(words, means, _variances(path, variances, words, means.shape[1]))
    else:
        table = Table(*read_vec(path))
    if not table.words:
        raise InputError(path, "holds no vectors")
    first: dict[str, int] = {}
    for row, word in enumerate(table.words):
        first.setdefault(word, row)
    if duplicates := len(table.words) - len(first):
        return Table(list(first), *table.arrays(np.array(list(first.values()))))._replace(duplicates=duplicates)
    return table


def write_table(path: Path | str, table: Table) -> None:
    """Write a `.npz` archive, or text under any other name. Text has no place for covariances."""
    path = Path(path)
    if not is_archive(path):
        check_writable_as_text(path, table)
        write_vec(path, table.words, table.vectors)
        return
    arrays = {name: part for name, part in zip(ARRAYS, table.arrays(), strict=True) if part is not None}
    with open(path, "wb") as file:
        np.savez(file, allow_pickle=False, words=np.array(table.words), **arrays)


def is_archive(path: Path) -> bool:
    """Whether the name says `.npz`."""
    return path.suffix.lower() == ".npz"


def check_writable_as_text(path: Path, table: Table) -> None:
    """Refuse, in the name of `path`, a table with a word that a line of text cannot hold."""
    for row, word in enumerate(table.words, 1):
        if unwritable(word):
            raise InputError(path, f"word {row}, {word!r}, cannot stand in a text file of vectors; rename it")


def _read_npz(path: Path) -> Table:
    arrays = read_arrays(path, ("words", ARRAYS[0]), ARRAYS[1:])
    if arrays["words"].ndim != 1 or arrays["words"].dtype.kind not in "Uiu":
        raise InputError(path, f"'words' must be a list of strings, not {_describe(arrays['words'])}")
    words = [str(word) for word in arrays["words"].tolist()]
    vectors, factors = _numbers(path, "vectors", arrays["vectors"], words), None
    variances = _variances(path, arrays["variances"], words, vectors.shape[1]) if "variances" in arrays else None
    if "factors" in arrays:
        factors = _numbers(path, "factors", arrays["factors"], words, axes=3)
        if factors.shape[1] != vectors.shape[1]:
            raise InputError(path, f"'factors' has shape {factors.shape}, but 'vectors' has {vectors.shape}")
    return Table(words, vectors, variances, factors)


def _variances(path: Path, array: np.ndarray, words: list[str], dimension: int) -> np.ndarray:
    variances = _numbers(path, "variances", array[:, None] if array.ndim == 1 else array, words)
    if variances.shape[1] not in (1, dimension):
        raise InputError(path, f"'variances' has {variances.shape[1]} columns, but 'vectors' has {dimension}")
    _require(path, variances > 0, words, "a variance that is not positive")
    return variances


def _numbers(path: Path, name: str, array: np.ndarray, words: list[str], axes: int = 2) -> np.ndarray:
    if array.ndim != axes or len(array) != len(words) or 0 in array.shape[1:] or array.dtype.kind not in "fiu":
        shape = f"a {'row' if axes == 2 else 'matrix'} for each of {len(words)} words"
        raise InputError(path, f"'{name}' must be numbers, {shape}, not {_describe(array)}")
    with np.errstate(over="ignore"):
        array = array.astype(np.float32, copy=False)
    _require(path, np.isfinite(array), words, f"a number in '{name}' that is not finite in float32")
    return array


def _require(path: Path, holds: np.ndarray, words: list[str], fault: str) -> None:
    if not holds.all():
        row = int(holds.reshape(len(words), -1).all(axis=1).argmin())
        raise InputError(path, f"word {row + 1}, {words[row]!r}, has {fault}")


def _describe(array: np.ndarray) -> str:
    return f"{array.dtype} of shape {array.shape}"
