"""How the command compiles: in background threads, and only what no earlier run has left in the cache folder."""

import functools
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jgalign.cli.program_files import ProgramFiles, shapes_of, types_of
from jgalign.ops import compiling
from jgalign.ops.control import traced

# LLVM has threads of its own, but XLA's passes before it take one core for each program.
COMPILER_THREADS = 2


class Program(NamedTuple):
    """The shapes of a program's results, and the program, which may still be compiling."""

    results: Any
    compiled: Future[jax.stages.Compiled]


class _Thread(threading.local):
    """Whether this thread is inside `foresee`, and whether it is tracing a stage."""

    foreseeing = tracing = False


class Programs:
    """The `compiling.runner` for as long as this context lasts. Programs are kept in `folder`, if there is one."""

    def __init__(self, folder: Path | None) -> None:
        self.files, self.pool = ProgramFiles(folder), ThreadPoolExecutor(COMPILER_THREADS)
        self.programs: dict[Any, Program] = {}
        self.locks: dict[Any, threading.Lock] = {}
        self.thread = _Thread()

    def __enter__(self) -> "Programs":
        compiling.runner = self
        return self

    def __exit__(self, *_: object) -> None:
        compiling.runner = None
        self.pool.shutdown(cancel_futures=True)

    def takes(self, inputs: Any) -> bool:
        """Whether a call is a program of its own, and not a part of one that is being traced."""
        return not self.thread.tracing and (self.thread.foreseeing or not traced(inputs))

    def foresee(self, calls: Callable[[], Any]) -> None:
        """Begin to compile the stages that `calls` calls."""
        self.thread.foreseeing = True
        try:
            jax.eval_shape(calls)
        finally:
            self.thread.foreseeing = False

    def run(self, stage: compiling.Stage, /, *arguments: Any, **keywords: Any) -> Any:
        """The stage's result or, inside `foresee`, zeros in its shape."""
        call = _signature(stage).bind(*arguments, **keywords)
        statics = {name: value for name, value in call.arguments.items() if name in stage.static}
        inputs = {name: value for name, value in call.arguments.items() if name not in statics}
        structure, types = jax.tree.structure(inputs), types_of(inputs)
        key = stage, structure, types, *statics.items()
        with self.locks.setdefault(key, threading.Lock()):
            if key not in self.programs:
                self.programs[key] = self._program(stage, shapes_of(structure, types), statics)
        if self.thread.foreseeing:
            return jax.tree.map(_zeros, self.programs[key].results)
        # A compiled program takes its arguments as they were traced, without the static ones.
        by_name = {name: inputs.pop(name) for name in call.kwargs if name in inputs}
        return self.programs[key].compiled.result()(*inputs.values(), **by_name)

    def _program(self, stage: compiling.Stage, shapes: dict[str, Any], statics: dict[str, Any]) -> Program:
        """Load a program in the background, or trace it here and compile it there."""
        path, lower = self.files.path(stage, shapes, statics), functools.partial(self._lowered, stage, shapes, statics)
        if path and (stored := self.files.read(path)):
            loaded = self.pool.submit(lambda: stored.load() or lower().compile())
            return Program(shapes_of(stored.outputs, stored.types), loaded)
        lowered = lower()
        compiled = self.pool.submit(lowered.compile)
        if path:
            compiled.add_done_callback(functools.partial(self._keep, path))
        return Program(lowered.out_info, compiled)

    def _lowered(self, stage: compiling.Stage, shapes: dict[str, Any], statics: dict[str, Any]) -> Any:
        call = _signature(stage).bind(**shapes, **statics)
        self.thread.tracing = True
        try:
            return stage.jitted(shapes).trace(*call.args, **call.kwargs).lower()
        finally:
            self.thread.tracing = False

    def _keep(self, path: Path, compiled: Future[jax.stages.Compiled]) -> None:
        if not compiled.cancelled() and not compiled.exception():
            self.files.write(path, compiled.result())


@functools.cache
def _signature(stage: compiling.Stage) -> inspect.Signature:
    return inspect.signature(stage.function)


def _zeros(shape: jax.ShapeDtypeStruct) -> jax.Array:
    return jax.lax.full_like(shape, 0)
