"""Embedding files, in the format that the file's name gives."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jgalign.io import tensors, word2gauss
from jgalign.io.archive import read_arrays
from jgalign.io.binary import read_binary, write_binary
from jgalign.io.errors import InputError
from jgalign.io.limits import check_size
from jgalign.io.streams import content_suffix, packed_afterwards, plain_name
from jgalign.io.text import numbered_lines
from jgalign.io.vec import Progress, parse_vec, write_vec

ARRAYS = ("vectors", "variances", "factors")
MAX_WORD_ARRAY_BYTES = 2**33
# The words that a format cannot hold. Other programs end a word of .vec and .bin at its first space.
NO_TOKEN = re.compile(r"\A\Z|[ \t\n\r\ud800-\udfff]")
NO_LINE = re.compile(r"\A\Z|\A[ \ufeff]| \Z|[\t\n\r\ud800-\udfff]")
UNWRITABLE = {
    ".tsv": NO_LINE,
    ".npy": NO_LINE,
    ".npz": re.compile(r"\x00\Z"),
    ".safetensors": re.compile(r"[\ud800-\udfff]"),
}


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

    def with_underscores(self, origin: Path) -> "Table":
        """The table with _ for every space in a word, as word2vec writes phrases. Messages name `origin`."""
        words, known = [word.replace(" ", "_") for word in self.words], dict[str, str]()
        for old, new in zip(self.words, words, strict=True):
            if known.setdefault(new, old) != old:
                raise InputError(origin, f"{known[new]!r} and {old!r} would both be written {new!r}; rename one")
        return self._replace(words=words)

    def lookup(self, words: list[str]) -> np.ndarray:
        """Each word's vector, or zeros where it has none."""
        known = self.rows()
        rows = np.array([known.get(word, -1) for word in words])
        return np.where(rows[:, None] >= 0, self.vectors[rows], np.float32(0))


def read_table(
    path: Path | str,
    max_words: int | None = None,
    encoding: str = "utf-8",
    *,
    words: Path | None = None,
    progress: Progress = lambda *_: None,
) -> Table:
    """Read a file in the format of its name; any other name is text. Of a repeated word, the first row counts.

    `max_words` reads only the first rows. `words` is the word list of a `.npy` or safetensors file.
    """
    path = Path(path)
    tokens, arrays = _read(path, max_words, encoding, words, progress)
    if not tokens:
        raise InputError(path, "holds no vectors")
    vectors, factors = _numbers(path, "vectors", arrays["vectors"], tokens), None
    check_size(path, *vectors.shape)
    variances = _variances(path, arrays["variances"], tokens, vectors.shape[1]) if "variances" in arrays else None
    if "factors" in arrays:
        factors = _numbers(path, "factors", arrays["factors"], tokens, axes=3)
        if factors.shape[1] != vectors.shape[1]:
            raise InputError(path, f"'factors' has shape {factors.shape}, but 'vectors' has {vectors.shape}")
    table, first = Table(tokens, vectors, variances, factors), dict[str, int]()
    for row, word in enumerate(tokens):
        first.setdefault(word, row)
    if duplicates := len(tokens) - len(first):
        return Table(list(first), *table.arrays(np.array(list(first.values()))))._replace(duplicates=duplicates)
    return table


def write_table(path: Path | str, table: Table) -> None:
    """Write in the format of the name; any other name is text. Only `.npz` and safetensors hold covariances."""
    path = Path(path)
    check_writable(path, table, path)
    suffix = plain_name(path).suffix.lower()
    arrays = {name: np.asarray(part) for name, part in zip(ARRAYS, table.arrays(), strict=True) if part is not None}
    if suffix == ".npz":
        with packed_afterwards(path) as plain, open(plain, "wb") as file:
            np.savez(file, allow_pickle=False, words=np.array(table.words), **arrays)
    elif suffix == ".safetensors":
        tensors.write_safetensors(path, table.words, arrays)
    elif suffix == ".npy":
        tensors.write_matrix(path, table.words, table.vectors)
    elif suffix == ".bin":
        write_binary(path, table.words, table.vectors)
    else:
        write_vec(path, table.words, table.vectors, tabs=suffix == ".tsv")


