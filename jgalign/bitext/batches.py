"""From parallel text to a table and padded batches of few shapes, on the host."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np

from jgalign.bitext import spelling
from jgalign.bitext.config import Config
from jgalign.bitext.model import Batch
from jgalign.bitext.table import Side, Table
from jgalign.bitext.text import MAX_TOKENS, MAX_WORDS, Bitext

# A batch has about this many cells, so that its arrays stay in the processor's cache.
BATCH_CELLS = 1 << 19
# Compiling one more shape takes about as long as training on this many cells.
SHAPE_CELLS = 10_000_000
# Sentences whose lengths differ by less than this factor always share a shape.
SIZE_STEP = 1.04
WORD_BITS, PLACE_BITS = (MAX_WORDS - 1).bit_length(), (MAX_TOKENS**2 - 1).bit_length()
# NumPy sorts without the interpreter's lock. Every thread keeps the memory that it has used.
THREADS = 2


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
    groups = list(_groups(text.source.lengths, text.target.lengths))
    lines = [group[0] for group in groups]
    blank = list(_without_cells(text, groups))
    old = np.empty(0, np.int64) if trained is None else keys_of(trained)
    with ThreadPoolExecutor(THREADS) as pool:
        # A few batches at a time, or their keys would pile up while others are merged.
        rounds = (blank[first : first + 8 * THREADS] for first in range(0, len(blank), 8 * THREADS))
        keys = _union(
            old, (part for some in rounds for part in pool.map(lambda batch: _distinct(_cell_keys(batch)[0]), some))
        )
        table = _table_of(text, keys, config, trained)
        batches = list(pool.map(lambda batch: jax.device_put(batch._replace(cells=_cells(batch, keys))), blank))
        return Prepared(whole, table, batches, lines)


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
    groups = np.unique(pair_keys(prefixes[0][words[0]], prefixes[1][words[1]]), return_inverse=True)[1].astype(np.int32)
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


def _groups(source: np.ndarray, target: np.ndarray) -> Iterator[tuple[np.ndarray, int, int]]:
    """Each batch's lines, and its two padded lengths. The shapes minimise padding plus compilation."""
    lines = np.flatnonzero(source)
    if not len(lines):
        return
    sizes = np.maximum(source[lines], target[lines] * (source.sum() / target.sum()))
    steps = (np.log(sizes) / np.log(SIZE_STEP)).astype(int)
    lines = lines[np.argsort(steps, kind="stable")]
    ends = np.concatenate([[0], np.cumsum(np.unique(steps, return_counts=True)[1])])
    longest = [np.maximum.reduceat(side[lines], ends[:-1]).astype(np.int64) for side in (source, target)]
    costs, firsts = [0], [0]
    for last in range(1, len(ends)):
        rows, columns = (np.maximum.accumulate(side[:last][::-1])[::-1] for side in longest)
        choices = np.array(costs) + (ends[last] - ends[:last]) * rows * columns + SHAPE_CELLS
        costs.append(choices.min())
        firsts.append(int(choices.argmin()))
    last = len(ends) - 1
    while last:
        bucket, last = lines[ends[firsts[last]] : ends[last]], firsts[last]
        shape = int(source[bucket].max()), int(target[bucket].max())
        count = -(-len(bucket) // max(BATCH_CELLS // (shape[0] * shape[1]), 1))
        for batch in np.pad(bucket, (0, -len(bucket) % count), constant_values=-1).reshape(count, -1):
            yield batch, *shape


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
    return keys[_firsts(keys)]


def _union(keys: np.ndarray, parts: Iterable[np.ndarray]) -> np.ndarray:
    """Parts are merged in when they outgrow what is merged already, which bounds both time and memory."""
    waiting, size = [], 0
    for part in itertools.chain(parts, [None]):
        if part is not None:
            waiting.append(part)
            size += len(part)
        if part is None or size > 2 * len(keys) + BATCH_CELLS:
            keys, waiting, size = _distinct(np.concatenate([keys, *waiting])), [], 0
    return keys


def _cells(batch: Batch, keys: np.ndarray) -> np.ndarray:
    """Sorting keys with their places in the low bits is several times faster than searching for each."""
    wanted, real = _cell_keys(batch)
    packed = (wanted << PLACE_BITS | np.flatnonzero(real)).view(np.uint64)
    packed.sort()
    wanted = (packed >> PLACE_BITS).view(np.int64)
    firsts = np.flatnonzero(_firsts(wanted))
    cells = np.zeros(real.size, np.int32)
    found = np.searchsorted(keys, wanted[firsts]).astype(np.int32)
    cells[(packed & (2**PLACE_BITS - 1)).view(np.int64)] = np.repeat(found, np.diff(firsts, append=len(wanted)))
    return cells.reshape(real.shape)
