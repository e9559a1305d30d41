"""A run's state, any pytree of arrays, on disk, so that it can resume."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jgalign.io.archive import read_arrays, write_arrays
from jgalign.io.errors import InputError

FORMAT_VERSION = 1

State = TypeVar("State")


def write_checkpoint(path: Path | str, run: str, chunks: int, state: State) -> None:
    """Save the state after `chunks` chunks, or epochs, of the run that the text `run` identifies."""
    arrays = {f"state_{index}": _plain(leaf) for index, leaf in enumerate(jax.tree.leaves(state))}
    write_arrays(Path(path), {"format_version": FORMAT_VERSION, "run": run, "chunks": chunks, **arrays})


def read_checkpoint(
    path: Path | str, run: str, like: State, differences: Callable[[str], str] = lambda _: ""
) -> tuple[int, State]:
    """The chunks done and the state after them, which has the shapes and the kinds of key of `like`.

    If the file is of another run, `differences` may say from that run's text what sets the two apart.
    """
    path, (leaves, structure) = Path(path), jax.tree.flatten(like)
    names = [f"state_{index}" for index in range(len(leaves) + 1)]
    arrays = read_arrays(path, ("run", "chunks"), names, newest=FORMAT_VERSION)
    if (stored := str(arrays.pop("run"))) != run:
        cause = differences(stored) or "other text or other settings"
        raise InputError(path, f"is from a run with {cause}; repeat that, or delete it")
    chunks = int(arrays.pop("chunks"))
    try:
        restored = [_restored(array, leaf) for array, leaf in zip(arrays.values(), leaves, strict=True)]
    except (ValueError, TypeError):
        raise InputError(path, "is damaged, or holds a state of another shape; delete it") from None
    return chunks, jax.tree.unflatten(structure, restored)


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _plain(leaf: Any) -> np.ndarray:
    array = np.asarray(jax.random.key_data(leaf) if _is_key(leaf) else leaf)
    # NumPy's format has no name for bfloat16 and its kin, and keeps them as bytes.
    return array.view(f"V{array.itemsize}") if array.dtype.isbuiltin == 2 else array


def _restored(array: np.ndarray, like: Any) -> jax.Array:
    if _is_key(like):
        leaf = jax.random.wrap_key_data(jnp.array(array), impl=jax.random.key_impl(jnp.zeros((), like.dtype)))
    else:
        leaf = jnp.array(array.view(jnp.result_type(like)) if array.dtype.kind == "V" else array)
    if leaf.shape != np.shape(like):
        raise ValueError
    return leaf
