"""Links from a trained model, on the host."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, get_args

import jax
import numpy as np

from jgalign.bitext import model
from jgalign.bitext.batches import Prepared
from jgalign.bitext.choice import link_scores
from jgalign.bitext.config import Config
from jgalign.bitext.lookup import SWAPPED, Lookup
from jgalign.bitext.scores import Posterior
from jgalign.bitext.symmetrise import symmetrise
from jgalign.bitext.training import Trained, posteriors
from jgalign.ops.compiling import stage
from jgalign.options import LINK_MODE, LinkMode
from jgalign.settings import Progress, silent

# A function from a batch to the model's state for that batch, and the batch with indices into that state.
Localiser = Callable[[model.Batch], tuple[model.State, model.Batch]]
MODES = get_args(LinkMode)
# The `Links.scores` of a pair that is empty or not translated.
LOWEST_SCORES = np.array([-np.inf, -np.inf, 0], np.float32)
_viterbi = stage(model.viterbi, effort="reduced")


class Links(NamedTuple):
    """The links of a whole text, in the order of its pairs and then of their positions.

    Attributes:
        counts: How many links each pair of sentences has.
        source: Each link's source position, from 0.
        target: Its target position.
        probability: Its `link_scores`: without an encoder, the geometric mean of its two posteriors.
        scores: For each pair, the forward and the reverse log-likelihood a word, and the share of its
            words that are linked. An empty pair, or one whose two sides are the same, has -inf, -inf and 0.
    """

    counts: np.ndarray
    source: np.ndarray
    target: np.ndarray
    probability: np.ndarray
    scores: np.ndarray

    def sentences(self) -> Iterator[list[tuple[int, int]]]:
        """Each pair's links as (source position, target position)."""
        for end, count in zip(np.cumsum(self.counts).tolist(), self.counts.tolist(), strict=True):
            yield list(
                zip(self.source[end - count : end].tolist(), self.target[end - count : end].tolist(), strict=True)
            )


def link(
    trained: Trained,
    prepared: Prepared,
    mode: str = LINK_MODE,
    progress: Progress = silent,
) -> Links:
    """Link the words whose posteriors pass the threshold or, in any other mode, combine the two best paths.

    The text need not be the training text. In a pair whose sides are the same and that `prepare` has left out of the
    batches, each word is linked to itself.

    >>> from jgalign.bitext.batches import prepare
    >>> from jgalign.bitext.config import Config
    >>> from jgalign.bitext.text import Bitext
    >>> from jgalign.bitext.training import train
    >>> prepared = prepare(Bitext.from_pairs([("the cat", "le chat"), ("", "rien"), ("a cat", "un chat")]), Config())
    >>> list(link(train(prepared, Config()), prepared).sentences())
    [[(0, 0), (1, 1)], [], [(0, 0), (1, 1)]]
    """
    return decode(prepared, _localiser(trained, prepared), trained.config, mode, progress)


def _localiser(trained: Trained, prepared: Prepared) -> Localiser:
    if prepared.table is trained.table:
        state = trained.padded_state()
        return lambda batch: (state, batch)
    lookup = Lookup(trained)
    if lookup.swapped(prepared.text):
        raise ValueError(SWAPPED)
    return lookup.for_text(prepared.text)


def _score(forward: Posterior, reverse: Posterior, batch: model.Batch) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    return link_scores(forward.links, reverse.links, batch), (forward.log_likelihood, reverse.log_likelihood)


_scored = stage(_score, effort="reduced")


