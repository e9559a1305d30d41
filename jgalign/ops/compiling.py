"""`jit` for the large programs of a pipeline, which often take longer to compile than to run."""

import dataclasses
import functools
import os
from collections.abc import Callable
from typing import Any, Literal, ParamSpec, Protocol, TypeVar

import jax
import numpy as np

from jgalign.ops.control import traced

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Effort = Literal["by size", "reduced", "full"]

# Most stages spend their time in library calls, so these CPU options halve the compile time and do not slow the run.
# XLA splits a program into modules to compile them in parallel. Each module has a fixed cost, so two a core suffice.
REDUCED: dict[str, Any] = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_backend_optimization_level": 1,
    "xla_cpu_parallel_codegen_split_count": min(2 * (os.cpu_count() or 1), 32),
}
# These save most of the remaining compile time, but slow elementwise loops severalfold. That pays only on inputs
# with no axis longer than `SMALL`.
LEAST: dict[str, Any] = REDUCED | {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
SMALL = 512
# XLA makes three kernels of each sum, to add in a tree. One kernel saves a quarter of the compile time, but adds in
# sequence, which is too coarse for sums of millions of terms.
PLAIN_SUMS: dict[str, Any] = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}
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


def _options(inputs: Any, effort: Effort, long_sums: bool) -> dict[str, Any]:
    """The compiler options for a call. They depend on shapes alone, so results repeat."""
    if jax.default_backend() == "gpu":
        return _accepted(*UNTUNED.items())
    if jax.default_backend() != "cpu":
        return {}
    lengths = [length for leaf in jax.tree.leaves(inputs) if hasattr(leaf, "dtype") for length in leaf.shape]
    small = not traced(inputs) and max(lengths, default=0) <= SMALL
    by_effort = {"by size": LEAST if small else REDUCED, "reduced": REDUCED, "full": {}}[effort]
    wanted = by_effort if long_sums else by_effort | PLAIN_SUMS
    known = _accepted(*(LEAST | PLAIN_SUMS).items())
    return {name: value for name, value in wanted.items() if name in known}


def _inside_a_program(inputs: Any) -> bool:
    """Whether a call becomes part of another program, where JAX refuses compiler options."""
    # There, unlike under a bare `vmap`, a call on constants is traced too.
    return (traced(inputs) and not _only_batched(inputs)) or traced(_probe(np.int32(0)))


def _only_batched(inputs: Any) -> bool:
    """Whether `vmap` is the only transformation that traces `inputs`."""
    for leaf in jax.tree.leaves(inputs):
        while type(leaf).__name__ == "BatchTracer":
            leaf = leaf.val
        if traced(leaf):
            return False
    return True


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """A function with the arguments that `stage` was given."""

    function: Callable[..., Any]
    static: tuple[str, ...]
    effort: Effort
    donated: tuple[str, ...]
    long_sums: bool
    _jitted: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def jitted(self, inputs: Any, *, nested: bool = False) -> Any:
        """The function under `jax.jit`, with the compiler options for these `inputs`, or with none if `nested`."""
        options = {} if nested else _options(inputs, self.effort, self.long_sums)
        if (key := tuple(options.items())) not in self._jitted:
            self._jitted[key] = jax.jit(
                self.function, static_argnames=self.static, donate_argnames=self.donated, compiler_options=options
            )
        return self._jitted[key]


class Runner(Protocol):
    """Compiles and runs stages in place of `jax.jit`."""

    def takes(self, inputs: Any) -> bool:
        """Whether a call on these inputs is for `run`."""

    def run(self, stage: Stage, /, *arguments: Any, **keywords: Any) -> Any:
        """The stage's result."""

    def foresee(self, calls: Callable[[], Any]) -> None:
        """See `compiling.foresee`."""


# Only the command sets this, since it owns its process. The library starts no compiler threads and stores nothing.
runner: Runner | None = None


def foresee(calls: Callable[[], Any]) -> None:
    """Say which stages will probably be called, so that a `runner` can compile them while earlier ones run.

    `calls` is only ever traced, so it must not look at the stages' results.
    """
    if runner:
        runner.foresee(calls)


def stage(
    function: Callable[Arguments, Result],
    static: tuple[str, ...] = (),
    effort: Effort = "by size",
    donated: tuple[str, ...] = (),
    long_sums: bool = False,
) -> Callable[Arguments, Result]:
    """`jax.jit(function)`, with compiler options that shorten a first call wherever JAX accepts them.

    Args:
        function: A pure function.
        static: The names of its static arguments.
        effort: How hard a CPU's compiler optimises. "by size" is least on small inputs and reduced on others.
            "reduced" suits a function that is called many times, and "full" one that runs for long.
        donated: The names of arguments whose memory the result may reuse.
        long_sums: Whether it adds up millions of terms, which rules out `PLAIN_SUMS`.
    """
    own = Stage(function, static, effort, donated, long_sums)

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Any:
        inputs = arguments, keywords
        if runner and runner.takes(inputs):
            return runner.run(own, *arguments, **keywords)
        return own.jitted(inputs, nested=_inside_a_program(inputs))(*arguments, **keywords)

    return call
