"""Rounds of translating, training with anchored contexts, and aligning again. This is a host loop over `anchors`."""

from collections.abc import Iterator
from typing import NamedTuple

from jgalign.embedding import Embedding
from jgalign.retrieval.ranking import rank_translations
from jgalign.settings import Progress, silent
from jgalign.text.spelling import letters
from jgalign.training import anchors, trainer
from jgalign.training.schedule import side_by_side
from jgalign.training.text import Text

# The number of translations that a context is anchored to.
PARTNERS = 3
# One round trains on 1 / ROUNDS_A_TRAINING as many chunks as training apart did.
ROUNDS_A_TRAINING = 8


class State(NamedTuple):
    """What one round leaves to the next.

    Attributes:
        anchored: Each side's copy in the other's space. Before the first round, the states from training apart.
        aligned: Both sides in one space.
    """

    anchored: tuple[trainer.State, trainer.State]
    aligned: tuple[Embedding, Embedding]


def round_chunks(text: Text) -> int:
    """How many chunks of `text` one round sees."""
    return -(-text.chunks // ROUNDS_A_TRAINING)


def run(
    state: State,
    apart: tuple[trainer.State, trainer.State],
    texts: tuple[Text, Text],
    rounds: range,
    progress: Progress = silent,
) -> Iterator[State]:
    """The state after each of `rounds`, which count from 0. `apart` stays valid.

    Each state's buffers are donated to the next, so copy one to keep it.
    Start only from an alignment whose verdict is `aligned`: the rounds make a wrong map look better too.
    The sides train in threads, which see JAX's global settings and not those of a `with` block.
    """
    if not rounds:
        return
    config, words = texts[0].config, (letters(texts[0].corpus.words), letters(texts[1].corpus.words))
    own = texts[0].centres(apart[0]), texts[1].centres(apart[1])
    sizes = list(map(round_chunks, texts))
    for number in rounds:
        stage = f"round {number + 1} of {rounds.stop}"
        progress(stage, 0, sum(sizes))
        found = [
            rank_translations(state.aligned[a], state.aligned[b], k=PARTNERS, words=(words[a], words[b]))
            for a, b in ((0, 1), (1, 0))
        ]
        runs, copies = [], list(state.anchored)
        for text, size, copy, other, translations in zip(texts, sizes, copies, apart[::-1], found, strict=True):
            rotated = anchors.init(copy, other, translations, config) if number == 0 else copy
            anchored = anchors.anchor(rotated, other, translations, config)
            first = text.chunks + number * size
            runs.append(text.run(anchored, range(first, first + size), anchored=True))
        for done, (side, copy) in enumerate(side_by_side(runs), 1):
            copies[side] = copy
            progress(stage, done, sum(sizes))
        means = texts[0].centres(copies[0]).mean, texts[1].centres(copies[1]).mean
        state = State((copies[0], copies[1]), anchors.realign(own, means, found[0]))
        yield state
