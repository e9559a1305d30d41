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
from jgalign.bitext.batches import Prepared
from jgalign.bitext.config import Config
from jgalign.bitext.encoded import Encode
from jgalign.bitext.shapes import padded_table, resized
from jgalign.bitext.similarity import Metric
from jgalign.bitext.table import Table
from jgalign.ops.compiling import stage

# The relative change in an encoder's states that another device, or weights saved as float16, can explain.
PROBE_TOLERANCE = 0.005

posteriors = stage(model.posteriors, effort="reduced")
# With less compiler effort, the scatter-adds in `count` take three times as long.
_count = stage(model.count, donated=("counts",), effort="full")
_maximise = stage(model.maximise, effort="reduced", long_sums=True)
_init = stage(model.init, effort="reduced")
_no_counts = stage(model.no_counts, effort="reduced")


class EncoderNote(NamedTuple):
    """The encoder that a model was trained with. Older saved models have no revision and no probe.

    Attributes:
        name: Its name on Hugging Face, or its folder.
        layer: The layer whose states were used.
        metric: The metric on those states.
        revision: Its commit on Hugging Face.
        probe: Some words and the encoder's states for them, which identify its weights and its tokenizer.
    """

    name: str
    layer: int
    metric: Metric
    revision: str | None = None
    probe: tuple[list[str], np.ndarray] | None = None

    def check(self, encode: Encode) -> None:
        """Raise a ValueError if `encode` is another encoder than the one that the model was trained with."""
        if self.probe:
            words, expected = self.probe
            found = np.asarray(encode([words])[0].states)
            limit = PROBE_TOLERANCE * np.linalg.norm(expected)
            if found.shape != expected.shape or not np.linalg.norm(found - expected) <= limit:
                trained = f"{self.name} at commit {self.revision}" if self.revision else self.name
                raise ValueError(f"the model was trained with other encoder weights, those of {trained}")


class Trained(NamedTuple):
    """A trained model. It keeps counts and not probabilities, so that it can also score pairs that it never saw.

    Attributes:
        words: The source and the target vocabulary.
        config: How it was trained.
        table: Its pairs of words.
        counts: The expected counts of the last round.
        positions: The position model's weights during the last round.
        encoder: What identifies the encoder, if the model was trained with one.
    """

    words: tuple[list[str], list[str]]
    config: Config
    table: Table
    counts: model.Counts
    positions: jax.Array
    encoder: EncoderNote | None = None

    def state(self) -> model.State:
        """The model's probabilities, from its counts."""
        return resized(self.padded_state(), self.table)

    def padded_state(self) -> model.State:
        """`state`, padded to the shapes that `train` has compiled for."""
        table = padded_table(self.table)
        return _maximise(resized(self.counts, table), self.positions, table, self.config)

    def lexicon(self, least: float = 0.3) -> Iterator[tuple[str, str, float]]:
        """The pairs whose two probabilities have a geometric mean of `least` or more, with that mean.

        Source words come by frequency, and each one's likeliest translation first.
        """
        scores = np.sqrt(np.asarray(self.state().translation).prod(axis=1))
        kept = np.flatnonzero(scores >= least)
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


@functools.partial(stage, effort="reduced")
def _add(first: model.Counts, second: model.Counts) -> model.Counts:
    return jax.tree.map(jnp.add, first, second)  # type: ignore[no-any-return]


def _expect(
    state: model.State, batches: list[model.Batch], config: Config, progress: Callable[[int, int], None]
) -> model.Counts:
    """`model.expect` in two threads. Each has its own batches and sums, so the result is deterministic."""
    stopped = threading.Event()

    def lane(part: list[model.Batch], report: Callable[[int, int], None]) -> model.Counts:
        counts: model.Counts = _no_counts(state, config)
        statistics = np.array(counts.positions)
        counts = counts._replace(positions=jax.device_put(np.zeros(2, statistics.dtype)))
        nothing = jax.device_put(np.zeros((), statistics.dtype))
        for place, batch in enumerate(itertools.takewhile(lambda _: not stopped.is_set(), part)):
            report(place, len(part))
            # The position statistics are summed on the host, so that all models share the compiled `count`.
            forward, reverse = posteriors(state, batch, config)
            statistics += np.stack([forward.statistics, reverse.statistics])
            counts = _count(counts, batch, *(way._replace(statistics=nothing) for way in (forward, reverse)))
        return counts._replace(positions=jax.device_put(statistics))

    with ThreadPoolExecutor(1) as pool:
        try:
            # The threads start from opposite ends, so that they compile different shapes at the same time.
            other = pool.submit(lane, batches[1::2][::-1], lambda *_: None)
            total: model.Counts = _add(lane(batches[::2], progress), other.result())
        finally:
            stopped.set()
    return total
