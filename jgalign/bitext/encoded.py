"""Parallel text with what an encoder says of it. This is host code, which keeps only a few sentences' states."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from jgalign.bitext.batches import Prepared
from jgalign.bitext.similarity import Pieces, differences, metric_from, similarities
from jgalign.ops.buckets import bucket, padded_to
from jgalign.ops.compiling import stage
from jgalign.settings import Progress, silent

# Any function from sentences of words to their pieces, such as `jgalign.io.encoder.read_encoder` returns.
Encode = Callable[[Sequence[Sequence[str]]], Sequence[Pieces]]
# Pairs are encoded about so many words at a time. The metric is learned from the first such part.
PART_WORDS = 50_000
MIN_PIECES = 64

_similarities, _differences, _metric_from = (stage(each, hasty=0) for each in (similarities, differences, metric_from))


def with_encoder(
    prepared: Prepared, encode: Encode, metric: jax.Array | None = None, progress: Progress = silent
) -> tuple[Prepared, jax.Array | None]:
    """The text with `Batch.similarities`, and the metric that they have. Unless it is given, the text teaches it."""
    arrays = [np.zeros((len(batch.target), *batch.source.shape), np.float32) for batch in prepared.batches]
    places = {
        line: (array, column)
        for array, lines in zip(arrays, prepared.lines, strict=True)
        for column, line in enumerate(lines.tolist())
        if line >= 0
    }
    done = 0
    for lines, sentences in _parts(prepared, sorted(places)):
        progress("encoding", done, len(places))
        found = list(encode(sentences))
        pairs = list(zip(found[::2], found[1::2], strict=True))
        if metric is None:
            rows = np.concatenate([np.asarray(_differences(*_padded(pair)))[: len(pair[0].words)] for pair in pairs])
            rows = rows[rows.any(axis=1)]
            metric = _metric_from(padded_to(rows, bucket(len(rows))))
        for line, pair in zip(lines, pairs, strict=True):
            (array, column), (m, n) = places[line], (side.lengths[line] for side in prepared.text)
            array[:n, :m, column] = np.asarray(_similarities(*_padded(pair), metric))[:m, :n].T
        done += len(lines)
    batches = [batch._replace(similarities=jax.device_put(arrays.pop(0))) for batch in prepared.batches]
    return prepared._replace(batches=batches), metric


def _parts(prepared: Prepared, lines: list[int]) -> Iterator[tuple[list[int], list[list[str]]]]:
    """Some lines at a time, with each one's source and target sentence."""
    ends = [np.cumsum(side.lengths) for side in prepared.text]
    for _, group in itertools.groupby(lines, lambda line: (ends[0][line] + ends[1][line]) // PART_WORDS):
        some = list(group)
        yield (
            some,
            [
                [side.words[token] for token in side.tokens[end[line] - side.lengths[line] : end[line]].tolist()]
                for line in some
                for side, end in zip(prepared.text, ends, strict=True)
            ],
        )


def _padded(pair: tuple[Pieces, Pieces]) -> list[Pieces]:
    size = max(MIN_PIECES, *(1 << (len(side.words) - 1).bit_length() for side in pair))
    return [
        Pieces(padded_to(np.asarray(states, np.float32), size), padded_to(np.asarray(words, np.int32), size, -1))
        for states, words in pair
    ]
