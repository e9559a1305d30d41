"""What the subcommands share: exit statuses, argument types, progress and mapped tables."""

import argparse
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from jgalign.embedding import Embedding
from jgalign.evaluation.retrieval import GAUSSIAN_CRITERIA
from jgalign.io.errors import InputError
from jgalign.io.mapping import read_mapping
from jgalign.io.vectors import Table, read_table
from jgalign.mapping import SpaceMap

DONE, BAD_INPUT, NOT_ALIGNED = 0, 2, 3
# Numbers mapped at a time, so that no temporary is as large as the table.
CHUNK_NUMBERS = 6_000_000
# A log file gets a line when the stage changes, and otherwise this often.
LOG_SECONDS = 10


def integer(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    """An argument type for whole numbers in a range."""

    def whole_number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}, but is {text}")
        return int(text)

    return whole_number


def number(text: str) -> float:
    """An argument type for finite numbers that are not negative."""
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number of at least 0, but is {text}")
    return float(text)


def share(text: str) -> float:
    """An argument type for numbers from 0 to just under 1."""
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 0 and under 1, but is {text}")
    return float(text)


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


def embedding_of(table: Table, rows: np.ndarray | slice = slice(None)) -> Embedding:
    """The numbers of some of a table's words."""
    return Embedding(*jax.device_put(table.arrays(rows)))


def mapped(path: Path, table: Table, space_map: SpaceMap, *, exact: bool = False) -> Table:
    """The table that was read from `path`, in the shared space."""
    if table.vectors.shape[1] != len(space_map.centre):
        raise InputError(path, f"has dimension {table.vectors.shape[1]}, but the mapping takes {len(space_map.centre)}")
    shapes = _apply.eval_shape(space_map, embedding_of(table, slice(1)), exact=exact)
    arrays = jax.tree.map(lambda part: np.empty((len(table.words), *part.shape[1:]), np.float32), shapes)
    size = max(1, CHUNK_NUMBERS // sum(part.size for part in jax.tree.leaves(shapes)))
    for rows in (slice(first, first + size) for first in range(0, len(table.words), size)):
        chunk = _apply(space_map, embedding_of(table, rows), exact=exact)
        for whole, part in zip(jax.tree.leaves(arrays), jax.tree.leaves(chunk), strict=True):
            whole[rows] = part
            if not np.isfinite(whole[rows]).all():
                raise InputError(path, "holds numbers too large to map in float32")
    return Table(table.words, *arrays)


_apply = jax.jit(SpaceMap.apply, static_argnames="exact")


def check_criterion(criterion: str, source: Embedding, target: Embedding) -> None:
    """Refuse a criterion that needs what the files do not hold."""
    if criterion in GAUSSIAN_CRITERIA and not (source.gaussian and target.gaussian):
        raise InputError(
            f"--criterion {criterion}", "needs Gaussians on both sides, such as DIR/src.npz and DIR/tgt.npz"
        )


def add_pair_options(parser: argparse.ArgumentParser) -> None:
    """The options that `read_aligned_pair` reads, beside `source` and `target`."""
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
