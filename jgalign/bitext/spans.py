"""Uses of links: merging links between subwords into links between words, and projecting labelled spans."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from jgalign.bitext.decoding import Links
from jgalign.bitext.text import MAX_TOKENS, Bitext, Sentences
from jgalign.options import Subwords

# The first word, the one past the last, and a label.
Span = tuple[int, int, str]


def project_spans(spans: Iterable[Span], links: Iterable[Sequence[float]]) -> list[Span]:
    """Spans of source words as spans of target words. One whose words have no links is dropped.

    A span's linked target words are grouped into runs, which may skip one unlinked word at a time. The span takes the
    run with the most links, so a stray link does not lengthen it. It never overlaps an earlier span.

    >>> project_spans([(0, 2, "PER"), (3, 4, "LOC")], [(0, 3), (1, 4), (1, 0), (2, 2), (3, 1)])
    [(1, 2, 'LOC'), (3, 5, 'PER')]
    """
    pairs = [(int(link[0]), int(link[1])) for link in links]
    linked, taken, found = {j for _, j in pairs}, set[int](), []
    for start, end, label in spans:
        stretches: list[list[int]] = []
        for j in sorted(j for i, j in pairs if start <= i < end and j not in taken):
            gap = j - stretches[-1][-1] if stretches else np.inf
            if gap <= 1 or (gap == 2 and j - 1 not in linked | taken):
                stretches[-1].append(j)
            else:
                stretches.append([j])
        if best := max(stretches, key=len, default=None):
            taken.update(range(best[0], best[-1] + 1))
            found.append((best[0], best[-1] + 1, label))
    return sorted(found)


def between_words(links: Links, text: Bitext, kind: Subwords) -> Links:
    """Links between subwords as links between their words. Each has the best probability of its pieces'."""
    lines = np.repeat(np.arange(len(links.counts)), links.counts)
    source, target = (
        word_numbers(side, kind)[side.starts()[lines] + places]
        for side, places in zip(text, (links.source, links.target), strict=True)
    )
    order = np.argsort(-links.probability, kind="stable")
    kept = order[np.unique(((lines * MAX_TOKENS + source) * MAX_TOKENS + target)[order], return_index=True)[1]]
    counts = np.bincount(lines[kept], minlength=len(links.counts))
    return Links(counts, source[kept], target[kept], links.probability[kept], links.scores)


def word_numbers(side: Sentences, kind: Subwords) -> np.ndarray:
    """For each subword token, the position of its word in its sentence, from 0."""
    marked = {
        "sentencepiece": lambda word: word.startswith("▁"),
        "wordpiece": lambda word: not word.startswith("##"),
        "bpe": lambda word: not word.endswith("@@"),
    }[kind]
    begins = np.array(list(map(marked, side.words)), bool)[side.tokens]
    # A piece without @@ ends its word, so the next begins one.
    numbers = np.cumsum(np.roll(begins, 1) if kind == "bpe" else begins)
    return np.asarray(numbers - numbers[np.repeat(side.starts(), side.lengths)])


def whole_words(side: Sentences, kind: Subwords) -> list[tuple[str, list[int]]]:
    """Each distinct run of subwords that forms a word: that word, and the vocabulary rows of its pieces."""
    unmarked = {
        "sentencepiece": lambda piece: piece.removeprefix("▁"),
        "wordpiece": lambda piece: piece.removeprefix("##"),
        "bpe": lambda piece: piece.removesuffix("@@"),
    }[kind]
    pieces, tokens = list(map(unmarked, side.words)), side.tokens.tolist()
    begins = np.diff(word_numbers(side, kind), prepend=-1) != 0
    begins[side.starts()[side.lengths > 0]] = True
    bounds = itertools.pairwise([*np.flatnonzero(begins).tolist(), len(tokens)])
    runs = dict.fromkeys(tuple(tokens[start:end]) for start, end in bounds)
    return [("".join(pieces[row] for row in run), list(run)) for run in runs]
