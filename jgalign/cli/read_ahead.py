"""A second process that reads the target's vectors, while the command imports JAX and reads the source's.

Parsing holds the interpreter's lock, so a thread would gain nothing. This module imports no numerical library, so that
the command has no threads yet when it forks.
"""

import argparse
import contextlib
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from jgalign.cli.process import stoppable

# A smaller file is read sooner than the second process has imported NumPy.
MIN_BYTES = 2**22
# These formats need no parsing, and are read sooner than they pass through a pipe.
BINARY = set(".npz .npy .safetensors .bin .parquet .parq .pq .arrow .arrows .feather .ipc".split())


@contextlib.contextmanager
def target_reader(options: argparse.Namespace) -> Iterator[Callable[[], Any] | None]:
    """A function that waits for the target's `Table` with all its rows, or None if no process reads it."""
    path = _large_text_target(options)
    if path is None or sys.platform != "linux":
        yield None
        return
    receiving, sending = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(receiving)
            with stoppable(), open(sending, "wb") as pipe:
                pickle.dump(_table_or_error(path, options), pipe, pickle.HIGHEST_PROTOCOL)
        finally:
            os._exit(0)
    os.close(sending)
    try:
        with open(receiving, "rb") as pipe:
            yield lambda: _received(pipe)
    finally:
        # The child is gone already if the command was started with SIGCHLD ignored.
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGTERM)
            os.waitpid(child, 0)


def _large_text_target(options: argparse.Namespace) -> Path | None:
    if options.command in ("align", "fit", "translate"):
        path: Path = options.target
    elif options.command == "evaluate" and len(options.files) == 3:
        path = options.files[1]
    else:
        return None
    is_text = path != Path("-") and os.path.isfile(path) and BINARY.isdisjoint(map(str.lower, path.suffixes))
    return path if is_text and os.path.getsize(path) >= MIN_BYTES else None


def _table_or_error(path: Path, options: argparse.Namespace) -> Any:
    from jgalign.cli.inputs import read_vectors

    try:
        return read_vectors(path, options, repeats=True)
    except Exception as error:
        return error


def _received(pipe: IO[bytes]) -> Any:
    try:
        found = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        # The system has killed the reader.
        raise MemoryError from None
    if isinstance(found, Exception):
        raise found
    return found
