"""From parallel text to a table and padded batches of few shapes, on the host."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from jgalign.bitext import shapes
from jgalign.bitext.config import Config
from jgalign.bitext.model import Batch
from jgalign.bitext.table import Side, Table
from jgalign.bitext.text import MAX_WORDS, Bitext
from jgalign.text import spelling

# The bits of a word's index. `Lookup` adds up to one stand-in for each word and one more, which doubles the range.
WORD_BITS = (2 * MAX_WORDS).bit_length()
# A cell is a source and a target token of one sentence pair. This many cells' keys are sorted at a time.
RUN_CELLS = 1 << 20
# NumPy releases the GIL while it sorts. The threads are capped because each holds on to the memory that it has used.
THREADS = min(os.cpu_count() or 1, 8)


class Prepared(NamedTuple):
    """A text as the models take it. `lines` says which pair of the text is in each column of a batch; -1 is padding."""

    text: Bitext
    table: Table
    batches: list[Batch]
    lines: list[np.ndarray]


def prepare(text: Bitext, config: Config) -> Prepared:
    """The table of all pairs of words that occur together, and the text as batches.

    Pairs whose two sides are the same are in no batch, unless `config.learn_copies` or there is nothing else to learn
    from.
    """
    whole, text = text, _without_copies(text, config)
    text = text if text.source.lengths.any() else whole
    groups = list(shapes.groups(text.source.lengths, text.target.lengths))
    with ThreadPoolExecutor(THREADS) as pool:
        # The keys of the first runs are merged while the later runs are still being numbered.
        to_merge, runs = itertools.tee(pool.map(_numbered_run, _runs(_without_cells(text, groups))))
        keys = _union(run.keys for run in to_merge)
        table = pool.submit(build_table, [side.words for side in text], [side.counts() for side in text], keys, config)
        batches = [batch for run in pool.map(lambda run: _renumbered(run, keys), runs) for batch in run]
        return Prepared(whole, table.result(), batches, [group[0] for group in groups])


def without_table(text: Bitext, config: Config) -> Prepared:
    """A text for a trained model, in batches of fixed shapes. The table and the cells are left to `Lookup`."""
    rest = _without_copies(text, config)
    groups = list(shapes.fixed_groups(rest.source.lengths, rest.target.lengths))
    return Prepared._make([text, None, list(_without_cells(rest, groups)), [group[0] for group in groups]])


def _without_copies(text: Bitext, config: Config) -> Bitext:
    copies = text.copies & (not config.learn_copies)
    return Bitext(text.source.without(copies), text.target.without(copies))


def keys_of(table: Table) -> np.ndarray:
    """The `pair_keys` of the table's pairs, which are in ascending order."""
    return pair_keys(np.asarray(table.source.words), np.asarray(table.target.words))


def build_table(
    vocabularies: Sequence[list[str]], counts: Sequence[np.ndarray], keys: np.ndarray, config: Config
) -> Table:
    """The table of the pairs `keys`, from each side's words and how often they occur."""
    words = split_keys(keys)
    prefixes = [spelling.prefixes(vocabulary, config.prefix) for vocabulary in vocabularies]
    source, target = (
        Side._make([*parts, n.astype(np.float32)]) for *parts, n in zip(words, prefixes, counts, strict=True)
    )
    groups = numbered(prefixes[0][words[0]].astype(np.int64) * len(prefixes[1]) + prefixes[1][words[1]])[1]
    likeness = spelling.likeness(spelling.signatures(vocabularies[0]), spelling.signatures(vocabularies[1]), *words)
    table: Table = jax.device_put(Table(source, target, groups, likeness, 0 * likeness, np.ones(len(keys), bool)))  # type: ignore[arg-type]
    return table


