"""Which pairs of sentences go into one batch, and the few shapes that batches and small tables are padded to.

Compiling takes longer than training on a small text, so all small texts share their shapes.
"""

from collections.abc import Iterator
from typing import TypeVar

import jax
import numpy as np

from jgalign.bitext.model import Counts, State
from jgalign.bitext.table import Side, Table
from jgalign.ops.buckets import padded_to
from jgalign.ops.control import for_device

# The cells of a batch on a CPU, where they should fit the cache, and on an accelerator, which they should keep busy.
BATCH_CELLS = 1 << 18, 1 << 23
# A batch runs up to twice as fast if its pairs fill a CPU's vector registers, so all but the narrowest batches are
# widened to a multiple of this.
LANES = 16
# Compiling one more shape takes about as long as training on this many cells.
SHAPE_CELLS = 10_000_000
# The padded lengths of a small text's sentences, and of a large one's.
FEW_LENGTHS = np.array([64, 128, 256, 384, 512, 768, 1024, 1536, 2048])
MANY_LENGTHS = np.unique([*range(4, 64, 4), *range(64, 256, 8), *range(256, 2049, 64)])
# Padded sentence lengths for a large text that is read in parts.
SOME_LENGTHS = np.array([16, 24, 32, 44, *FEW_LENGTHS])
# For up to this many pairs, linking them one by one is faster than compiling a batch's shape.
FEW_PAIRS = 200
# A pair is lopsided if one side is this many times longer than the text's median length ratio predicts.
LOPSIDED = 4
# The smallest and the largest padded size of a table and of a vocabulary. Larger ones are not padded.
PADDED_PAIRS, PADDED_WORDS = (1 << 19, 1 << 21), (1 << 14, 1 << 16)

Tree = TypeVar("Tree", State, Counts)


def groups(source: np.ndarray, target: np.ndarray) -> Iterator[tuple[np.ndarray, int, int]]:
    """From the sentences' lengths, each batch's lines, with -1 for padding, and its two padded lengths."""
    lengths, lines = np.stack([source, target]).astype(np.int64), np.flatnonzero(source)
    if not len(lines):
        return
    ladder = FEW_LENGTHS if lengths.prod(axis=0).sum() < SHAPE_CELLS / 5 else MANY_LENGTHS
    ratio = np.median(source[lines] / target[lines])
    # With one length for both sides, the two directions share their code.
    scaled = lengths * np.array([[1], [1 if 0.75 < ratio < 1 / 0.75 else ratio]])
    sizes = scaled.max(axis=0)
    for side in (0, 1):
        apart = (scaled[side] > LOPSIDED * scaled[1 - side])[lines]
        if np.sum(sizes[lines[apart]] ** 2) > SHAPE_CELLS / 10:
            yield from _batches(lines[apart], lengths, sizes, ladder)
            lines = lines[~apart]
    yield from _batches(lines, lengths, sizes, ladder)


def fixed_groups(source: np.ndarray, target: np.ndarray) -> Iterator[tuple[np.ndarray, int, int]]:
    """`groups` for streamed text, with a few fixed square shapes. Up to `FEW_PAIRS` pairs get a batch each."""
    lines, sizes = np.flatnonzero(source), np.maximum(source, target)
    ladder = FEW_LENGTHS if source @ target.astype(np.int64) < SHAPE_CELLS / 5 else SOME_LENGTHS
    rungs = ladder[np.searchsorted(ladder, sizes[lines])]
    for size in np.unique(rungs).tolist():
        width = 1 if len(lines) <= FEW_PAIRS else max(BATCH_CELLS[0] // size**2, 1)
        yield from _filled(lines[rungs == size], width, size, size)


def _filled(lines: np.ndarray, width: int, rows: int, columns: int) -> Iterator[tuple[np.ndarray, int, int]]:
    for batch in np.pad(lines, (0, -len(lines) % width), constant_values=-1).reshape(-1, width):
        yield batch, rows, columns


def _batches(
    lines: np.ndarray, lengths: np.ndarray, sizes: np.ndarray, ladder: np.ndarray
) -> Iterator[tuple[np.ndarray, int, int]]:
    """Batch lines of similar `sizes`, in the shapes that minimise the cost of padding plus compiling.

    A line's rung is the first length of `ladder` that holds it. Dynamic programming chooses which consecutive rungs
    share a shape.
    """
    if not len(lines):
        return
    rungs = np.searchsorted(ladder, sizes[lines])
    lines = lines[np.argsort(rungs, kind="stable")]
    ends = np.concatenate([[0], np.cumsum(np.unique(rungs, return_counts=True)[1])])
    longest = np.maximum.reduceat(lengths[:, lines], ends[:-1], axis=1)

    def shapes(last: int) -> np.ndarray:
        """For each rung before `last`, the smallest shape that holds all lines from that rung up to `last`."""
        shapes = ladder[np.searchsorted(ladder, np.maximum.accumulate(longest[:, last - 1 :: -1], axis=1)[:, ::-1])]
        return np.where(shapes.min(axis=0) >= 0.75 * shapes.max(axis=0), shapes.max(axis=0), shapes)

    costs, firsts = [0], [0]
    for last in range(1, len(ends)):
        choices = np.array(costs) + (ends[last] - ends[:last]) * shapes(last).prod(axis=0) + SHAPE_CELLS
        costs.append(choices.min())
        firsts.append(int(choices.argmin()))
    last = len(ends) - 1
    while last:
        (rows, columns), chosen = shapes(last)[:, firsts[last]].tolist(), lines[ends[firsts[last]] : ends[last]]
        width, last = max(for_device(*BATCH_CELLS) // (rows * columns), 1), firsts[last]
        yield from _filled(chosen, width + -width % LANES if width > LANES // 4 else width, rows, columns)


def padded_table(table: Table) -> Table:
    """`table` with words that never occur and pairs that were never seen, which change no probability."""
    pairs = _padded_size(len(table.prior), *PADDED_PAIRS)
    words = [len(table.source.counts), len(table.target.counts)]
    # Two small vocabularies get one size.
    words = [_padded_size(max(count, min(max(words), PADDED_WORDS[1])), *PADDED_WORDS) for count in words]
    source, target = (
        Side(padded_to(side.words, pairs), *(padded_to(part, size) for part in side[1:]))
        for side, size in zip((table.source, table.target), words, strict=True)
    )
    return Table(source, target, *(padded_to(part, pairs) for part in table[2:]))


def resized(tree: Tree, table: Table) -> Tree:
    """Probabilities or counts, padded or cut on the host to the sizes of `table`."""

    def fit(part: jax.Array, size: int) -> jax.Array:
        return jax.device_put(np.asarray(part)[:size]) if len(part) > size else padded_to(part, size)

    null = fit(tree.null[0], len(table.target.counts)), fit(tree.null[1], len(table.source.counts))
    return type(tree)(jax.tree.map(lambda part: fit(part, len(table.prior)), tree[0]), null, *tree[2:])


def _padded_size(size: int, least: int, most: int) -> int:
    return size if size > most else max(least, 1 << (size - 1).bit_length())
