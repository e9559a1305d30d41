"""`mapping.npz`: a `Mapping` on disk."""

from pathlib import Path

import jax
import numpy as np

from jgalign.io.archive import read_arrays, write_arrays
from jgalign.io.errors import InputError
from jgalign.mapping import Mapping, SpaceMap

FORMAT_VERSION = 2
SIDES = ("source", "target")
PARTS = ("centre", "matrix", "on_sphere", "length", "fidelity")


def write_mapping(path: Path | str, mapping: Mapping) -> None:
    """Save one run's mapping."""
    arrays = {f"{side}_{part}": np.asarray(getattr(getattr(mapping, side), part)) for side in SIDES for part in PARTS}
    write_arrays(Path(path), {"format_version": FORMAT_VERSION, **arrays})


def read_mapping(path: Path | str) -> Mapping:
    """Load what `write_mapping` saved."""
    path = Path(path)
    # Version 1 lacks the last two arrays. They default to 1, which means unknown.
    required, optional = ([f"{side}_{part}" for side in SIDES for part in parts] for parts in (PARTS[:3], PARTS[3:]))
    arrays = read_arrays(path, required, optional, newest=FORMAT_VERSION)
    maps = []
    for side in SIDES:
        centre, matrix, on_sphere, length, fidelity = (
            arrays.get(f"{side}_{part}", np.ones((), "f4")) for part in PARTS
        )
        numbers = centre, matrix, length, fidelity
        shaped = (
            matrix.ndim == 2
            and centre.shape == matrix.shape[:1]
            and on_sphere.ndim == length.ndim == fidelity.ndim == 0
        )
        typed = all(part.dtype.kind == "f" for part in numbers) and on_sphere.dtype == bool
        if not (shaped and typed and all(np.isfinite(part).all() for part in numbers) and length > 0):
            raise InputError(path, f"the {side} map is damaged")
        maps.append(SpaceMap(*jax.device_put(numbers), bool(on_sphere)))  # type: ignore[call-arg]
    return Mapping(*maps)
