"""Word alignments against people's sure and possible links (Och and Ney 2003), on the host."""

from collections.abc import Iterable, Set
from typing import NamedTuple

Link = tuple[int, int]
# A sentence's sure links, and its possible ones.
Gold = tuple[set[Link], set[Link]]


class LinkScores(NamedTuple):
    """Shares from 0 to 1."""

    aer: float
    precision: float
    recall: float


def link_scores(found: Iterable[Iterable[Link]], gold: Iterable[tuple[Set[Link], Set[Link]]]) -> LinkScores:
    """The alignment error rate over all sentences of `gold`, each a set of sure and a set of possible links.

    >>> link_scores([[(0, 0), (1, 1), (2, 2), (3, 3)]], [({(0, 0)}, {(1, 1), (2, 2)})])._asdict()
    {'aer': 0.2, 'precision': 0.75, 'recall': 1.0}
    """
    guessed = required = sure_hits = hits = 0
    for links, (sure, possible) in zip(map(set, found), gold, strict=True):
        guessed += len(links)
        required += len(sure)
        sure_hits += len(links & sure)
        hits += len(links & (sure | possible))
    errors = guessed + required - sure_hits - hits
    return LinkScores(errors / max(guessed + required, 1), hits / max(guessed, 1), sure_hits / max(required, 1))
