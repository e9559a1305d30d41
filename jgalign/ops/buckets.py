"""Padding to a few standard sizes, so that inputs of similar size share compiled programs."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jgalign.ops.control import traced

# The standard sizes are these times a power of ten. They grow by about a quarter, and include the default settings.
STEPS = 100, 125, 160, 200, 250, 320, 400, 500, 640, 800


def bucket(size: int) -> int:
    """The smallest standard size that is at least `size`.

    >>> [bucket(size) for size in (3, 300, 311, 4000, 15_232)]
    [100, 320, 320, 4000, 16000]
    """
    return next(step * 10**power for power in itertools.count() for step in STEPS if step * 10**power >= size)


def padded_to(array: Any, size: int, value: Any = 0) -> Any:
    """`array` padded to `size` rows. NumPy pads it, to save compiling, unless it is traced or committed to a device."""
    if len(array) == size:
        return array
    xp, array = (jnp, array) if traced(array) or getattr(array, "committed", False) else (np, np.asarray(array))
    padded = xp.pad(array, [(0, size - len(array))] + [(0, 0)] * (array.ndim - 1), constant_values=value)
    return jax.device_put(padded) if xp is np else padded
