"""Embedding files, in the format that the file's name gives."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jgalign.io import columnar, tensors, word2gauss
from jgalign.io.archive import read_arrays, write_arrays
from jgalign.io.batches import Batch, Progress, gathered, without_total
from jgalign.io.binary import read_binary, write_binary
from jgalign.io.delimited import read_text, write_delimited
from jgalign.io.errors import InputError
from jgalign.io.layout import Choice
from jgalign.io.limits import check_size
from jgalign.io.lookup import finder
from jgalign.io.output import staged_file
from jgalign.io.streams import NOT_TEXT, content_suffix, plain_name
from jgalign.io.vec import write_vec

ARRAYS = ("vectors", "variances", "factors")
# An array of strings gives every word the room of the longest. Past both of these, words are kept as JSON.
MAX_PADDED_WORD, MAX_PADDED_CHARACTERS = 256, 2**22
# The words that a format cannot hold. Other programs end a word of .vec and .bin at its first space.
NO_TOKEN = re.compile(r"[ \t\n\r\ud800-\udfff]")
NO_LINE = re.compile(r"\A[ \ufeff]| \Z|[\t\n\r\ud800-\udfff]")
UNWRITABLE = {
    ".tsv": NO_LINE,
    ".csv": NO_LINE,
    ".npy": NO_LINE,
    ".npz": re.compile(r"\x00\Z"),
    **dict.fromkeys((".safetensors", *columnar.SUFFIXES), re.compile(r"[\ud800-\udfff]")),
}
WRITERS = {".npy": tensors.write_matrix, ".bin": write_binary, ".tsv": write_delimited, ".csv": write_delimited}
HOLD_COVARIANCES = (".npz", ".safetensors", *columnar.SUFFIXES)
# Other programs would take a file of such a name for their own format, so it never gets word2vec text.
FOREIGN = tuple(
    ".7z .ann .avro .br .bson .bvecs .cbor .ckpt .db .docx .dta .duckdb .faiss .fbin .ftz .fvecs .gguf .h5 .h5ad .hdf "
    ".hdf5 .htm .html .ivecs .joblib .json .kv .lance .loom .lz4 .lzma .magnitude .mat .msgpack .mtx .nc .ods .onnx "
    ".orc .pb .pdf .pickle .pkl .png .pt .pth .rar .rda .rdata .rds .sav .sql .sqlite .sqlite3 .svg .tar .tfrecord "
    ".tgz .toml .xls .xlsb .xlsm .xlsx .xml .yaml .yml .zarr".split()
)


class Table(NamedTuple):
    """Words with the float32 arrays of an `Embedding`.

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

    def distinct(self) -> "Table":
        """The table with only the first row of a repeated word."""
        first = dict[str, int]()
        for row, word in enumerate(self.words):
            first.setdefault(word, row)
        if duplicates := len(self.words) - len(first):
            kept = Table(list(first), *self.arrays(np.array(list(first.values()))))
            return kept._replace(duplicates=self.duplicates + duplicates)
        return self

    def with_underscores(self, origin: Path) -> "Table":
        """The table with _ for every space in a word, as word2vec writes phrases. Messages name `origin`."""
        words, known = [word.replace(" ", "_") for word in self.words], dict[str, str]()
        for old, new in zip(self.words, words, strict=True):
            if known.setdefault(new, old) != old:
                raise InputError(origin, f"{known[new]!r} and {old!r} would both be written {new!r}; rename one")
        return self._replace(words=words)

    def lookup(self, words: list[str], *, exact: bool = False) -> np.ndarray:
        """Each word's vector, or zeros where it has none; see `finder`."""
        rows = np.array([-1 if row is None else row for row in map(finder(self.words, exact=exact), words)])
        return np.where(rows[:, None] >= 0, self.vectors[rows], np.float32(0))


