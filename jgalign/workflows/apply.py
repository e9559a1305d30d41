"""`jgalign.apply`: a file of vectors through a mapping, a chunk of rows at a time."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import jax
import numpy as np

from jgalign.embedding import Embedding
from jgalign.io.batches import Batch, gathered, rebatched
from jgalign.io.errors import InputError
from jgalign.io.mapping import SIDES, read_mapping
from jgalign.io.output import new_files
from jgalign.io.vectors import ARRAYS, Table, check_format, check_writable, files_of, read_batches, write_batches
from jgalign.mapping import Mapping, RawMap, SpaceMap, check_mapping
from jgalign.ops.buckets import bucket, padded_to
from jgalign.ops.compiling import stage
from jgalign.options import VectorType
from jgalign.settings import Progress, silent
from jgalign.workflows import arguments
from jgalign.workflows.arguments import FileName

# A chunk has at most about this many numbers, before it is mapped and after. It also becomes one Parquet row group.
CHUNK_NUMBERS = 2_000_000


def apply(
    mapping: Mapping | FileName,
    vectors: FileName,
    out: FileName,
    *,
    side: Literal["source", "target"],
    into: Literal["shared", "source", "target"] = "shared",
    dtype: VectorType = "float32",
    exact: bool = False,
    underscores: bool = False,
    one_cell: bool = False,
    overwrite: bool = False,
    max_words: int | None = None,
    encoding: str = "utf-8",
    tensor: Sequence[str] | str = (),
    id_column: Sequence[str] | str = (),
    vector_column: Sequence[str] | str = (),
    progress: Progress | None = None,
) -> int:
    """Map every row of a file into another file, as `jgalign apply` does, and return the number of rows.

    The rows are streamed, unless a file is `.npz` or safetensors. `out` appears whole or not at all. The options that
    are not listed here are those of `read_table` and `write_table`.

    Args:
        mapping: A `Mapping`, or its file.
        vectors: A file of raw vectors.
        out: The file to write, in the format of its name.
        side: The space that `vectors` are in.
        into: The space to write: the shared one, or the other side's raw space.
        dtype: The type of the vectors in `out`. They are computed in float32, and covariances stay float32.
        exact: Write whole covariances, and not only their diagonals.
        underscores: Write _ for a space inside a word.
        overwrite: Replace `out` if it exists.
    """
    path, out = Path(vectors), Path(out)
    arguments.check_choice("side", side, SIDES)
    arguments.check_choice("into", into, ("shared", *SIDES))
    arguments.check_choice("dtype", dtype, get_args(VectorType))
    arguments.check_integers(1, max_words=max_words)
    if into == side:
        raise InputError(f"--into {into}", "is the side that the vectors are in; name the other one")
    check_format(out, one_cell=one_cell, dtype=dtype)
    inputs = files_of(path)
    if isinstance(mapping, str | os.PathLike):
        inputs.append(Path(mapping))
        mapping = read_mapping(Path(mapping))
    check_mapping(mapping, "mapping")
    if side == "target":
        mapping = Mapping(mapping.target, mapping.source)
    one_way, count = mapping.source if into == "shared" else mapping.raw_map(), 0

    def writable(batches: Iterable[Batch]) -> Iterator[Batch]:
        nonlocal count
        originals: dict[str, str] = {}
        for words, arrays in batches:
            table = Table.of((words, arrays))
            if underscores:
                table = table.with_underscores(path, originals)
            check_writable(path, table, out, whole=True, done=count)
            count += len(words)
            yield table.batch()

    with new_files(files_of(out, writing=True), inputs, overwrite=overwrite) as scratch:
        names: dict[str, Any] = {"tensor": tensor, "id_column": id_column, "vector_column": vector_column}
        read = read_batches(path, max_words, encoding, progress=progress or silent, stage="mapping", **names)
        chunks = _mapped_chunks(path, writable(read), one_way, exact, dtype)
        write_batches(scratch, chunks, one_cell=one_cell)
    return count


def mapped(path: Path, table: Table, space_map: SpaceMap) -> Table:
    """The table that was read from `path`, in the shared space. No temporary is as large as the table."""
    return Table.of(gathered(path, _mapped_chunks(path, iter([table.batch()]), space_map)))


def check_dimension(path: Path, table: Table, space_map: SpaceMap) -> None:
    """Refuse a table that is not in the space that a map takes."""
    if table.vectors.shape[1] != len(space_map.centre):
        raise InputError(path, f"has dimension {table.vectors.shape[1]}, but the mapping takes {len(space_map.centre)}")


def _mapped_chunks(
    path: Path,
    batches: Iterator[Batch],
    one_way: SpaceMap | RawMap,
    exact: bool = False,
    dtype: VectorType = "float32",
) -> Iterator[Batch]:
    """The mapped rows of `path`. The last chunk is padded to the size of the others, to share their program."""
    first = Table.of(next(batches))
    check_dimension(path, first, one_way.source if isinstance(one_way, RawMap) else one_way)
    row = Embedding(*first.arrays(slice(1)))
    mapped_row = jax.eval_shape(functools.partial(_apply, exact=exact), one_way, row)
    width = max(sum(part.size for part in jax.tree.leaves(each)) for each in (row, mapped_row))
    size = max(1, CHUNK_NUMBERS // width)
    for place, chunk in enumerate(rebatched(path, itertools.chain([first.batch()], batches), size)):
        count = len(chunk[0])
        padded = functools.partial(padded_to, size=size if place else min(bucket(count), size))
        result = _apply(one_way, jax.tree.map(padded, Embedding(*Table.of(chunk).arrays())), exact)
        arrays = {}
        for name, part in zip(ARRAYS, result, strict=True):
            if part is not None:
                kind = dtype if name == "vectors" else "float32"
                with np.errstate(over="ignore"):
                    arrays[name] = np.asarray(part)[:count].astype(kind)
                if not np.isfinite(arrays[name]).all():
                    limit = "float16" if kind == "float16" else "float32"
                    raise InputError(path, f"holds numbers too large to map in {limit}")
        yield chunk[0], arrays


@functools.partial(stage, static=("exact",), effort="reduced")
def _apply(one_way: SpaceMap | RawMap, rows: Embedding, exact: bool) -> Any:
    return one_way.apply(rows, exact=exact)
