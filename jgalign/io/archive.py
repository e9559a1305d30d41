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
