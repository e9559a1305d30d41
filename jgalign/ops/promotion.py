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
    parameters = inspect.signature(function).parameters
    annotations = {name: parameter.annotation for name, parameter in parameters.items()}
    positions = dict(enumerate(annotations.values()))

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return function(
                *(_promoted(value, positions.get(place)) for place, value in enumerate(arguments)),
                **{name: _promoted(value, annotations.get(name)) for name, value in keywords.items()},
            )

    return call


def _promoted(value: Any, annotation: Any) -> Any:
    if isinstance(value, jax.Array | np.ndarray | np.generic):
        half = jnp.issubdtype(value.dtype, jnp.floating) and value.dtype.itemsize < 4
        whole = jnp.issubdtype(value.dtype, jnp.integer) or value.dtype == bool
        return value.astype(jnp.float32) if half or (whole and _is_float(annotation)) else value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        fields = inspect.get_annotations(type(value))
        return type(value)(*map(_promoted, value, map(fields.get, value._fields)))
    if isinstance(value, tuple | list):
        return (
            type(value)(_promoted(item, None) for item in value) if value and not isinstance(value[0], str) else value
        )
    return jax.tree.map(lambda leaf: leaf if leaf is value else _promoted(leaf, None), value)


def _is_float(annotation: Any) -> bool:
    """Whether an annotation, or a member of a union, is a jaxtyping `Float` array."""
    return any(getattr(member, "dtype", None) is Float for member in (annotation, *get_args(annotation)))
