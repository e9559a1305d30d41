"""NumPy `.npz` archives, never pickled."""

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from jgalign.io.errors import InputError


def read_arrays(path: Path, required: Iterable[str], optional: Iterable[str] = ()) -> dict[str, np.ndarray]:
    """The named arrays of an archive."""
    required = list(required)
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            names = archive.files
            arrays = {name: np.asarray(archive[name]) for name in (*required, *optional) if name in names}
    except (ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(path, f"not a readable .npz archive of plain arrays ({error})") from None
    for name in required:
        if name not in arrays:
            raise InputError(path, f"has no array named '{name}'; it holds {', '.join(names) or 'nothing'}")
    return arrays


def read_version(path: Path, newest: int) -> int:
    """The format version of a file that jgalign wrote, if this release can read it."""
    version = read_arrays(path, ["format_version"])["format_version"].tolist()
    if version not in range(1, newest + 1):
        raise InputError(path, f"has format version {version}, and this jgalign reads up to {newest}; upgrade it")
    return int(version)
