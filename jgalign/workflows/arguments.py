"""Arguments that `link`, `train` and `lexicon` have in common, each of which may be a file or a value in memory."""

import inspect
import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from jgalign.io.errors import InputError
from jgalign.io.lexicon import Pair, read_lexicon
from jgalign.io.vectors import Table, read_table
from jgalign.settings import Progress

FileName = str | os.PathLike[str]
Vectors = FileName | Table | Mapping[str, Any]
Dictionary = FileName | Mapping[str, str] | Iterable[Pair]
VectorReader = Callable[[Path], Table]


class DetailedProgress(Protocol):
    """A `Progress` that also takes a few words to show after the count, such as the speed."""

    def __call__(self, stage: str, done: int = 0, total: int = 1, detail: str = "") -> None: ...


def detailed(progress: Progress | None) -> DetailedProgress:
    """Wrap the caller's `progress`, which gets the `detail` only if it has a parameter of that name."""
    try:
        wants_detail = progress is not None and "detail" in inspect.signature(progress).parameters
    except ValueError:  # Some built-in functions have no signature.
        wants_detail = False

    def report(stage: str, done: int = 0, total: int = 1, detail: str = "") -> None:
        if progress is not None:
            progress(stage, done, total, **({"detail": detail} if wants_detail else {}))

    return report


def name_of(value: object, argument: str) -> Path:
    """What an error message calls an input: its file, or the name of the `argument` if it is in memory."""
    return Path(value) if isinstance(value, str | os.PathLike) else Path(argument)


def vector_table(vectors: Vectors, argument: str, encoding: str, read: VectorReader | None) -> Table:
    """Vectors from a file, a `Table`, or a mapping from words to vectors."""
    if isinstance(vectors, str | os.PathLike):
        return read(Path(vectors)) if read else read_table(Path(vectors), encoding=encoding)
    words, rows = vectors[:2] if isinstance(vectors, Table) else (list(vectors), list(vectors.values()))
    try:
        matrix = np.asarray(rows, np.float32)
    except (ValueError, TypeError):
        matrix = np.empty(0, np.float32)
    if matrix.ndim != 2 or not matrix.size or len(matrix) != len(words) or not np.isfinite(matrix).all():
        raise InputError(argument, "must give each word a vector of finite numbers, all of one length")
    return Table(list(words), matrix)


def dictionary_pairs(dictionary: Dictionary, encoding: str) -> list[Pair]:
    """The distinct pairs of a dictionary file, a mapping from words to translations, or a list of pairs."""
    if isinstance(dictionary, str | os.PathLike):
        return read_lexicon(Path(dictionary), encoding)
    entries = list(dictionary.items() if isinstance(dictionary, Mapping) else dictionary)
    for entry in entries:
        if isinstance(entry, str) or len(entry) != 2 or not all(isinstance(word, str) for word in entry):
            raise InputError("dictionary", f"must hold pairs of words, but has {entry!r:.60}")
    return list(dict.fromkeys((source, target) for source, target in entries))


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the caller has set. None leaves a setting at its default."""
    return {name: value for name, value in values.items() if value is not None}


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a mode that does not exist."""
    if value not in (choices := tuple(choices)):
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")


def check_integers(least: int, **values: int | None) -> None:
    """Refuse counts under `least`. None stands for a default, and passes."""
    for name, value in given(values).items():
        if not isinstance(value, numbers.Integral) or value < least:
            raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")


def check_numbers(values: Mapping[str, Any]) -> None:
    """Refuse rates and weights that are negative or not finite. Settings that are strings are not checked."""
    for name, value in given(values).items():
        if not isinstance(value, str) and not 0 <= value < math.inf:
            raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")
