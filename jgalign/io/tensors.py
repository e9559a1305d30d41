"""Vectors as `.npy` and safetensors, whose words may be in a list beside the file."""

import json
from collections.abc import Sequence
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
import safetensors.numpy

from jgalign.io.archive import read_npy
from jgalign.io.columns import read_word_list
from jgalign.io.errors import InputError
from jgalign.io.limits import check_size
from jgalign.io.streams import create_text, open_bytes, packed_afterwards, plain_name, unpacked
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


def read_matrix(path: Path, rows: int | None) -> tuple[dict[str, np.ndarray], int]:
    """The first `rows` of a `.npy` file, and how many it has."""
    with open_bytes(path) as file:
        array, count = read_npy(path, file, rows)
    if array.ndim != 2 or not array.shape[1]:
        raise InputError(path, f"must have a row of numbers for each word, but has shape {array.shape}")
    return {"vectors": array}, count


def write_matrix(path: Path, words: Sequence[str], vectors: np.ndarray) -> None:
    """Write a `.npy` file, and its word list."""
    with packed_afterwards(path) as plain, open(plain, "wb") as file:
        np.lib.format.write_array(file, np.ascontiguousarray(vectors), allow_pickle=False)
    with create_text(word_list(path)) as text:
        text.writelines(f"{word}\n" for word in words)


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


def write_safetensors(path: Path, words: Sequence[str], arrays: dict[str, np.ndarray]) -> None:
    """Write the arrays, with the words as JSON in the metadata."""
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    with packed_afterwards(path) as plain:
        # The library makes its files private, whatever the umask.
        plain.touch()
        mode = plain.stat().st_mode
        try:
            safetensors.numpy.save_file(arrays, plain, {"words": json.dumps(list(words), ensure_ascii=False)})
            plain.chmod(mode)
        except safetensors.SafetensorError as error:
            raise InputError(path.name, f"cannot be written ({error})") from None