def read_table(
    path: Path | str,
    max_words: int | None = None,
    encoding: str = "utf-8",
    *,
    words: Path | None = None,
    tensor: Sequence[str] | str = (),
    id_column: Sequence[str] | str = (),
    vector_column: Sequence[str] | str = (),
    repeats: bool = False,
    progress: Progress = lambda *_: None,
) -> Table:
    """Read a file in the format of its name; any other name is text.

    Args:
        path: The file.
        max_words: Read only the first rows.
        encoding: That of its text, perhaps with an error handler, as in "utf-8:replace".
        words: The word list of a file that holds only numbers.
        tensor: The name of the matrix in a safetensors file, or some names to try in turn.
        id_column: The name of a table's column of words or ids, or some names to try in turn.
        vector_column: The same for its column of vectors. Where each coordinate has a column, their names or a
            pattern such as "dim_*".
        repeats: Keep every row of a repeated word, and not just the first.
        progress: Called with a stage's name, the rows read and the rows there are.
    """
    path = Path(path)
    choice = Choice(_names(id_column), _names(vector_column), listed=words is not None)
    tokens, arrays = _read(path, max_words, encoding, words, _names(tensor), choice, progress)
    if not tokens:
        raise InputError(path, "holds no vectors")
    vectors, factors = _numbers(path, "vectors", arrays["vectors"], tokens), None
    check_size(path, *vectors.shape)
    variances = _variances(path, arrays["variances"], tokens, vectors.shape[1]) if "variances" in arrays else None
    if "factors" in arrays:
        factors = _numbers(path, "factors", arrays["factors"], tokens, axes=3)
        if factors.shape[1] != vectors.shape[1]:
            raise InputError(path, f"'factors' has shape {factors.shape}, but 'vectors' has {vectors.shape}")
    table = Table(tokens, vectors, variances, factors)
    return table if repeats else table.distinct()


def write_table(path: Path | str, table: Table, *, one_cell: bool = False) -> None:
    """Write in the format of the name. A name of another program's format is refused, and any other is text.

    Only `.npz`, safetensors, Parquet, Arrow and JSON Lines hold covariances. With `one_cell`, a `.csv` or `.tsv` file
    has each vector in one cell.
    """
    path = Path(path)
    check_format(path, one_cell=one_cell)
    check_writable(path, table, path)
    suffix = plain_name(path).suffix.lower()
    arrays = {name: np.asarray(part) for name, part in zip(ARRAYS, table.arrays(), strict=True) if part is not None}
    if suffix == ".npz":
        write_arrays(path, _word_array(table.words) | arrays)
        return
    with staged_file(path, files_of(path, writing=True)[:-1]) as scratch:
        if suffix == ".safetensors":
            tensors.write_safetensors(scratch, table.words, arrays)
        elif suffix in columnar.SUFFIXES:
            columnar.write_batches(scratch, suffix, columnar.in_batches(table.words, arrays))
        elif one_cell:
            write_delimited(scratch, table.words, table.vectors, one_cell=True)
        else:
            WRITERS.get(suffix, write_vec)(scratch, table.words, table.vectors)


def _word_array(words: list[str]) -> dict[str, np.ndarray]:
    longest = max(map(len, words), default=0)
    if longest > MAX_PADDED_WORD and longest * len(words) > MAX_PADDED_CHARACTERS:
        return {"words_json": np.array(json.dumps(words).encode())}
    return {"words": np.array(words)}


def files_of(path: Path, *, writing: bool = False) -> list[Path]:
    """The files that a table of this name is read from or written to, with `path` last."""
    listed = (".npy",) if writing else (".npy", ".safetensors")
    return [tensors.word_list(path), path] if plain_name(path).suffix.lower() in listed else [path]


def check_format(out: Path, *, one_cell: bool = False) -> None:
    """Refuse a name whose format cannot be written. Commands call this before they read anything."""
    suffix = plain_name(out).suffix.lower()
    if suffix in FOREIGN:
        formats = ".vec, .tsv, .csv, .bin, .npz, .npy, .safetensors, .parquet, .arrow or .jsonl"
        raise InputError(out, f"jgalign does not write {suffix} files; name it {formats}")
    if one_cell and suffix not in (".csv", ".tsv", *columnar.SUFFIXES):
        raise InputError(out, "has no cells; --one-cell goes with a name in .csv or .tsv")
    if suffix in (*columnar.PARQUET, *columnar.ARROW):
        columnar.check_installed(out)


