"""NumPy's `.npy` arrays and `.npz` archives, never pickled."""

import math
import tokenize
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from jgalign.io.errors import InputError
from jgalign.io.limits import MAX_NUMBERS, check_bytes
from jgalign.io.output import staged_file
from jgalign.io.streams import BLOCK_BYTES, DAMAGE, packed_afterwards, unpacked


class Header(NamedTuple):
    """What a `.npy` file says of its array."""

    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype


def read_header(path: Path, file: IO[bytes]) -> Header:
    """The header of a `.npy` file that holds a plain array."""
    try:
        first = np.lib.format.read_magic(file) == (1, 0)
        shape, by_columns, dtype = (
            np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        )(file)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise InputError(path, f"not a NumPy array ({str(error).splitlines()[0][:80]})") from None
    if dtype.hasobject or not dtype.itemsize or min(shape, default=0) < 0:
        raise InputError(path, "holds pickled objects or a damaged array; save plain arrays of strings and numbers")
    return Header(shape, by_columns, dtype)


def read_values(path: Path, file: IO[bytes], header: Header, rows: int | None = None) -> np.ndarray:
    """The array that follows `header`, or its next `rows`. Memory follows what the file holds, not what it claims."""
    shape, by_columns, dtype = header
    if rows and shape and not by_columns:
        shape = (min(rows, shape[0]), *shape[1:])
    if math.prod(size or 1 for size in shape) > MAX_NUMBERS:
        raise InputError(
            path, f"has an array of shape {shape}, past the limit of {MAX_NUMBERS:,} numbers; try --max-words"
        )
    size, data = math.prod(shape) * dtype.itemsize, bytearray()
    check_bytes(path, size)
    while len(data) < size:
        if not (block := file.read(min(BLOCK_BYTES, size - len(data)))):
            raise InputError(path, f"ends in the middle of an array of shape {header.shape}")
        data += block
    array = np.ndarray(shape, dtype, data, order="F" if by_columns else "C")
    return array[:rows] if shape else array


def read_arrays(
    path: Path, required: Iterable[str], optional: Iterable[str] = (), rows: int | None = None, *, newest: int = 0
) -> dict[str, np.ndarray]:
    """The named arrays of an archive, or the first `rows` of each.

    With `newest`, it is a file that jgalign wrote, whose `format_version` must be at most that.
    """
    with unpacked(path) as plain, open(plain, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = {name.removesuffix(".npy"): name for name in archive.namelist()}

                def read(name: str) -> np.ndarray:
                    if name not in members:
                        held = ", ".join(map(repr, members)) or "nothing"
                        raise InputError(path, f"has no array named '{name}'; it holds {held}")
                    with archive.open(members[name]) as member:
                        array = read_values(path, member, read_header(path, member), rows)
                        # Compressed data has its checksum read only at the end.
                        member.read(1)
                        return array

                if newest and (version := read("format_version").tolist()) not in range(1, newest + 1):
                    cause = f"has format version {version}, and this jgalign reads up to {newest}; upgrade it"
                    raise InputError(path, cause)
                return {name: read(name) for name in (*required, *filter(members.__contains__, optional))}
        except (*DAMAGE, UnicodeError) as error:
            raise InputError(path, f"not a readable .npz archive ({error})") from None


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an archive, whole or not at all, and packed as its name says."""
    with staged_file(path) as scratch, packed_afterwards(scratch) as plain, zipfile.ZipFile(plain, "w") as archive:
        for name, value in arrays.items():
            array, entry = np.asarray(value), zipfile.ZipInfo(f"{name}.npy")
            # Strings are mostly padding, and numbers hardly shrink.
            entry.compress_type = zipfile.ZIP_DEFLATED if array.dtype.kind == "U" else zipfile.ZIP_STORED
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
