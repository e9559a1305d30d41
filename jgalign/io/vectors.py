"""Embedding files, in the format that the file's name gives."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jgalign.io import columnar, tensors, word2gauss
from jgalign.io.archive import read_arrays, write_arrays
from jgalign.io.batches import BATCH_NUMBERS, Announce, Batch, Progress, gathered, sliced, without_total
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
WRITERS: dict[str, Callable[[Path, Iterable[Batch]], None]] = {
    ".npy": tensors.write_matrix,
    ".bin": write_binary,
    ".tsv": write_delimited,
    ".csv": write_delimited,
}
HOLD_COVARIANCES = (".npz", ".safetensors", *columnar.SUFFIXES)
# The formats that store the type of their numbers. All others hold float32.
HOLD_TYPES = (".npy", ".npz", ".safetensors", *columnar.PARQUET, *columnar.ARROW)
# Progress is reported only for a file with more numbers than this.
QUICK_NUMBERS = 10 * BATCH_NUMBERS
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

    @staticmethod
    def of(batch: Batch) -> "Table":
        """The table of a batch."""
        words, arrays = batch
        return Table(words, arrays["vectors"], arrays.get("variances"), arrays.get("factors"))

    @property
    def gaussian(self) -> bool:
        """Whether the words have covariances."""
        return self.variances is not None or self.factors is not None

    def arrays(self, rows: np.ndarray | slice = slice(None)) -> list[Any]:
        """The vectors, variances and factors of some words, with None for those that the table lacks."""
        return [None if part is None else part[rows] for part in (self.vectors, self.variances, self.factors)]

    def batch(self) -> Batch:
        """The words, and the arrays that the table has, by name."""
        named = zip(ARRAYS, self.arrays(), strict=True)
        return self.words, {name: np.asarray(part) for name, part in named if part is not None}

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

    def with_underscores(self, origin: Path, originals: dict[str, str] | None = None) -> "Table":
        """The table with _ for every space in a word, as word2vec writes phrases. Messages name `origin`.

        Two words that would become the same are refused. To check that across batches, give each the same `originals`.
        """
        words, originals = [word.replace(" ", "_") for word in self.words], {} if originals is None else originals
        for old, new in zip(self.words, words, strict=True):
            if "_" in new and originals.setdefault(new, old) != old:
                raise InputError(origin, f"{originals[new]!r} and {old!r} would both be written {new!r}; rename one")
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
    names: dict[str, Any] = {"tensor": tensor, "id_column": id_column, "vector_column": vector_column}
    batches = read_batches(path, max_words, encoding, words=words, whole=True, progress=progress, **names)
    table = Table.of(gathered(path, batches))
    return table if repeats else table.distinct()


def read_batches(
    path: Path,
    max_words: int | None = None,
    encoding: str = "utf-8",
    *,
    words: Path | None = None,
    tensor: Sequence[str] | str = (),
    id_column: Sequence[str] | str = (),
    vector_column: Sequence[str] | str = (),
    whole: bool = False,
    stage: str = "reading",
    progress: Progress = lambda *_: None,
) -> Iterator[Batch]:
    """Every row of a file, checked and in float32, a batch at a time. The options are those of `read_table`.

    A fault in the file may be raised after any batch, even the last. `.npz`, safetensors and word2gauss files come as
    one batch. `whole` says that the caller will keep all rows, so that the limits on a table's size apply. `stage`
    is what `progress` calls the work.
    """
    done = expected = 0

    def announce(rows: int, dimension: int, line: int | None) -> None:
        nonlocal expected
        expected = rows
        check_size(path, rows if whole else 0, dimension, line)

    choice = Choice(_names(id_column), _names(vector_column), listed=words is not None)
    for tokens, arrays in _read(path, max_words, encoding, words, _names(tensor), choice, announce):
        if not tokens:
            continue
        arrays = _checked(_Rows(path, tokens, done), arrays)
        done, dimension = done + len(tokens), arrays["vectors"].shape[1]
        check_size(path, done if whole else 0, dimension)
        if done * dimension > QUICK_NUMBERS:
            progress(f"{stage} {path.name}", done, max(expected, done))
        yield tokens, arrays
    if not done:
        raise InputError(path, "holds no vectors")


def write_table(path: Path | str, table: Table, *, one_cell: bool = False) -> None:
    """Write in the format of the name. A name of another program's format is refused, and any other is text.

    Only `.npz`, safetensors, Parquet, Arrow and JSON Lines hold covariances. With `one_cell`, a `.csv` or `.tsv` file
    has each vector in one cell.
    """
    path = Path(path)
    check_format(path, one_cell=one_cell)
    check_writable(path, table, path)
    words, arrays = table.batch()
    if plain_name(path).suffix.lower() in columnar.SUFFIXES:
        arrays = {name: array.astype(np.float32, copy=False) for name, array in arrays.items()}
    write_batches(path, [(words, arrays)], one_cell=one_cell)


def write_batches(path: Path, batches: Iterable[Batch], *, one_cell: bool = False) -> None:
    """Write rows that `check_format` and `check_writable` allow, whole or not at all.

    Only one batch is in memory at a time, except for `.npz` and safetensors.
    """
    suffix = plain_name(path).suffix.lower()
    with staged_file(path, files_of(path, writing=True)[:-1]) as scratch:
        if suffix == ".npz":
            words, arrays = gathered(path, batches)
            write_arrays(scratch, _word_array(words) | arrays)
        elif suffix == ".safetensors":
            words, arrays = gathered(path, batches)
            tensors.write_safetensors(scratch, arrays, words)
        elif suffix in columnar.SUFFIXES:
            columnar.write_batches(scratch, suffix, batches)
        elif one_cell:
            write_delimited(scratch, batches, one_cell=True)
        else:
            WRITERS.get(suffix, write_vec)(scratch, batches)


def _word_array(words: list[str]) -> dict[str, np.ndarray]:
    longest = max(map(len, words), default=0)
    if longest > MAX_PADDED_WORD and longest * len(words) > MAX_PADDED_CHARACTERS:
        return {"words_json": np.array(json.dumps(words).encode())}
    return {"words": np.array(words)}


def files_of(path: Path, *, writing: bool = False) -> list[Path]:
    """The files that a table of this name is read from or written to, with `path` last."""
    listed = (".npy",) if writing else (".npy", ".safetensors")
    return [tensors.word_list(path), path] if plain_name(path).suffix.lower() in listed else [path]


def check_format(out: Path, *, one_cell: bool = False, dtype: str = "float32") -> None:
    """Refuse a name whose format cannot be written. Commands call this before they read anything."""
    suffix = plain_name(out).suffix.lower()
    if suffix in FOREIGN:
        formats = ".vec, .tsv, .csv, .bin, .npz, .npy, .safetensors, .parquet, .arrow or .jsonl"
        raise InputError(out, f"jgalign does not write {suffix} files; name it {formats}")
    if one_cell and suffix not in (".csv", ".tsv", *columnar.SUFFIXES):
        raise InputError(out, "has no cells; --one-cell goes with a name in .csv or .tsv")
    if dtype != "float32" and suffix not in HOLD_TYPES:
        raise InputError(out, f"cannot hold {dtype}; name it .npy, .npz, .safetensors, .parquet or .arrow")
    if suffix in (*columnar.PARQUET, *columnar.ARROW):
        columnar.check_installed(out)


def check_text_name(out: Path, *, json_lines: bool = False) -> None:
    """Refuse a name that promises another format, for an output that is plain text or, if so marked, JSON Lines."""
    suffix = plain_name(out).suffix.lower()
    if json_lines and suffix in (".json", *columnar.JSON_LINES):
        return
    if suffix in (*FOREIGN, *columnar.SUFFIXES, ".vec", ".bin", ".npy", ".npz", ".safetensors"):
        raise InputError(out, f"this output is text, and cannot be written as {suffix}; name it .txt or .tsv")


def check_writable(origin: Path, table: Table, out: Path, *, whole: bool = False, done: int = 0) -> None:
    """Refuse words of `origin` that would not be read back from `out` and, if `whole`, covariances that would not.

    `done` is the number of rows of `origin` that came before the table.
    """
    suffix = plain_name(out).suffix.lower()
    if whole and table.gaussian and suffix not in HOLD_COVARIANCES:
        raise InputError(out, f"cannot hold the variances of {origin}; write .npz, or convert with --means-only")
    fault = UNWRITABLE.get(suffix, NO_TOKEN)
    for row, word in enumerate(table.words, done + 1):
        if fault.search(word):
            advice = "write .safetensors or .parquet, or rename it"
            if " " in word.strip() and not NO_LINE.search(word):
                advice = "pass --underscores, or write .tsv"
            raise InputError(origin, f"row {row}, {word[:60]!r}, cannot stand in {out.name}; {advice}")


def _names(given: Sequence[str] | str) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _read(
    path: Path,
    rows: int | None,
    encoding: str,
    listed: Path | None,
    chosen: Sequence[str],
    choice: Choice,
    announce: Announce,
) -> Iterable[Batch]:
    suffix = content_suffix(path)
    if suffix == ".npy":
        return tensors.read_matrix(path, rows, encoding, listed, announce)
    if suffix == ".safetensors":
        arrays, count, words = tensors.read_safetensors(path, ARRAYS, rows, chosen)
        return [((tensors.read_words(path, count, encoding, listed) if listed or not words else words)[:rows], arrays)]
    archive = path.name.lower().endswith(word2gauss.SUFFIXES)
    if listed and (archive or suffix in (".npz", ".bin", ".ftz")):
        raise InputError(path, "has words of its own; a word list goes with a file that holds only numbers")
    if suffix == ".npz":
        arrays = read_arrays(path, ARRAYS[:1], ("words", "words_json", *ARRAYS[1:]), rows)
        return [(_strings(path, arrays, encoding)[:rows], arrays)]
    if archive:
        words, means, variances = word2gauss.read_word2gauss(path, rows)
        return [(words, {"vectors": means, "variances": variances})]
    if suffix in (".bin", ".ftz"):
        return read_binary(path, rows, encoding, announce)
    # A word list is checked against the number of all rows.
    limit = None if listed else rows
    if suffix in columnar.SUFFIXES:
        batches = without_total(columnar.read_batches(path, suffix, encoding, limit, choice, announce))
    else:
        batches = read_text(path, encoding, limit, choice, announce)
    batches = _named(path, batches)
    if not listed:
        return batches
    words, arrays = gathered(path, batches)
    return [sliced((tensors.read_words(path, len(words), encoding, listed), arrays), slice(rows))]


def _named(path: Path, batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same batches. After the last, several empty ids are refused. One is allowed: gensim writes that token."""
    empty = 0
    for batch in batches:
        empty += batch[0].count("")
        yield batch
    if empty > 1:
        raise InputError(path, f"has no word or id in {empty} of its rows")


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