def _without_cells(text: Bitext, groups: list[tuple[np.ndarray, int, int]]) -> Iterator[Batch]:
    starts = [side.starts() for side in text]
    for lines, *sizes in groups:
        lengths = [np.where(lines < 0, 0, side.lengths[lines]) for side in text]
        tokens = [
            side.tokens[np.where(places < length, start[lines] + places, 0)]
            for side, start, length, places in zip(
                text, starts, lengths, (np.arange(size)[:, None] for size in sizes), strict=True
            )
        ]
        yield Batch._make([None, *tokens, *lengths, None])


def pair_keys(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """One integer key for each pair of words. Keys sort by source word and then by target word."""
    return source.astype(np.int64) << WORD_BITS | target


def split_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two words of each of some `pair_keys`."""
    return (keys >> WORD_BITS).astype(np.int32), (keys & (2**WORD_BITS - 1)).astype(np.int32)


def cell_keys(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The keys of the cells that are not padding, and the mask of those cells."""
    source, target, m, n = map(np.asarray, batch[1:5])
    real = (np.arange(len(target))[:, None, None] < n) & (np.arange(len(source))[:, None] < m)
    return pair_keys(source, target[:, None])[real], real


def _firsts(ordered: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones(len(ordered[:1]), bool), ordered[1:] != ordered[:-1]])


def _distinct(keys: np.ndarray) -> np.ndarray:
    keys.sort()
    return keys[np.flatnonzero(_firsts(keys))]


def _union(parts: Iterable[np.ndarray]) -> np.ndarray:
    """The sorted distinct keys of all parts.

    Parts wait until they outgrow the merged keys, and are then merged at once. That bounds both time and memory.
    """
    keys, waiting, size = np.empty(0, np.int64), [], 0
    for part in itertools.chain(parts, [None]):
        if part is not None:
            waiting.append(part)
            size += len(part)
        if part is None or size > 2 * len(keys) + RUN_CELLS:
            keys, waiting, size = _distinct(np.concatenate([keys, *waiting])), [], 0
    return keys


def _runs(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    """Group batches into runs of up to `RUN_CELLS` cells, so that a key that they share is looked up only once."""
    run, cells = list[Batch](), 0
    for batch in batches:
        size = int(batch.source_lengths @ batch.target_lengths)
        if run and cells + size > RUN_CELLS:
            yield run
            run, cells = [], 0
        run, cells = [*run, batch], cells + size
    if run:
        yield run


class _Run(NamedTuple):
    """Some batches whose cells are indices into their own sorted `keys`."""

    batches: list[Batch]
    keys: np.ndarray


def _numbered_run(batches: list[Batch]) -> _Run:
    wanted, masks = zip(*map(cell_keys, batches), strict=True)
    keys, places = numbered(np.concatenate(wanted))
    parts = np.split(places, np.cumsum(list(map(len, wanted)))[:-1])
    cells = [np.zeros(real.shape, np.int32) for real in masks]
    for own, real, part in zip(cells, masks, parts, strict=True):
        own[real] = part
    return _Run([batch._replace(cells=own) for batch, own in zip(batches, cells, strict=True)], keys)  # type: ignore[arg-type]


def _renumbered(run: _Run, keys: np.ndarray) -> list[Batch]:
    """A run's batches on the device, with each cell as an index into all `keys`. The run is emptied, to save memory."""
    places = np.searchsorted(keys, run.keys).astype(np.int32)
    batches = [jax.device_put(batch._replace(cells=places.take(batch.cells))) for batch in run.batches]  # type: ignore[arg-type]
    run.batches.clear()
    return batches


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse. Sorting keys with their indices in the low bits is several times faster."""
    bits = len(keys).bit_length()
    if bits + int(keys.max(initial=0)).bit_length() > 63:
        distinct, places = np.unique(keys, return_inverse=True)
        return distinct, places.astype(np.int32)
    packed = keys << bits | np.arange(len(keys))
    packed.sort()
    keys = packed >> bits
    firsts, places = np.flatnonzero(_firsts(keys)), np.empty(len(keys), np.int32)
    places[packed & (2**bits - 1)] = np.repeat(
        np.arange(len(firsts), dtype=np.int32), np.diff(firsts, append=len(keys))
    )
    return keys[firsts], places
