"""One axis of devices, on one host or many, and functions mapped over it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

AXIS = "devices"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()

Tree = TypeVar("Tree")


def device_mesh(devices: Sequence[jax.Device] | None = None) -> Mesh:
    """These devices or, by default, those of every process that `jax.distributed` has joined."""
    return Mesh(np.array(jax.devices() if devices is None else devices), (AXIS,))


def on_each(function: Callable[..., Tree], mesh: Mesh, *specs: Any) -> Callable[..., Tree]:
    """`function` on every device, with its arguments cut as `specs` say. All devices must return the same."""
    return jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=WHOLE)


def padded(array: jax.Array, multiple: int, axis: int = 0, mode: str = "constant") -> jax.Array:
    """`array` with one axis lengthened to a multiple."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = 0, -array.shape[axis] % multiple
    return jnp.pad(array, widths, mode)
