"""Runs a pretrained encoder, from sentences of words to the states of their pieces. This is host code."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jgalign.bitext.similarity import Pieces
from jgalign.encoders.transformer import Affine, Layer, advanced, normalised
from jgalign.ops.compiling import stage
from jgalign.ops.control import for_device

# The most pieces that are read at once, however many positions the model has. In longer inputs its states blur.
WINDOW = 128
# The number of pieces in one compiled call, on a CPU and on an accelerator.
CALL_PIECES = 1024, 16_384
# Only this many of a word's first pieces are encoded.
MAX_PIECES = 16

_normalised = stage(normalised, static=("epsilon",), effort="full")
_advanced = stage(advanced, static=("heads", "epsilon"), effort="full")


@dataclasses.dataclass(frozen=True)
class Encoder:
    """The first layers of a model; see `jgalign.io.encoder.read_encoder`.

    Attributes:
        split: A function from words to each word's piece ids.
        marks: The ids of the special pieces that begin and end a sentence.
        embeddings: A function from piece ids to their rows, so that the whole table need not be in memory.
        positions: The position embeddings, plus the embedding of token type 0.
        norm: The layer normalisation after the embeddings.
        layers: The layers that run.
        heads: The number of attention heads.
        epsilon: The epsilon of every layer normalisation.
        revision: The model's commit on Hugging Face, if it came from there.
    """

    split: Callable[[list[str]], list[list[int]]]
    marks: tuple[int, int]
    embeddings: Callable[[list[int]], np.ndarray]
    positions: np.ndarray
    norm: Affine
    layers: tuple[Layer, ...]
    heads: int
    epsilon: float
    revision: str | None = None

    def __call__(self, sentences: Sequence[Sequence[str]]) -> list[Pieces]:
        """The states of the last layer. A sentence that is longer than the window is read in overlapping parts."""
        words = list(dict.fromkeys(itertools.chain.from_iterable(sentences)))
        pieces = dict(zip(words, (each[:MAX_PIECES] for each in self.split(words)), strict=True))
        found, parts, kept = list[Any](), [], []
        window = min(WINDOW, len(self.positions))
        for sentence in sentences:
            ids = [piece for word in sentence for piece in pieces[word]]
            numbers = np.repeat(np.arange(len(sentence)), [len(pieces[word]) for word in sentence])
            found.append(Pieces._make([np.empty((len(ids), self.positions.shape[1]), np.float32), numbers]))
            for first, last, own in _windows(len(ids), window - 2):
                parts.append([self.marks[0], *ids[first:last], self.marks[1]])
                kept.append((found[-1].states[own], slice(1 + own.start - first, 1 + own.stop - first)))
        for part, states in self._states(parts, window):
            place, own = kept[part]
            place[:] = states[own]
        return found

    def _states(self, parts: list[list[int]], length: int) -> Iterator[tuple[int, np.ndarray]]:
        """Each part's number and states. Parts are packed into rows of that length, to spend little on padding."""
        rows, size = _packed(list(map(len, parts)), length), for_device(*CALL_PIECES) // length
        while rows:
            count = size if 2 * len(rows) > size else 1
            some, rows = rows[:count], rows[count:]
            inputs, places = np.zeros((3, count, length), np.int32), {}
            for row, numbers in enumerate(some):
                ends = itertools.pairwise(itertools.accumulate((len(parts[n]) for n in numbers), initial=0))
                for number, (first, last) in zip(numbers, ends, strict=True):
                    inputs[:, row, first:last] = parts[number], range(last - first), [last] * (last - first)
                    places[number] = row, slice(first, last)
            states = self._run(inputs)
            yield from ((number, states[place]) for number, place in places.items())

    def _run(self, inputs: np.ndarray) -> np.ndarray:
        ids, places, owners = inputs
        distinct, where = np.unique(ids, return_inverse=True)
        rows = self.embeddings(distinct.tolist())[where] + self.positions[places]
        first = _normalised(rows, self.norm, self.epsilon)
        step = functools.partial(_advanced, heads=self.heads, epsilon=self.epsilon)
        return np.asarray(functools.reduce(lambda states, layer: step(states, owners, layer), self.layers, first))


def _windows(count: int, size: int) -> Iterator[tuple[int, int, slice]]:
    """The first and last piece of each window, and those pieces that lie nearer to its middle than to another's.

    >>> list(_windows(7, 4))
    [(0, 4, slice(0, 3, None)), (2, 6, slice(3, 4, None)), (3, 7, slice(4, 7, None))]
    """
    firsts = [*range(0, count - size, size // 2), max(count - size, 0)]
    edges = [0, *((one + other + size) // 2 for one, other in itertools.pairwise(firsts)), count]
    for first, edge in zip(firsts, itertools.pairwise(edges), strict=True):
        yield first, min(first + size, count), slice(*edge)


def _packed(sizes: list[int], length: int) -> list[list[int]]:
    """Best-fit decreasing bin packing: for each row of that length, the numbers of the parts that go into it."""
    rows: list[list[int]] = []
    by_room: list[list[list[int]]] = [[] for _ in range(length + 1)]
    for number in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        room = next((room for room in range(sizes[number], length) if by_room[room]), length)
        if room == length:
            rows.append([])
        row = rows[-1] if room == length else by_room[room].pop()
        row.append(number)
        by_room[room - sizes[number]].append(row)
    return rows