def decode(prepared: Prepared, localise: Localiser, config: Config, mode: str, progress: Progress = silent) -> Links:
    """`link`, with the model given as a `Localiser`."""
    if mode not in MODES:
        raise ValueError(f"mode must be one of {MODES}, not {mode!r}")
    size = len(prepared.text.source.lengths)
    scores = np.tile(LOWEST_SCORES, (size, 1))
    parts = [_unbatched(prepared)]

    def of_batch(batch: model.Batch, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        state, batch = localise(batch)
        chances, likelihoods = jax.device_get(_scored(*posteriors(state, batch, config), batch))
        chosen = chances > config.threshold if mode == "posterior" else _combined(_viterbi(state, batch, config), mode)
        real, m, n = lines >= 0, np.asarray(batch.source_lengths), np.asarray(batch.target_lengths)
        linked = chosen.any(axis=0).sum(axis=0) + chosen.any(axis=1).sum(axis=0)
        totals = np.column_stack([*likelihoods, linked])
        scores[lines[real]] = totals[real] / np.column_stack([n, m, m + n])[real]
        j, i, column = np.unravel_index(np.flatnonzero(chosen), chosen.shape)
        order = np.lexsort((i, column))
        j, i, column = j[order], i[order], column[order]
        return lines[column].astype(np.int32), i.astype(np.int16), j.astype(np.int16), chances[j, i, column]

    with ThreadPoolExecutor(2) as pool:
        # A single batch, such as one pair of a live stream, is not worth starting a thread for.
        apply = pool.map if len(prepared.batches) > 1 else map
        for done, part in enumerate(apply(of_batch, prepared.batches, prepared.lines)):
            progress("linking", done, len(prepared.batches))
            parts.append(part)
    scores[prepared.text.copies] = LOWEST_SCORES
    counts = np.zeros(size, np.int64)
    for owners, *_ in parts:
        np.add.at(counts, owners, 1)
    starts, fields = np.cumsum(counts) - counts, [np.empty(counts.sum(), part.dtype) for part in parts[0][1:]]
    for owners, *values in parts:
        # A pair's links are consecutive within one part, so each keeps its offset from the pair's first link.
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        places = starts[owners] + np.arange(len(owners)) - np.repeat(firsts, counts[owners[firsts]])
        for field, value in zip(fields, values, strict=True):
            field[places] = value
    return Links(counts, fields[0], fields[1], fields[2], scores)


def posterior_matrix(trained: Trained, prepared: Prepared, line: int) -> np.ndarray:
    """The `link_scores` of one pair of the text, from 0, with a row for each source word."""
    return decode_posteriors(prepared, _localiser(trained, prepared), trained.config, line)


def decode_posteriors(prepared: Prepared, localise: Localiser, config: Config, line: int) -> np.ndarray:
    """`posterior_matrix`, with the model given as a `Localiser`."""
    for batch, lines in zip(prepared.batches, prepared.lines, strict=True):
        for column in np.flatnonzero(lines == line):
            state, local = localise(batch)
            means = np.asarray(_scored(*posteriors(state, local, config), local)[0])[:, :, column].T
            return means[: prepared.text.source.lengths[line], : prepared.text.target.lengths[line]]
    return np.eye(prepared.text.source.lengths[line], dtype=np.float32)


def _unbatched(prepared: Prepared) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The line, the two positions and the probability of each link of the copies that are in no batch."""
    lengths = prepared.text.source.lengths.copy()
    for lines in prepared.lines:
        lengths[lines[lines >= 0]] = 0
    owners = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    places = (np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]).astype(np.int16)
    return owners, places, places, np.ones(len(owners), np.float32)


def _combined(paths: tuple[jax.Array, jax.Array], heuristic: str) -> np.ndarray:
    forward, reverse = map(np.asarray, paths)
    chosen = np.zeros((len(forward), *reverse.shape), bool)
    for column, (sources, targets) in enumerate(zip(forward.T.tolist(), reverse.T.tolist(), strict=True)):
        one, other = (
            {(i, j) for j, i in enumerate(sources) if i >= 0},
            {(i, j) for i, j in enumerate(targets) if j >= 0},
        )
        for i, j in symmetrise(one, other, heuristic):
            chosen[j, i, column] = True
    return chosen