def check_text_name(out: Path, *, json_lines: bool = False) -> None:
    """Refuse a name that promises another format, for an output that is plain text or, if so marked, JSON Lines."""
    suffix = plain_name(out).suffix.lower()
    if json_lines and suffix in (".json", *columnar.JSON_LINES):
        return
    if suffix in (*FOREIGN, *columnar.SUFFIXES, ".vec", ".bin", ".npy", ".npz", ".safetensors"):
        raise InputError(out, f"this output is text, and cannot be written as {suffix}; name it .txt or .tsv")


def check_writable(origin: Path, table: Table, out: Path, *, whole: bool = False) -> None:
    """Refuse words of `origin` that would not be read back from `out` and, if `whole`, covariances that would not."""
    suffix = plain_name(out).suffix.lower()
    if whole and table.gaussian and suffix not in HOLD_COVARIANCES:
        raise InputError(out, f"cannot hold the variances of {origin}; write .npz, or convert with --means-only")
    fault = UNWRITABLE.get(suffix, NO_TOKEN)
    for row, word in enumerate(table.words, 1):
        if fault.search(word):
            advice = "write .safetensors or .parquet, or rename it"
            if " " in word.strip() and not NO_LINE.search(word):
                advice = "pass --underscores, or write .tsv"
            raise InputError(origin, f"word {row}, {word[:60]!r}, cannot stand in {out.name}; {advice}")


def _names(given: Sequence[str] | str) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _read(
    path: Path,
    rows: int | None,
    encoding: str,
    listed: Path | None,
    chosen: Sequence[str],
    choice: Choice,
    progress: Progress,
) -> Batch:
    suffix = content_suffix(path)
    if suffix in (".npy", ".safetensors"):
        arrays, count, words = (
            (*tensors.read_matrix(path, rows), None)
            if suffix == ".npy"
            else tensors.read_safetensors(path, ARRAYS, rows, chosen)
        )
        return (tensors.read_words(path, count, encoding, listed) if listed or not words else words)[:rows], arrays
    archive = path.name.lower().endswith(word2gauss.SUFFIXES)
    if listed and (archive or suffix in (".npz", ".bin", ".ftz")):
        raise InputError(path, "has words of its own; a word list goes with a file that holds only numbers")
    if suffix == ".npz":
        arrays = read_arrays(path, ARRAYS[:1], ("words", "words_json", *ARRAYS[1:]), rows)
        return _strings(path, arrays, encoding)[:rows], arrays
    if archive:
        words, means, variances = word2gauss.read_word2gauss(path, rows)
        return words, {"vectors": means, "variances": variances}
    if suffix in (".bin", ".ftz"):
        words, vectors = read_binary(path, rows, encoding)
        return words, {"vectors": vectors}
    # A word list is checked against the number of all rows.
    limit = None if listed else rows
    if suffix in columnar.SUFFIXES:
        batches = columnar.read_batches(path, suffix, encoding, limit, choice)
        words, arrays = without_total(gathered(path, batches, progress))
    else:
        words, arrays = read_text(path, encoding, limit, choice, progress)
    words = tensors.read_words(path, len(words), encoding, listed) if listed else words
    return words[:rows], {name: array[:rows] for name, array in arrays.items()}


def _strings(path: Path, arrays: dict[str, np.ndarray], encoding: str) -> list[str]:
    if "words" not in arrays:
        try:
            return list(map(str, json.loads(arrays["words_json"].item())))
        except (KeyError, ValueError, TypeError):
            raise InputError(path, "has no array named 'words'; add one, or save the matrix as .npy") from None
    words = arrays["words"]
    if words.ndim != 1 or words.dtype.kind not in "USiu":
        raise InputError(path, f"'words' must be a list of strings, not {_describe(words)}")
    try:
        return [word.decode(*encoding.split(":")) if isinstance(word, bytes) else str(word) for word in words.tolist()]
    except UnicodeDecodeError:
        raise InputError(path, f"'words' is not {encoding} text; {NOT_TEXT}") from None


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
