"""What the subcommands share: exit statuses, argument types, progress and mapped tables."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from jgalign.embedding import Embedding
from jgalign.io.errors import InputError
from jgalign.io.mapping import read_mapping
from jgalign.io.vectors import Table, read_table
from jgalign.mapping import SpaceMap

DONE, BAD_INPUT, NOT_ALIGNED = 0, 2, 3
# Rows mapped at a time, so that no temporary is as large as the table.
CHUNK_ROWS = 20_000
# A log file gets a line when the stage changes, and otherwise this often.
LOG_SECONDS = 10


def integer(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    """An argument type for whole numbers in a range."""

    def whole_number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}, but is {text}")
        return int(text)

    return whole_number


class ProgressLine:
    """Progress on standard error: one line that is rewritten on a terminal, or a few lines in a log."""

    def __init__(self, *, quiet: bool) -> None:
        self.quiet, self.began, self.stage, self.shown = quiet, time.monotonic(), "", 0.0

    def __call__(self, stage: str, done: int = 0, total: int = 1, detail: str = "") -> None:
        seconds = time.monotonic() - self.began
        line = f"{seconds:5.0f} s  {stage}" + (f" {done:,}/{total:,}" if total > 1 else "") + detail
        if not self.quiet and sys.stderr.isatty():
            print(f"\x1b[K{line}", end="\r", file=sys.stderr, flush=True)
        elif not self.quiet and (stage != self.stage or seconds > self.shown + LOG_SECONDS):
            print(line, file=sys.stderr, flush=True)
            self.stage, self.shown = stage, seconds

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        if not self.quiet and sys.stderr.isatty():
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def embedding_of(table: Table) -> Embedding:
    """A table's numbers."""
    return Embedding(*jax.device_put((table.vectors, table.variances)))


def mapped(path: Path, table: Table, space_map: SpaceMap) -> Table:
    """The table that was read from `path`, in the shared space."""
    if table.vectors.shape[1] != len(space_map.centre):
        raise InputError(path, f"has dimension {table.vectors.shape[1]}, but the mapping takes {len(space_map.centre)}")
    vectors = np.empty((len(table.words), space_map.matrix.shape[1]), np.float32)
    variances = None if table.variances is None else np.empty_like(vectors)
    for first in range(0, len(vectors), CHUNK_ROWS):
        rows = slice(first, first + CHUNK_ROWS)
        chunk = table._replace(
            vectors=table.vectors[rows], variances=None if table.variances is None else table.variances[rows]
        )
        vectors[rows], variance = _apply(space_map, embedding_of(chunk))
        if variances is not None:
            variances[rows] = variance
    if not (np.isfinite(vectors).all() and (variances is None or np.isfinite(variances).all())):
        raise InputError(path, "holds numbers too large to map in float32")
    return table._replace(vectors=vectors, variances=variances)


_apply = jax.jit(SpaceMap.apply)


def add_aligned_pair(parser: argparse.ArgumentParser) -> None:
    """The arguments that `read_aligned_pair` reads."""
    parser.add_argument("source", type=Path, metavar="SRC", help="aligned source vectors, such as DIR/src.vec")
    parser.add_argument("target", type=Path, metavar="TGT", help="aligned target vectors, such as DIR/tgt.vec")
    parser.add_argument("--mapping", type=Path, metavar="FILE", help="SRC and TGT are raw: map them by this first")
    parser.add_argument("--reverse", action="store_true", help="translate from the target into the source")


def read_aligned_pair(options: argparse.Namespace) -> tuple[Table, Table]:
    """The table to translate from and the table to translate into, in one space."""
    mapping = read_mapping(options.mapping) if options.mapping else None
    source, target = read_table(options.source), read_table(options.target)
    if mapping:
        source, target = mapped(options.source, source, mapping.source), mapped(options.target, target, mapping.target)
    if source.vectors.shape[1] != target.vectors.shape[1]:
        cause = f"has dimension {target.vectors.shape[1]}, but {options.source} has {source.vectors.shape[1]}"
        raise InputError(options.target, f"{cause}; give aligned vectors, or --mapping")
    return (target, source) if options.reverse else (source, target)
