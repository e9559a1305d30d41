"""Vectors in Parquet, Arrow and JSON Lines, by batches of rows. pyarrow is an extra, and is imported only here."""

import contextlib
import importlib.util
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from jgalign.io.batches import BATCH_NUMBERS, SAMPLE_ROWS, Announce, Batch, cell_fields, is_vector, sliced
from jgalign.io.errors import InputError
from jgalign.io.layout import Choice, Column, Kind, Layout, choose_layout
from jgalign.io.streams import create_bytes, packed_afterwards, unpacked
from jgalign.io.text import numbered_lines

PARQUET = (".parquet", ".parq", ".pq")
ARROW = (".arrow", ".arrows", ".feather", ".ipc")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (*PARQUET, *ARROW, *JSON_LINES)
COVARIANCES = ("variances", "factors")
BATCH_ROWS = 1024

# A function from the positions of some columns, and of the ids, to record batches that have those columns.
Records = Callable[[list[int], int | None], Iterable[Any]]


def check_installed(path: Path) -> None:
    """Refuse a file that needs pyarrow where that is missing."""
    if importlib.util.find_spec("pyarrow") is None:
        raise InputError(path, "this format needs pyarrow; install jgalign's extra 'tables', or pip install pyarrow")


def read_batches(
    path: Path, suffix: str, encoding: str, max_words: int | None, choice: Choice, announce: Announce
) -> Iterator[Batch]:
    """The first `max_words` rows of a file in the format of `suffix`. Only the chosen columns are decoded."""
    check_installed(path)
    import pyarrow as pa

    with contextlib.ExitStack() as stack:
        if suffix in JSON_LINES:
            sample, records = _open_json(path, itertools.islice(numbered_lines(path, encoding), max_words))
            count = 0
        else:
            file = stack.enter_context(open(stack.enter_context(unpacked(path)), "rb"))
            stack.enter_context(_reported(path, "Parquet" if suffix in PARQUET else "Arrow", pa.ArrowException))
            sample, records, count = _open_parquet(file) if suffix in PARQUET else (*_open_arrow(file), 0)
        if not any(sample.values()):
            return
        names = list(sample)
        layout, places = _layout(path, sample, choice)
        wanted = sorted({*layout.vector, *places.values(), *([] if layout.id is None else [layout.id])})
        done, shapes = 0, dict[str, list[int]]()
        for record in records(wanted, layout.id):
            record = record.slice(0, max_words - done) if max_words else record
            if not len(record):
                continue
            if layout.id is None:
                words = list(map(str, range(done, done + len(record))))
            else:
                words = _words(path, names[layout.id], record[names[layout.id]], done)
            arrays = {
                part: _numbers(path, names[place], record[names[place]], done, shapes.setdefault(part, []))
                for part, place in places.items()
            }
            if not layout.one_cell:
                each = [_numbers(path, names[place], record[names[place]], done, []) for place in layout.vector]
                arrays["vectors"] = np.stack(each, axis=1)
            if count and not done:
                announce(min(count, max_words or count), arrays["vectors"].shape[-1], None)
            yield words, arrays
            done += len(record)
            if done == max_words:
                return


def write_batches(path: Path, suffix: str, batches: Iterable[Batch]) -> None:
    """Write the columns `word` and `vector` and, for Gaussians, `variances` and `factors`."""
    if suffix in JSON_LINES:
        # pyarrow has no writer of JSON.
        with create_bytes(path) as file:
            for words, arrays in batches:
                named = _named_columns(arrays)
                for row, word in enumerate(words):
                    fields = {"word": word} | {name: array[row] for name, array in named.items()}
                    file.write(orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))
        return
    import pyarrow as pa
    import pyarrow.parquet as pq

    with packed_afterwards(path) as plain, open(plain, "wb") as file, contextlib.ExitStack() as stack:
        writer = None
        for words, arrays in itertools.chain.from_iterable(map(_row_groups, batches)):
            lists = {name: _nested(array) for name, array in _named_columns(arrays).items()}
            record = pa.record_batch({"word": pa.array(words, pa.string())} | lists)
            if writer is None and suffix in PARQUET:
                writer = stack.enter_context(pq.ParquetWriter(file, record.schema, use_dictionary=False))
            elif writer is None:
                begin = pa.ipc.new_stream if suffix == ".arrows" else pa.ipc.new_file
                writer = stack.enter_context(begin(file, record.schema))
            writer.write_batch(record)


