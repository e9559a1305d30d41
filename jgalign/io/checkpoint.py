"""A run's state, any pytree of arrays, on disk, so that it can resume."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jgalign.io.archive import read_arrays, write_arrays
from jgalign.io.errors import InputError

# Version 1 stored `run` as plain text, and version 2 stores it as JSON.
FORMAT_VERSION = 2

State = TypeVar("State")
Run = str | Mapping[str, Any]


def write_checkpoint(path: Path | str, run: Run, chunks: int, state: State) -> None:
    """Save the state after `chunks` chunks, or epochs. The `run` is identified by a dict of settings or by text."""
    arrays = {f"state_{index}": _plain(leaf) for index, leaf in enumerate(jax.tree.leaves(state))}
    write_arrays(Path(path), {"format_version": FORMAT_VERSION, "run": _as_json(run), "chunks": chunks, **arrays})


def read_checkpoint(
    path: Path | str,
    run: Run,
    like: State,
    differences: Callable[[Any], str] = lambda _: "",
    *,
    migrate: Callable[[str], Run] = str,
) -> tuple[int, State]:
    """The number of chunks done, and the state after them. A checkpoint of another `run` is refused.

    Args:
        path: A file from `write_checkpoint`.
        run: The settings or the text that identify the present run.
        like: A state with the same structure, shapes and kinds of random key.
        differences: Given what identifies the stored run, it says for the error message how that run differs.
        migrate: It turns the text that identifies a run in format version 1 into the form of `run`.
    """
    path, (leaves, structure) = Path(path), jax.tree.flatten(like)
    # One name more than `like` needs, so that a stored state with more arrays is noticed.
    names = [f"state_{index}" for index in range(len(leaves) + 1)]
    arrays = read_arrays(path, ("format_version", "run", "chunks"), names, newest=FORMAT_VERSION)
    parse = migrate if arrays.pop("format_version") == 1 else json.loads
    try:
        stored = parse(str(arrays.pop("run")))
    except (ValueError, TypeError, SyntaxError):
        raise InputError(path, "is damaged, or is from another kind of run; delete it") from None
    if stored != json.loads(_as_json(run)):
        cause = differences(stored) or "other text or other settings"
        raise InputError(path, f"is from a run with {cause}; repeat that, or delete it")
    chunks = int(arrays.pop("chunks"))
    try:
        restored = [_restored(array, leaf) for array, leaf in zip(arrays.values(), leaves, strict=True)]
    except (ValueError, TypeError):
        raise InputError(path, "is damaged, or holds a state of another shape; delete it") from None
    return chunks, jax.tree.unflatten(structure, restored)


def _as_json(run: Run) -> str:
    return json.dumps(run if isinstance(run, str) else dict(run), default=_as_numbers)


def _as_numbers(setting: Any) -> Any:
    """A NumPy or JAX number or array, as plain numbers."""
    if not hasattr(setting, "tolist"):
        raise TypeError(f"a checkpoint's settings must be JSON values, and {setting!r:.60} is not")
    return setting.tolist()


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
