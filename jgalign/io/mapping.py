"""`mapping.npz`: a `Mapping` on disk."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np

from jgalign.io.archive import read_arrays, read_version
from jgalign.io.errors import InputError
from jgalign.mapping import Mapping, SpaceMap

FORMAT_VERSION = 1
SIDES = ("source", "target")
PARTS = ("centre", "matrix", "on_sphere")


def write_mapping(path: Path | str, mapping: Mapping) -> None:
    """Save one run's mapping."""
    arrays = {f"{side}_{part}": np.asarray(getattr(getattr(mapping, side), part)) for side in SIDES for part in PARTS}
    with open(path, "wb") as file:
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **arrays)


def read_mapping(path: Path | str) -> Mapping:
    """Load what `write_mapping` saved."""
    path = Path(path)
    read_version(path, FORMAT_VERSION)
    arrays = read_arrays(path, [f"{side}_{part}" for side in SIDES for part in PARTS])
    maps = []
    for side in SIDES:
        centre, matrix, on_sphere = (arrays[f"{side}_{part}"] for part in PARTS)
        shaped = matrix.ndim == 2 and centre.shape == matrix.shape[:1] and on_sphere.shape == ()
        typed = centre.dtype.kind == matrix.dtype.kind == "f" and on_sphere.dtype == bool
        if not (shaped and typed and np.isfinite(centre).all() and np.isfinite(matrix).all()):
            raise InputError(path, f"the {side} map is damaged")
        maps.append(SpaceMap(jnp.asarray(centre), jnp.asarray(matrix), jnp.asarray(on_sphere)))
    return Mapping(*maps)
