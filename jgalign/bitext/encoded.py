"""Adds an encoder's word similarities to parallel text. This host code keeps only part of the states at a time."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from jgalign.bitext.batches import Prepared
from jgalign.bitext.context import in_context, joined_sentences, sentence_edges
from jgalign.bitext.similarity import Metric, Pieces, differences, matrix_from, scale_from, similarities
from jgalign.ops.buckets import bucket, padded_to
from jgalign.ops.compiling import stage
from jgalign.settings import Progress, silent

# Any function from sentences of words to their pieces, such as `jgalign.io.encoder.read_encoder` returns.
Encode = Callable[[Sequence[Sequence[str]]], Sequence[Pieces]]
# Pairs are encoded in parts of about this many words. The metric is learned from the first such part.
PART_WORDS = 50_000
MIN_PIECES = 64

_similarities, _differences = stage(similarities, effort="reduced"), stage(differences, effort="reduced")
_matrix_from, _scale_from = stage(matrix_from), stage(scale_from)


def with_encoder(
    prepared: Prepared, encode: Encode, metric: Metric | None = None, progress: Progress = silent
) -> tuple[Prepared, Metric | None]:
    """The text with `Batch.similarities`, and their metric, which is learned from the text unless it is given."""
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
        edges = list(map(sentence_edges, sentences[::2], sentences[1::2]))
        found = _by_sentence(encode, sentences, [side for pair in edges for side in pair])
        pairs = list(zip(found[::2], found[1::2], strict=True))
        learning = metric is None
        metric = metric or plain_metric(_matrix_from(_joined([_sure_differences(pair) for pair in pairs])))
        matrices = [
            np.asarray(_similarities(*_padded(pair), metric=metric))[: len(source), : len(target)]
            for pair, source, target in zip(pairs, sentences[::2], sentences[1::2], strict=True)
        ]
        if learning:
            best = [each[(each == each.max(axis=0)) & (each == each.max(axis=1, keepdims=True))] for each in matrices]
            metric = metric._replace(scale=_scale_from(_joined(best)))
            matrices = [each * np.asarray(metric.scale) for each in matrices]
        for line, each, pair_edges in zip(lines, matrices, edges, strict=True):
            array, column = places[line]
            array[: each.shape[1], : len(each), column] = in_context(each, *pair_edges).T
        done += len(lines)
    batches = [batch._replace(similarities=jax.device_put(arrays.pop(0))) for batch in prepared.batches]
    return prepared._replace(batches=batches), metric


def plain_metric(matrix: jax.Array | np.ndarray) -> Metric:
    """A metric with a scale of 1."""
    return Metric(*jax.device_put((matrix, np.float32(1))))


def _by_sentence(encode: Encode, sides: list[list[str]], edges: list[list[int]]) -> list[Pieces]:
    """The pieces of each side, with each of its sentences encoded separately."""
    sentences = [
        side[start:end] for side, cuts in zip(sides, edges, strict=True) for start, end in itertools.pairwise(cuts)
    ]
    found = iter(encode(sentences))
    return [joined_sentences(list(itertools.islice(found, len(cuts) - 1)), cuts) for cuts in edges]


def _sure_differences(pair: tuple[Pieces, Pieces]) -> np.ndarray:
    rows = np.asarray(_differences(*_padded(pair)))
    return np.asarray(rows[rows.any(axis=1)])


def _joined(parts: list[np.ndarray]) -> jax.Array:
    rows = np.concatenate(parts)
    return jax.device_put(padded_to(rows, bucket(len(rows))))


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


def _padded(pair: tuple[Pieces, Pieces]) -> tuple[Pieces, Pieces]:
    size = max(MIN_PIECES, *(1 << (len(side.words) - 1).bit_length() for side in pair))
    source, target = (
        Pieces(padded_to(np.asarray(states, np.float32), size), padded_to(np.asarray(words, np.int32), size, -1))
        for states, words in pair
    )
    return source, target
