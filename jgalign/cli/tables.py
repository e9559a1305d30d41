"""Tables of vectors as the commands use them."""

import argparse
from pathlib import Path

import jax
import numpy as np

from jgalign.cli.console import ProgressLine
from jgalign.cli.inputs import read_vectors
from jgalign.embedding import Embedding
from jgalign.io.errors import InputError
from jgalign.io.lexicon import known_pairs
from jgalign.io.lookup import Finder, finder
from jgalign.io.mapping import read_mapping
from jgalign.io.vectors import Table, check_writable, write_table
from jgalign.ops.neighbours import by_distance
from jgalign.retrieval.criteria import GAUSSIAN_CRITERIA
from jgalign.workflows.apply import mapped


def embedding_of(table: Table, rows: np.ndarray | slice = slice(None)) -> Embedding:
    """Some of a table's rows as an `Embedding` on the device."""
    return Embedding(*jax.device_put(table.arrays(rows)))


def present_rows(table: Table) -> np.ndarray:
    """Which rows hold a vector. Where directions are compared, a zero row stands for a word that has none."""
    return np.atleast_1d(table.vectors.any(axis=1) | by_distance(table.vectors.shape[1]))


def row_finder(table: Table, *, exact: bool = False) -> Finder:
    """Finds a word's row, if the word has a vector."""
    return finder(table.words, exact=exact, present=present_rows(table).tolist())


def check_words(path: Path, table: Table, out: Path) -> None:
    """Refuse, before any long work, the words of `path` that `write_mapped` could not write to `out`."""
    check_writable(path, table.with_underscores(path), out)


def write_mapped(stem: Path, table: Table) -> None:
    """Write `stem`.vec, and `stem`.npz too if text cannot hold all of the table."""
    plain = table.with_underscores(stem)
    write_table(stem.with_suffix(".vec"), plain)
    if table.gaussian or plain.words != table.words:
        write_table(stem.with_suffix(".npz"), table)


def check_criterion(criterion: str, source: Embedding, target: Embedding) -> None:
    """Refuse a criterion for Gaussians if either file holds points."""
    if criterion in GAUSSIAN_CRITERIA and not (source.gaussian and target.gaussian):
        raise InputError(
            f"--criterion {criterion}", "needs Gaussians on both sides, such as DIR/src.npz and DIR/tgt.npz"
        )


def read_sides(options: argparse.Namespace, progress: ProgressLine, *, repeats: bool = False) -> tuple[Table, Table]:
    """The source's table and the target's. With `repeats`, rows whose name has come before are kept."""
    source = read_vectors(options.source, options, progress=progress, repeats=repeats)
    if options.read_target is None:
        return source, read_vectors(options.target, options, progress=progress, repeats=repeats)
    progress(f"reading {options.target.name}")
    target: Table = options.read_target()
    return source, target if repeats else target.distinct()


def gold_rows(
    path: Path, lexicon: list[tuple[str, str]], source: Table, target: Table, *, exact: bool = False
) -> dict[int, list[int]]:
    """Each test word's row, with the rows of its translations."""
    gold: dict[int, list[int]] = {}
    for row, answer in known_pairs(path, lexicon, *(row_finder(side, exact=exact) for side in (source, target))):
        gold.setdefault(row, []).append(answer)
    return gold


def read_aligned_pair(options: argparse.Namespace) -> tuple[Table, Table]:
    """The table to translate from and the table to translate into, in one space."""
    mapping = read_mapping(options.mapping) if options.mapping else None
    with ProgressLine(quiet=options.quiet) as progress:
        source, target = read_sides(options, progress)
    if mapping:
        source, target = mapped(options.source, source, mapping.source), mapped(options.target, target, mapping.target)
    if source.vectors.shape[1] != target.vectors.shape[1]:
        cause = f"has dimension {target.vectors.shape[1]}, but {options.source} has {source.vectors.shape[1]}"
        raise InputError(options.target, f"{cause}; give aligned vectors, or --mapping")
    return (target, source) if options.reverse else (source, target)
