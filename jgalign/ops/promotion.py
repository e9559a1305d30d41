"""Type promotion at public functions, so that a kernel gives the same numbers in whatever program calls it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def usual_promotion(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Call `function` under JAX's default promotion rules, with real numbers of at least float32.

    The caller's program may forbid broadcasting and mixed types, so the default rules are restored for this call.
    Half precision is widened, because no iteration here converges in it. An integer array is converted wherever the
    argument or field is annotated `Float`, because squares of quantised vectors would overflow.
    """
    floats = {name: _is_float(each.annotation) for name, each in inspect.signature(function).parameters.items()}
    by_position = dict(enumerate(floats.values()))

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return function(
                *(_promoted(value, by_position.get(place, False)) for place, value in enumerate(arguments)),
                **{name: _promoted(value, floats.get(name, False)) for name, value in keywords.items()},
            )

    return call


def _promoted(value: Any, wants_float: bool = False) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(_promoted, value, _float_fields(type(value))))
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        return value.astype(jnp.float32) if _needs_float32(value.dtype, wants_float) else value
    if isinstance(value, tuple | list):
        # A vocabulary can be long, and holds no arrays.
        return type(value)(map(_promoted, value)) if value and not isinstance(value[0], str) else value
    return jax.tree.map(lambda leaf: leaf if leaf is value else _promoted(leaf), value)


@functools.cache
def _needs_float32(dtype: Any, wants_float: bool) -> bool:
    half = jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4
    return half or (wants_float and (jnp.issubdtype(dtype, jnp.integer) or dtype == np.bool_))


@functools.cache
def _float_fields(named_tuple: Any) -> tuple[bool, ...]:
    annotations = inspect.get_annotations(named_tuple)
    return tuple(_is_float(annotations.get(name)) for name in named_tuple._fields)


def _is_float(annotation: Any) -> bool:
    """Whether an annotation, or a member of a union, is a jaxtyping `Float` array."""
    return any(getattr(member, "dtype", None) is Float for member in (annotation, *get_args(annotation)))
