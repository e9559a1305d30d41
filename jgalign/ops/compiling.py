"""`jit` for the large programs of a pipeline, which often take longer to compile than to run."""

import functools
from collections.abc import Callable
from typing import Any, Literal, ParamSpec, TypeVar

import jax
import numpy as np

from jgalign.ops.control import traced

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Effort = Literal["by size", "reduced", "full"]

# Most stages spend their time in library calls, so these CPU options halve the compile time and do not slow the run.
REDUCED: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1}
# These save another quarter of the compile time, but slow elementwise loops severalfold. That pays only on inputs
# with no axis longer than `SMALL`.
LEAST: dict[str, Any] = REDUCED | {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
SMALL = 512
# On a GPU, autotuning every product takes far longer than it saves, and Triton takes minutes on a batch of softmaxes.
UNTUNED: dict[str, Any] = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_disable_hlo_passes": "triton-softmax-rewriter",
}


@functools.cache
def _accepted(*options: tuple[str, Any]) -> dict[str, Any]:
    """Those of the compiler options that this version of XLA knows. The usual case, all of them, takes one trial."""
    try:
        jax.jit(abs).lower(np.int32(0)).compile(dict(options))
    except jax.errors.JaxRuntimeError:
        return dict(filter(_accepted, options)) if len(options) > 1 else {}
    return dict(options)


_probe = jax.jit(abs)


def _options(inputs: Any, effort: Effort) -> dict[str, Any]:
    """The compiler options for a call. They depend on shapes alone, so results repeat."""
    # JAX refuses options inside another program. There, unlike under a bare `vmap`, a call on constants is traced.
    if traced(_probe(np.int32(0))) or (traced(inputs) and not _only_batched(inputs)):
        return {}
    if jax.default_backend() == "gpu":
        return _accepted(*UNTUNED.items())
    if jax.default_backend() != "cpu" or effort == "full":
        return {}
    lengths = [length for leaf in jax.tree.leaves(inputs) if hasattr(leaf, "dtype") for length in leaf.shape]
    small = effort == "by size" and not traced(inputs) and max(lengths, default=0) <= SMALL
    known = _accepted(*LEAST.items())
    return {name: value for name, value in (LEAST if small else REDUCED).items() if name in known}


def _only_batched(inputs: Any) -> bool:
    """Whether `vmap` is the only transformation that traces `inputs`."""
    for leaf in jax.tree.leaves(inputs):
        while type(leaf).__name__ == "BatchTracer":
            leaf = leaf.val
        if traced(leaf):
            return False
    return True


def stage(
    function: Callable[Arguments, Result],
    static: tuple[str, ...] = (),
    effort: Effort = "by size",
    donated: tuple[str, ...] = (),
) -> Callable[Arguments, Result]:
    """`jax.jit(function)`, with compiler options that shorten a first call wherever JAX accepts them.

    Args:
        function: A pure function.
        static: The names of its static arguments.
        effort: How hard a CPU's compiler optimises. "by size" is least on small inputs and reduced on others.
            "reduced" suits a function that is called many times, and "full" one that runs for long.
        donated: The names of arguments whose memory the result may reuse.
    """

    @functools.cache
    def jitted(*options: tuple[str, Any]) -> Any:
        return jax.jit(function, static_argnames=static, donate_argnames=donated, compiler_options=dict(options))

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        result: Result = jitted(*_options((arguments, keywords), effort).items())(*arguments, **keywords)
        return result

    return call
