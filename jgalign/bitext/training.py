"""A whole training run, as a host loop over compiled batches, and the model that it leaves."""

import dataclasses
import functools
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgalign.bitext import model
from jgalign.bitext.batches import Prepared, keys_of, prepare
from jgalign.bitext.config import Config
from jgalign.bitext.shapes import padded_table, resized
from jgalign.bitext.table import Table
from jgalign.bitext.text import Bitext, Sentences
from jgalign.ops.compiling import full_stage, stage

# In nats, beyond half of one for each token.
SWAP_EVIDENCE = 3.0
posteriors = stage(model.posteriors, hasty=0)
# Compiled with less effort, its scattering takes three times as long.
_count = full_stage(model.count, donated=("counts",))
_maximise = stage(model.maximise, hasty=0)
_add = stage(functools.partial(jax.tree.map, jnp.add), hasty=0)
_init = stage(model.init, hasty=0)
_no_counts = stage(model.no_counts, hasty=0)


class Trained(NamedTuple):
    """A trained model. It keeps counts and not probabilities, so that it can also score pairs that it never saw.

    Attributes:
        words: The source and the target vocabulary.
        config: How it was trained.
        table: Its pairs of words.
        counts: The last round's.
        positions: The weights that the last round ran with.
    """

    words: tuple[list[str], list[str]]
    config: Config
    table: Table
    counts: model.Counts
    positions: jax.Array

    def state(self) -> model.State:
        """The probabilities."""
        return resized(self.padded_state(), self.table)

    def padded_state(self) -> model.State:
        """The same in the sizes that `train` has compiled for."""
        table = padded_table(self.table)
        return _maximise(resized(self.counts, table), self.positions, table, self.config)

    def adapt(self, text: Bitext) -> tuple["Trained", Prepared]:
        """The model with room for the words and pairs of a new text, and that text prepared for it."""
        if self._is_other_way(text):
            raise ValueError("the text's sides are swapped: its source is in the model's target language; swap them")
        text = Bitext(text.source.after(self.words[0]), text.target.after(self.words[1]))
        prepared = prepare(text, self.config, self.table)
        old, size = np.searchsorted(keys_of(prepared.table), keys_of(self.table)), len(prepared.table.prior)
        pairs = np.zeros((len(self.counts.pairs), size), self.counts.pairs[0].dtype)
        pairs[:, old] = self.counts.pairs
        counts = resized(self.counts._replace(pairs=jax.device_put(tuple(pairs))), prepared.table)
        return self._replace(
            words=(text.source.words, text.target.words), table=prepared.table, counts=counts
        ), prepared

    def meet(self, prepared: Prepared) -> tuple["Trained", Prepared]:
        """The model and the text as they are, if the two share their table, and else adapted."""
        return (self, prepared) if prepared.table is self.table else self.adapt(prepared.text)

    def _is_other_way(self, text: Bitext) -> bool:
        """Whether each side's words are far likelier in the model's other language."""

        counts = [np.asarray(side.counts, float) for side in (self.table.source, self.table.target)]
        shares = [dict(zip(words, n / n.sum(), strict=True)) for words, n in zip(self.words, counts, strict=True)]

        def log_likelihood(side: Sentences, language: int) -> float:
            known = np.array([shares[language].get(word, 0) for word in side.words])
            return float(side.counts() @ np.log(known + 0.5 / counts[0].sum()))

        gains = [log_likelihood(side, 1 - place) - log_likelihood(side, place) for place, side in enumerate(text)]
        return all(gain > SWAP_EVIDENCE + len(side.tokens) / 2 for gain, side in zip(gains, text, strict=True))

    def lexicon(self, least: float = 0.3) -> Iterator[tuple[str, str, float]]:
        """The pairs whose two probabilities have a geometric mean of `least` or more, with that mean.

        Source words come by frequency, and each one's likeliest translation first.
        """
        scores = np.sqrt(np.asarray(self.state().translation).prod(axis=1))
        kept = np.flatnonzero((scores >= least) & np.asarray(self.table.seen))
        rows, columns = (np.asarray(side.words)[kept] for side in self.table[:2])
        for place in np.lexsort((-scores[kept], rows, -np.asarray(self.table.source.counts)[rows])).tolist():
            yield self.words[0][rows[place]], self.words[1][columns[place]], float(scores[kept[place]])


def train(prepared: Prepared, config: Config, progress: Callable[[str, int, int], None] = lambda *_: None) -> Trained:
    """`config.first_rounds` of IBM 1, then `config.rounds` of its model. Each round is `model.step`."""
    table, batches = padded_table(prepared.table), prepared.batches
    if not batches:
        raise ValueError("the text has no pair with words on both sides")
    rounds = [dataclasses.replace(config, model="ibm1")] * config.first_rounds + [config] * config.rounds
    state = _init(table, rounds[0])
    for done, each in enumerate(rounds):
        if done and each.model != rounds[done - 1].model:
            state = _init(table, each, state)
        counts = _expect(state, batches, each, functools.partial(progress, f"round {done + 1} of {len(rounds)}"))
        if done + 1 < len(rounds):
            state = _maximise(counts, state.positions, table, each)
    words = prepared.text.source.words, prepared.text.target.words
    return Trained(words, config, prepared.table, resized(counts, prepared.table), state.positions)


def _expect(
    state: model.State, batches: list[model.Batch], config: Config, progress: Callable[[int, int], None]
) -> model.Counts:
    """`model.expect` in two threads. Each has fixed batches and sums of its own, so their timing changes nothing."""
    stopped = threading.Event()

    def lane(part: list[model.Batch], report: Callable[[int, int], None]) -> model.Counts:
        counts: model.Counts = _no_counts(state, config)
        statistics = np.array(counts.positions)
        counts = counts._replace(positions=jax.device_put(np.zeros(2, statistics.dtype)))
        nothing = jax.device_put(np.zeros((), statistics.dtype))
        for place, batch in enumerate(itertools.takewhile(lambda _: not stopped.is_set(), part)):
            report(place, len(part))
            # The statistics are added apart, so that all models share one compiled `count` for each shape.
            forward, reverse = posteriors(state, batch, config)
            statistics += np.stack([forward.statistics, reverse.statistics])
            counts = _count(counts, batch, *(way._replace(statistics=nothing) for way in (forward, reverse)))
        return counts._replace(positions=jax.device_put(statistics))

    with ThreadPoolExecutor(1) as pool:
        try:
            # From opposite ends, the two compile different shapes.
            other = pool.submit(lane, batches[1::2][::-1], lambda *_: None)
            total: model.Counts = _add(lane(batches[::2], progress), other.result())
        finally:
            stopped.set()
    return total