def files_of(path: Path, *, writing: bool = False) -> list[Path]:
    """The files that a table of this name is read from or written to, with `path` last."""
    listed = (".npy",) if writing else (".npy", ".safetensors")
    return [tensors.word_list(path), path] if plain_name(path).suffix.lower() in listed else [path]


def check_writable(origin: Path, table: Table, out: Path, *, whole: bool = False) -> None:
    """Refuse words of `origin` that would not be read back from `out` and, if `whole`, covariances that would not."""
    suffix = plain_name(out).suffix.lower()
    if out.name.lower().endswith(word2gauss.SUFFIXES):
        raise InputError(out, "word2gauss archives are only read; write .npz")
    if whole and table.gaussian and suffix not in (".npz", ".safetensors"):
        raise InputError(out, f"cannot hold the variances of {origin}; write .npz, or convert with --means-only")
    if suffix == ".npz" and 4 * len(table.words) * max(map(len, table.words), default=0) > MAX_WORD_ARRAY_BYTES:
        raise InputError(origin, "has a word too long for .npz, which gives every word that room; write .safetensors")
    fault = UNWRITABLE.get(suffix, NO_TOKEN)
    for row, word in enumerate(table.words, 1):
        if fault.search(word):
            advice = "pass --underscores, or write .tsv" if " " in word.strip() else "write .safetensors, or rename it"
            raise InputError(origin, f"word {row}, {word[:60]!r}, cannot stand in {out.name}; {advice}")


def _read(
    path: Path, rows: int | None, encoding: str, listed: Path | None, progress: Progress
) -> tuple[list[str], dict[str, np.ndarray]]:
    suffix = content_suffix(path)
    if suffix in (".npy", ".safetensors"):
        arrays, count, words = (
            (*tensors.read_matrix(path, rows), None)
            if suffix == ".npy"
            else tensors.read_safetensors(path, ARRAYS, rows)
        )
        return (tensors.read_words(path, count, encoding, listed) if listed or not words else words)[:rows], arrays
    if listed:
        raise InputError(path, "has words of its own; a word list goes with .npy and .safetensors")
    if suffix == ".npz":
        arrays = read_arrays(path, ("words", ARRAYS[0]), ARRAYS[1:], rows)
        return _strings(path, arrays["words"], encoding), arrays
    if path.name.lower().endswith(word2gauss.SUFFIXES):
        words, means, variances = word2gauss.read_word2gauss(path, rows)
        return words, {"vectors": means, "variances": variances}
    if suffix in (".bin", ".ftz"):
        words, vectors = read_binary(path, rows, encoding)
    else:
        words, vectors = parse_vec(path, numbered_lines(path, encoding), rows, progress)
    return words, {"vectors": vectors}


def _strings(path: Path, words: np.ndarray, encoding: str) -> list[str]:
    if words.ndim != 1 or words.dtype.kind not in "USiu":
        raise InputError(path, f"'words' must be a list of strings, not {_describe(words)}")
    try:
        return [word.decode(encoding) if isinstance(word, bytes) else str(word) for word in words.tolist()]
    except UnicodeDecodeError:
        raise InputError(path, f"'words' is not {encoding} text; give its --encoding") from None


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
    with np.errstate(over="ignore", invalid="ignore"):
        array = array.astype(np.float32, copy=False)
    _require(path, np.isfinite(array), words, f"a number in '{name}' that is not finite in float32")
    return array


def _require(path: Path, holds: np.ndarray, words: list[str], fault: str) -> None:
    if not holds.all():
        row = int(holds.reshape(len(words), -1).all(axis=1).argmin())
        raise InputError(path, f"word {row + 1}, {words[row]!r}, has {fault}")


def _describe(array: np.ndarray) -> str:
    return f"{array.dtype} of shape {array.shape}"
