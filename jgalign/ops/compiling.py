"""`jit` for the large programs of a pipeline, which often take longer to compile than to run."""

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
# On a GPU, timing many kernels for every product takes far longer than the best of them save, and Triton
# takes minutes over a batch of softmaxes.
UNTUNED: dict[str, Any] = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_disable_hlo_passes": "triton-softmax-rewriter",
}
# The longest axis up to which HASTY pays, for a program that goes over its input many times, or only a few.
MANY_PASSES, FEW_PASSES = 512, 25_000


@functools.cache
def _accepted(*options: tuple[str, Any]) -> dict[str, Any]:
    """Those of the compiler options that this version of XLA knows. The usual case, all of them, takes one trial."""
    try:
        jax.jit(abs).lower(np.int32(0)).compile(dict(options))
    except jax.errors.JaxRuntimeError:
        return dict(filter(_accepted, options)) if len(options) > 1 else {}
    return dict(options)


_probe = jax.jit(abs)


def stage(
    function: Callable[Arguments, Result],
    static: tuple[str, ...] = (),
    hasty: int | None = MANY_PASSES,
    donated: tuple[str, ...] = (),
) -> Callable[Arguments, Result]:
    """`jax.jit(function)` with the `static` argument names, compiled with less effort where it is the whole program.

    On a CPU the effort is least if no input has an axis longer than `hasty`, and full if that is None. It goes by
    shapes alone, so results repeat.
    """

    @functools.cache
    def jitted(*options: tuple[str, Any]) -> Any:
        return jax.jit(function, static_argnames=static, donate_argnames=donated, compiler_options=dict(options))

    def compiled_for(*inputs: Any) -> Any:
        # Inside another program, even a call on constants gives a traced result.
        if traced((inputs, _probe(np.int32(0)))):
            return jitted()
        if jax.default_backend() == "gpu":
            return jitted(*_accepted(*UNTUNED.items()).items())
        if jax.default_backend() != "cpu" or hasty is None:
            return jitted()
        axes = [length for leaf in jax.tree.leaves(inputs) if hasattr(leaf, "dtype") for length in leaf.shape]
        effort, known = HASTY if max(axes, default=0) <= hasty else QUICK, _accepted(*HASTY.items())
        return jitted(*(option for option in effort.items() if option[0] in known))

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


def full_stage(
    function: Callable[Arguments, Result], static: tuple[str, ...] = (), donated: tuple[str, ...] = ()
) -> Callable[Arguments, Result]:
    """A `stage` that runs so long on a CPU that the compiler's full effort pays."""
    return stage(function, static, None, donated)


@usual_promotion
def compile_ahead(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Begin to compile a `stage` on another core, for arguments of these shapes, and return its result's shapes."""
    lowered = vars(function)["compiled_for"](arguments, keywords).lower(*arguments, **keywords)
    threading.Thread(target=usual_promotion(lowered.compile)).start()
    return lowered.out_info
