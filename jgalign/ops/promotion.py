"""What keeps a kernel's numbers the same in whatever program calls it."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def usual_promotion(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`function` under JAX's usual rules of promotion, for this call alone, and on numbers of at least float32.

    A caller's program may forbid broadcasting and mixed types, and no iteration here converges in half precision.
    """

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return function(*map(_widened, arguments), **{name: _widened(value) for name, value in keywords.items()})

    return call


def _is_narrow(leaf: Any) -> bool:
    is_array = isinstance(leaf, jax.Array | np.ndarray | np.generic)
    return is_array and jnp.issubdtype(leaf.dtype, jnp.floating) and leaf.dtype.itemsize < 4


def _widened(tree: Any) -> Any:
    if not any(map(_is_narrow, jax.tree.leaves(tree))):
        return tree
    return jax.tree.map(lambda leaf: leaf.astype(jnp.float32) if _is_narrow(leaf) else leaf, tree)