def _row_groups(batch: Batch) -> Iterator[Batch]:
    """A batch in parts that are small enough for a Parquet row group."""
    size = max(1, 8 * BATCH_NUMBERS // sum(int(np.prod(array.shape[1:])) for array in batch[1].values()))
    for first in range(0, max(len(batch[0]), 1), size):
        yield sliced(batch, slice(first, first + size))


@contextlib.contextmanager
def _reported(path: Path, kind: str, fault: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (fault, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError):
            raise
        raise InputError(path, f"not a readable {kind} file ({' '.join(str(error).split())[:200]})") from None


def _open_parquet(file: Any) -> tuple[dict[str, list[Any]], Records, int]:
    """The first values of each column, the records, and the number of rows."""
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    names = parquet.schema_arrow.names
    first = next(parquet.iter_batches(SAMPLE_ROWS), None)

    def records(places: list[int], _: int | None) -> Any:
        return parquet.iter_batches(BATCH_ROWS, columns=[names[place] for place in places])

    return _sample(first), records, parquet.metadata.num_rows


def _open_arrow(file: Any) -> tuple[dict[str, list[Any]], Records]:
    """Arrow's file format, which Feather is, or its stream format, which Hugging Face datasets are saved in."""
    import pyarrow as pa

    magic = file.read(6)
    file.seek(0)
    if magic == b"ARROW1":
        reader = pa.ipc.open_file(file)
        stored = map(reader.get_batch, range(reader.num_record_batches))
    else:
        stored = pa.ipc.open_stream(file)

    def in_slices() -> Iterator[Any]:
        for record in stored:
            record.validate(full=True)
            yield from (record.slice(start, BATCH_ROWS) for start in range(0, len(record), BATCH_ROWS))

    records = in_slices()
    first = next(records, None)
    return _sample(first), lambda *_: itertools.chain([first], records)


def _sample(record: Any) -> dict[str, list[Any]]:
    """The first values of each column. Those of a type that is neither an id nor a number are not converted."""
    import pyarrow as pa

    if record is None:
        return {}
    return {
        name: [{}] if pa.types.is_temporal(column.type) else column.slice(0, SAMPLE_ROWS).to_pylist()
        for name, column in zip(record.schema.names, record.columns, strict=True)
    }


def _open_json(path: Path, lines: Iterator[tuple[int, str]]) -> tuple[dict[str, list[Any]], Records]:
    import pyarrow as pa
    import pyarrow.json

    head, sample = list(itertools.islice(lines, SAMPLE_ROWS)), dict[str, list[Any]]()
    for number, line in head:
        try:
            fields = orjson.loads(line.lstrip("\ufeff")).items()
        except (orjson.JSONDecodeError, AttributeError):
            cause = f"expected one JSON object, with no NaN or Infinity, but found {line[:40]!r}"
            raise InputError(path, cause, number) from None
        for name, value in fields:
            sample.setdefault(name, []).append(value)

    def arrow_type(value: Any, *, is_id: bool) -> Any:
        if isinstance(value, list):
            return pa.list_(arrow_type(value[0], is_id=False) if value and isinstance(value[0], list) else pa.float64())
        return (
            pa.string() if isinstance(value, str) else pa.int64() if is_id and isinstance(value, int) else pa.float64()
        )

    def parsed(chunk: Sequence[tuple[int, str]], options: Any) -> Iterator[Any]:
        data = "\n".join(line.lstrip("\ufeff") for _, line in chunk).encode()
        try:
            table = pyarrow.json.read_json(io.BytesIO(data), pyarrow.json.ReadOptions(False, len(data) + 1), options)
        except pa.ArrowInvalid as error:
            if len(chunk) == 1:
                raise InputError(path, str(error).removesuffix(" in row 0"), chunk[0][0]) from None
            # Line by line, the fault is found with its number.
            for each in chunk:
                yield from parsed([each], options)
        else:
            yield from table.to_batches()

    def records(places: list[int], id_place: int | None) -> Iterator[Any]:
        # With a schema, other fields may hold anything, and an id that looks like a date stays text.
        schema = [
            (name, arrow_type(next((value for value in values if value is not None), ""), is_id=place == id_place))
            for place, (name, values) in enumerate(sample.items())
            if place in places
        ]
        options = pyarrow.json.ParseOptions(pa.schema(schema), unexpected_field_behavior="ignore")
        rest = itertools.chain(head, lines)
        while chunk := list(itertools.islice(rest, BATCH_ROWS)):
            yield from parsed(chunk, options)

    return sample, records


def _layout(path: Path, sample: dict[str, list[Any]], choice: Choice) -> tuple[Layout, dict[str, int]]:
    """The layout, and the position of each array that has a column of lists."""
    columns = [Column(name, _kind(values)) for name, values in sample.items()]
    lists = [place for place, column in enumerate(columns) if column.kind == "vector"]
    places = {columns[place].name: place for place in lists if columns[place].name in COVARIANCES}
    # Beside several columns of vectors, nothing says whose covariances these are.
    places = places if len(lists) == len(places) + 1 else {}
    others = [column._replace(kind="other") if column.name in places else column for column in columns]
    layout = choose_layout(path, others, choice)
    return layout, {"vectors": layout.vector[0]} | places if layout.one_cell else {}


def _kind(values: list[Any]) -> Kind:
    values = [value for value in values if value is not None]
    if not values:
        return "empty"
    if isinstance(values[0], bool | dict | list):
        return "vector" if any(isinstance(value, list) and _holds_numbers(value) for value in values) else "other"
    if all(isinstance(value, int) for value in values):
        return "integer"
    if hasattr(values[0], "__float__"):
        return "real"
    return "vector" if all(isinstance(value, str) and is_vector(value) for value in values) else "text"


def _holds_numbers(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_holds_numbers, value[:2]))
    return isinstance(value, int | float | np.floating)


def _words(path: Path, name: str, column: Any, done: int) -> list[str]:
    import pyarrow as pa

    _check_filled(path, name, column, done)
    if pa.types.is_primitive(column.type) or pa.types.is_binary(column.type):
        column = column.cast(pa.string())
    return list(map(str, column.to_pylist()))


def _numbers(path: Path, name: str, column: Any, done: int, shape: list[int]) -> np.ndarray:
    """A column of numbers, or of lists of them, as an array. The first call puts the shape of a row into `shape`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    _check_filled(path, name, column, done)
    rows, depth = len(column), 0
    column = getattr(column, "storage", column)
    if isinstance(column[0].as_py(), str):
        column = pa.array(map(cell_fields, column.to_pylist()))
    while hasattr(column.type, "value_field"):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        if len(shape) == depth:
            shape.append(int(lengths[0]))
        if (wrong := (lengths != shape[depth]) | (lengths == 0)).any():
            place = int(wrong.argmax())
            expected = f", but row 1 has {shape[depth]}" if shape[depth] else ""
            row = done + place * rows // len(lengths) + 1
            raise InputError(path, f"row {row} has {lengths[place]} numbers in {name!r}{expected}")
        column, depth = column.flatten(), depth + 1
    try:
        return np.asarray(column.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)).reshape(rows, *shape)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(path, f"column {name!r} does not hold numbers ({error})") from None


def _check_filled(path: Path, name: str, column: Any, done: int) -> None:
    if column.null_count:
        raise InputError(path, f"row {done + column.is_null().to_pylist().index(True) + 1} has no {name!r}")


def _named_columns(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {"vector" if name == "vectors" else name: np.ascontiguousarray(arrays[name]) for name in arrays}


def _nested(array: np.ndarray) -> Any:
    import pyarrow as pa

    column = pa.array(array.reshape(-1))
    for size in reversed(array.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column
