"""From parallel text to a table and padded batches of few shapes, on the host."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from jgalign.bitext import shapes, spelling
from jgalign.bitext.config import Config
from jgalign.bitext.model import Batch
from jgalign.bitext.table import Side, Table
from jgalign.bitext.text import MAX_WORDS, Bitext

WORD_BITS = (MAX_WORDS - 1).bit_length()
# Cells whose keys are sorted at a time.
RUN_CELLS = 1 << 20
# NumPy sorts without the interpreter's lock. Every thread keeps the memory that it has used.
THREADS = min(os.cpu_count() or 1, 8)


class Prepared(NamedTuple):
    """A text as the models take it. `lines` says which pair of the text is in each column of a batch; -1 is padding."""

    text: Bitext
    table: Table
    batches: list[Batch]
    lines: list[np.ndarray]


def prepare(text: Bitext, config: Config, trained: Table | None = None) -> Prepared:
    """The table of all pairs of words that occur together, and the text as batches.

    Pairs whose two sides are the same are in no batch, unless `config.learn_copies` or there is nothing else to learn
    from. `trained` is for `Trained.adapt`.
    """
    whole, copies = text, text.copies()
    if not config.learn_copies and (trained is not None or text.source.lengths[~copies].any()):
        text = Bitext(text.source.without(copies), text.target.without(copies))
    groups = list(shapes.groups(text.source.lengths, text.target.lengths))
    old = np.empty(0, np.int64) if trained is None else keys_of(trained)
    runs = list(_runs(_without_cells(text, groups)))
    with ThreadPoolExecutor(THREADS) as pool:
        # A few runs at a time, or their keys would pile up while others are merged.
        rounds = (runs[first : first + 4 * THREADS] for first in range(0, len(runs), 4 * THREADS))
        keys = _union(old, (part for some in rounds for part in pool.map(_keys_of_run, some)))
        table = pool.submit(_table_of, text, keys, config, trained)
        batches = [batch for run in pool.map(lambda run: _with_cells(run, keys), runs) for batch in run]
        return Prepared(whole, table.result(), batches, [group[0] for group in groups])


def keys_of(table: Table) -> np.ndarray:
    """A number for each pair, in rising order."""
    return pair_keys(np.asarray(table.source.words), np.asarray(table.target.words))


def build_table(
    vocabularies: Sequence[list[str]], counts: Sequence[np.ndarray], keys: np.ndarray, config: Config
) -> Table:
    """The table of the pairs `keys`, from each side's words and how often they occur."""
    words = (keys >> WORD_BITS).astype(np.int32), (keys & (MAX_WORDS - 1)).astype(np.int32)
    prefixes = [spelling.prefixes(vocabulary, config.prefix) for vocabulary in vocabularies]
    source, target = (
        Side._make([*parts, n.astype(np.float32)]) for *parts, n in zip(words, prefixes, counts, strict=True)
    )
    groups = _numbered(prefixes[0][words[0]].astype(np.int64) * len(prefixes[1]) + prefixes[1][words[1]])[1]
    likeness = spelling.likeness(vocabularies[0], vocabularies[1], *words)
    table: Table = jax.device_put(Table(source, target, groups, likeness, 0 * likeness, np.ones(len(keys), bool)))  # type: ignore[arg-type]
    return table


def _table_of(text: Bitext, keys: np.ndarray, config: Config, trained: Table | None) -> Table:
    vocabularies = [side.words for side in text]
    if trained is None:
        return build_table(vocabularies, [side.counts() for side in text], keys, config)
    counts = [
        np.pad(side.counts, (0, len(new) - len(side.counts)))
        for side, new in zip(trained[:2], vocabularies, strict=True)
    ]
    old, prior, seen = (
        np.searchsorted(keys, keys_of(trained)),
        np.zeros(len(keys), np.float32),
        np.zeros(len(keys), bool),
    )
    prior[old], seen[old] = trained.prior, trained.seen
    return build_table(vocabularies, counts, keys, config)._replace(
        prior=jax.device_put(prior), seen=jax.device_put(seen)
    )


def _without_cells(text: Bitext, groups: list[tuple[np.ndarray, int, int]]) -> Iterator[Batch]:
    starts = [np.cumsum(side.lengths) - side.lengths for side in text]
    for lines, *sizes in groups:
        lengths = [np.where(lines < 0, 0, side.lengths[lines]) for side in text]
        tokens = [
            side.tokens[np.where(places < length, start[lines] + places, 0)]
            for side, start, length, places in zip(
                text, starts, lengths, (np.arange(size)[:, None] for size in sizes), strict=True
            )
        ]
        yield Batch._make([None, *tokens, *lengths])


def pair_keys(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """One number for two words, which sorts by the first."""
    return source.astype(np.int64) << WORD_BITS | target


def _cell_keys(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """The keys of the cells that are not padding, and which those are."""
    source, target = np.asarray(batch.source), np.asarray(batch.target)
    real = (np.arange(len(target))[:, None, None] < batch.target_lengths) & (
        np.arange(len(source))[:, None] < batch.source_lengths
    )
    return pair_keys(source, target[:, None])[real], real


def _firsts(ordered: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones(len(ordered[:1]), bool), ordered[1:] != ordered[:-1]])


def _distinct(keys: np.ndarray) -> np.ndarray:
    keys.sort()
    return keys[np.flatnonzero(_firsts(keys))]


def _union(keys: np.ndarray, parts: Iterable[np.ndarray]) -> np.ndarray:
    """Parts are merged in when they outgrow what is merged already, which bounds both time and memory."""
    waiting, size = [], 0
    for part in itertools.chain(parts, [None]):
        if part is not None:
            waiting.append(part)
            size += len(part)
        if part is None or size > 2 * len(keys) + RUN_CELLS:
            keys, waiting, size = _distinct(np.concatenate([keys, *waiting])), [], 0
    return keys


def _runs(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    """Some batches at a time. Together they hold fewer distinct keys, which lie closer in the table."""
    run, cells = list[Batch](), 0
    for batch in batches:
        size = int(batch.source_lengths @ batch.target_lengths)
        if run and cells + size > RUN_CELLS:
            yield run
            run, cells = [], 0
        run, cells = [*run, batch], cells + size
    yield from [run] * bool(run)


def _keys_of_run(run: list[Batch]) -> np.ndarray:
    return _distinct(np.concatenate([_cell_keys(batch)[0] for batch in run]))


def _with_cells(run: list[Batch], keys: np.ndarray) -> list[Batch]:
    """The batches on the device, with their cells as places among `keys`."""
    wanted, masks = zip(*map(_cell_keys, run), strict=True)
    own, places = _numbered(np.concatenate(wanted))
    places = np.searchsorted(keys, own).astype(np.int32)[places]
    batches = []
    for batch, real, part in zip(run, masks, np.split(places, np.cumsum(list(map(len, wanted)))[:-1]), strict=True):
        cells = np.zeros(real.shape, np.int32)
        cells[real] = part
        batches.append(jax.device_put(batch._replace(cells=cells)))  # type: ignore[arg-type]
    return batches


def _numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse. Sorting keys with their places in the low bits is several times faster."""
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
