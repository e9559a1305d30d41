"""`jit` for the large programs of a pipeline, which on a CPU take longer to compile than to run."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from jgalign.ops.control import traced
from jgalign.ops.promotion import usual_promotion

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
# These programs spend their time in library calls, so these halve the compiling and do not slow the run.
QUICK: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1}


@functools.cache
def _quick_is_known() -> bool:
    """XLA's options come and go with its versions."""
    try:
        jax.jit(abs).lower(np.int32(0)).compile(QUICK)
    except jax.errors.JaxRuntimeError:
        return False
    return jax.default_backend() == "cpu"


_probe = jax.jit(abs)


def stage(function: Callable[Arguments, Result], static: tuple[str, ...] = ()) -> Callable[Arguments, Result]:
    """`jax.jit(function)` with the `static` argument names, compiled with less effort where it is the whole program."""
    inner = jax.jit(function, static_argnames=static)
    whole = jax.jit(function, static_argnames=static, compiler_options=QUICK)

    @usual_promotion
    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        # Inside another program, even a call on constants gives a traced result.
        nested = traced((arguments, keywords, _probe(np.int32(0)))) or not _quick_is_known()
        result: Result = (inner if nested else whole)(*arguments, **keywords)
        return result

    return call
