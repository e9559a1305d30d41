"""A `Mapping` on disk: `mapping.npz`, and an export for programs that do not have jgalign."""

from pathlib import Path

import jax
import numpy as np
import orjson

from jgalign.io.archive import read_arrays, write_arrays
from jgalign.io.errors import InputError
from jgalign.io.output import staged_file
from jgalign.io.streams import create_bytes, plain_name
from jgalign.io.tensors import write_safetensors
from jgalign.mapping import Mapping, SpaceMap, check_mapping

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


def check_export_name(path: Path) -> None:
    """Refuse a name that `export_mapping` cannot write. A name without a suffix, such as a pipe's, gets JSON."""
    if plain_name(path).suffix.lower() not in ("", ".json", ".safetensors"):
        raise InputError(path, "a map is exported as .json or .safetensors; give it such a name")


def export_mapping(path: Path | str, mapping: Mapping) -> None:
    """Write `mapping.to_target` as float32 arrays, in `.json` or `.safetensors`. docs/files.md has their formula.

    For `to_source`, export `Mapping(mapping.target, mapping.source)`.
    """
    path = Path(path)
    check_mapping(mapping, "mapping")
    check_export_name(path)
    if mapping.source.centre.ndim != 1:
        raise ValueError("this mapping holds a batch of runs: index one run out of it")
    source, target = mapping.raw_map()
    parts = {
        "source_on_sphere": source.on_sphere,
        "source_centre": source.centre,
        "source_length": source.length,
        "matrix": source.matrix,
        "target_on_sphere": target.on_sphere,
        "target_centre": target.centre,
        "target_length": target.length,
        "gain": target.gain(),
        "length_power": target.fidelity**2 if source.on_sphere else 0,
    }
    arrays = {name: np.array(part, np.float32, order="C") for name, part in parts.items()}
    with staged_file(path) as scratch:
        if plain_name(path).suffix.lower() == ".safetensors":
            write_safetensors(scratch, arrays)
        else:
            fields = {name: array if array.ndim else array[()] for name, array in arrays.items()}
            with create_bytes(scratch) as file:
                file.write(orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))
