"""`jit` for the large programs of a pipeline, which on a CPU take longer to compile than to run."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jgalign.ops.control import traced
from jgalign.ops.promotion import Arguments, Result, usual_promotion

# These programs spend their time in library calls, so these halve the compiling and do not slow the run.
QUICK: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1}
# This takes a third of that time again, waits for no other program, and makes loops over numbers several times slower.
HASTY: dict[str, Any] = QUICK | {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
# The longest axis up to which that pays, for a program that goes over its input many times, or only a few.
MANY_PASSES, FEW_PASSES = 512, 25_000


@functools.cache
def _quick_is_known() -> bool:
    """XLA's options come and go with its versions."""
    try:
        jax.jit(abs).lower(np.int32(0)).compile(HASTY)
    except jax.errors.JaxRuntimeError:
        return False
    return jax.default_backend() == "cpu"


_probe = jax.jit(abs)


def stage(
    function: Callable[Arguments, Result], static: tuple[str, ...] = (), hasty: int = MANY_PASSES
) -> Callable[Arguments, Result]:
    """`jax.jit(function)` with the `static` argument names, compiled with less effort where it is the whole program.

    The effort is least if no input has an axis longer than `hasty`. It goes by shapes alone, so results repeat.
    """
    plain, quick, rough = (
        jax.jit(function, static_argnames=static, compiler_options=effort) for effort in (None, QUICK, HASTY)
    )

    def compiled_for(*inputs: Any) -> Any:
        # Inside another program, even a call on constants gives a traced result.
        if traced((inputs, _probe(np.int32(0)))) or not _quick_is_known():
            return plain
        axes = [length for leaf in jax.tree.leaves(inputs) if hasattr(leaf, "dtype") for length in leaf.shape]
        return rough if max(axes, default=0) <= hasty else quick

    @usual_promotion
    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        result: Result = compiled_for(arguments, keywords)(*arguments, **keywords)
        return result

    vars(call)["compiled_for"] = compiled_for
    return call


def light_stage(function: Callable[Arguments, Result], static: tuple[str, ...] = ()) -> Callable[Arguments, Result]:
    """A `stage` that goes over its input only a few times, outside of library calls."""
    return stage(function, static, FEW_PASSES)


@usual_promotion
def compile_ahead(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Begin to compile a `stage` on another core, for arguments of these shapes, and return its result's shapes."""
    lowered = vars(function)["compiled_for"](arguments, keywords).lower(*arguments, **keywords)
    threading.Thread(target=usual_promotion(lowered.compile)).start()
    return lowered.out_info
