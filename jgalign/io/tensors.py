"""Vectors as `.npy` and safetensors, whose words may be in a list beside the file."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
import safetensors.numpy

from jgalign.io.archive import read_header, read_values
from jgalign.io.batches import BATCH_NUMBERS, Announce, Batch
from jgalign.io.columns import read_word_list
from jgalign.io.errors import InputError
from jgalign.io.limits import check_size
from jgalign.io.streams import create_text, headed_afterwards, open_bytes, packed_afterwards, plain_name, unpacked
from jgalign.io.text import every_line


def word_list(path: Path) -> Path:
    """Where the words of `path` are, one a line.

    >>> word_list(Path("en.npy.gz")).name
    'en.words.txt'
    """
    return plain_name(path).with_suffix(".words.txt")


def read_words(path: Path, count: int, encoding: str, listed: Path | None) -> list[str]:
    """The `count` words of `path`: from the list given, else from the one beside it, else the rows' numbers."""
    check_size(path, count, 1)
    if listed is None and not word_list(path).exists():
        return list(map(str, range(count)))
    listed = listed or word_list(path)
    words, headed = read_word_list(listed, list(every_line(listed, encoding)))
    while len(words) > count and not words[-1]:
        words.pop()
    if len(words) not in (count, count + headed):
        words = list(filter(None, words))
    words = words[1:] if headed and len(words) == count + 1 else words
    if len(words) != count:
        raise InputError(listed, f"has {len(words)} words, but {path} has {count} rows")
    return words


def read_matrix(
    path: Path, rows: int | None, encoding: str, listed: Path | None, announce: Announce
) -> Iterator[Batch]:
    """The first `rows` of a `.npy` file, with the words that `read_words` gives."""
    with open_bytes(path) as file:
        header = read_header(path, file)
        if len(header.shape) != 2 or not header.shape[1]:
            raise InputError(path, f"must be a matrix with a row for each vector, but has shape {header.shape}")
        count, dimension = header.shape
        wanted = min(count, rows or count)
        announce(wanted, dimension, None)
        named = listed or word_list(path).exists()
        words = read_words(path, count, encoding, listed) if named else range(count)
        # A matrix that is stored by columns can only be read whole.
        size = max(1, wanted if header.by_columns else BATCH_NUMBERS // dimension)
        for first in range(0, wanted, size):
            vectors = read_values(path, file, header, min(size, wanted - first))
            yield list(map(str, words[first : first + len(vectors)])), {"vectors": vectors}
        # Compressed data has its checksum read only at the end.
        file.read(1)


def write_matrix(path: Path, batches: Iterable[Batch]) -> None:
    """Write a `.npy` file, and its word list."""
    with headed_afterwards(path) as (header, body), create_text(word_list(path)) as text:
        count, vectors = 0, np.empty((0, 0), np.float32)
        for words, arrays in batches:
            count, vectors = count + len(words), np.ascontiguousarray(arrays["vectors"])
            body.write(vectors.data)
            text.writelines(f"{word}\n" for word in words)
        fields = np.lib.format.header_data_from_array_1_0(vectors) | {"shape": (count, vectors.shape[1])}
        np.lib.format.write_array_header_1_0(header, fields)


def read_safetensors(
    path: Path, names: Sequence[str], rows: int | None, chosen: Sequence[str] = ()
) -> tuple[dict[str, np.ndarray], int, list[str] | None]:
    """The first `rows` of the named tensors, how many rows there are, and the words if the file has them.

    The first of the `chosen` matrices that the file has, or else its only one, may stand for the first name.
    """
    with unpacked(path) as plain, open(plain, "rb"):
        try:
            with safetensors.safe_open(plain, "numpy") as file:
                shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
                matrices = [name for name, shape in shapes.items() if len(shape) == 2 and all(shape)]
                only = matrices if len(matrices) == 1 and not chosen else []
                if not (found := [name for name in (*chosen, names[0], *only) if name in matrices]):
                    largest = sorted(matrices, key=lambda name: -shapes[name][0])[:5]
                    listed = ", ".join(f"{name} {tuple(shapes[name])}" for name in largest) or "none"
                    cause = f"has {len(matrices)} matrices; name one with --tensor (those with the most rows: {listed})"
                    raise InputError(path, cause)
                keys = {name: name for name in names if name in shapes and found[0] == names[0]} | {names[0]: found[0]}
                count, dimension = shapes[keys[names[0]]]
                check_size(path, min(count, rows or count), dimension)
                arrays = {name: file.get_slice(key)[: min(rows or count, count)] for name, key in keys.items()}
                words = json.loads((file.metadata() or {}).get("words", "null"))
        except (safetensors.SafetensorError, json.JSONDecodeError, TypeError, AttributeError) as error:
            raise InputError(path, f"not a readable safetensors file ({error})") from None
    if words is not None and not (
        isinstance(words, list) and len(words) == count and all(isinstance(word, str) for word in words)
    ):
        raise InputError(path, f"its 'words' must be a JSON list of {count} strings")
    return (
        {name: array.astype(np.float32) if array.dtype.kind == "V" else array for name, array in arrays.items()},
        count,
        words,
    )


def write_safetensors(path: Path, arrays: dict[str, np.ndarray], words: Sequence[str] | None = None) -> None:
    """Write the arrays, with the words as JSON in the metadata."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = None if words is None else {"words": json.dumps(list(words), ensure_ascii=False)}
    with packed_afterwards(path) as plain:
        # The library makes its files private, whatever the umask.
        plain.touch()
        mode = plain.stat().st_mode
        try:
            safetensors.numpy.save_file(arrays, plain, metadata)
            plain.chmod(mode)
        except safetensors.SafetensorError as error:
            raise InputError(path.name, f"cannot be written ({error})") from None
