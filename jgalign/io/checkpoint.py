"""A run's state, any pytree of arrays, on disk, so that it can resume."""

from pathlib import Path
from typing import TypeVar

import jax
import numpy as np

from jgalign.io.archive import read_arrays, read_version
from jgalign.io.errors import InputError
from jgalign.io.output import staged

FORMAT_VERSION = 1

State = TypeVar("State")


def write_checkpoint(path: Path, run: str, chunks: int, state: State) -> None:
    """Save the state after `chunks` chunks, or epochs, of the run that the text `run` identifies."""
    arrays = {f"state_{index}": np.asarray(leaf) for index, leaf in enumerate(jax.tree.leaves(state))}
    with staged(path.parent, [path.name]) as folder, open(folder / path.name, "wb") as file:
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, run=run, chunks=chunks, **arrays)


def read_checkpoint(path: Path, run: str, like: State) -> tuple[int, State]:
    """The chunks done and the state after them, which has the shapes of `like`."""
    read_version(path, FORMAT_VERSION)
    head = read_arrays(path, ("run", "chunks"))
    if head["run"] != run:
        raise InputError(path, "is from a run on other text or with other settings; repeat those, or delete it")
    leaves, structure = jax.tree.flatten(like)
    arrays = list(read_arrays(path, [f"state_{index}" for index in range(len(leaves))]).values())
    if [array.shape for array in arrays] != [leaf.shape for leaf in leaves]:
        raise InputError(path, "is damaged; delete it")
    return int(head["chunks"]), jax.tree.unflatten(structure, [jax.numpy.array(array) for array in arrays])