class _Rows(NamedTuple):
    """Where a batch comes from, for messages: its file, its words, and the number of rows before it."""

    path: Path
    words: list[str]
    done: int


def _checked(rows: _Rows, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A batch's arrays in float32, if they are finite and their shapes fit together."""
    vectors = _numbers(rows, "vectors", arrays["vectors"])
    checked, dimension = {"vectors": vectors}, vectors.shape[1]
    if (variances := arrays.get("variances")) is not None:
        variances = _numbers(rows, "variances", variances[:, None] if variances.ndim == 1 else variances)
        if variances.shape[1] not in (1, dimension):
            raise InputError(rows.path, f"'variances' has {variances.shape[1]} columns, but 'vectors' has {dimension}")
        _require(rows, variances > 0, "a variance that is not positive")
        checked["variances"] = variances
    if "factors" in arrays:
        factors = checked["factors"] = _numbers(rows, "factors", arrays["factors"], axes=3)
        if factors.shape[1] != dimension:
            raise InputError(rows.path, f"'factors' has shape {factors.shape}, but 'vectors' has {vectors.shape}")
    return checked


def _numbers(rows: _Rows, name: str, array: np.ndarray, axes: int = 2) -> np.ndarray:
    if array.ndim != axes or len(array) != len(rows.words) or 0 in array.shape[1:] or array.dtype.kind not in "fiu":
        shape = f"a {'row' if axes == 2 else 'matrix'} for each of {len(rows.words)} words or ids"
        raise InputError(rows.path, f"'{name}' must be numbers, {shape}, not {_describe(array)}")
    with np.errstate(over="ignore", invalid="ignore"):
        array = np.require(array, np.float32, "W")
    _require(rows, np.isfinite(array), f"a number in '{name}' that is not finite in float32")
    return array


def _require(rows: _Rows, holds: np.ndarray, fault: str) -> None:
    if not holds.all():
        row = int(holds.reshape(len(rows.words), -1).all(axis=1).argmin())
        raise InputError(rows.path, f"row {rows.done + row + 1}, {rows.words[row]!r}, has {fault}")


def _describe(array: np.ndarray) -> str:
    return f"{array.dtype} of shape {array.shape}"
