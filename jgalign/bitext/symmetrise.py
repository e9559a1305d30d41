"""One set of links from the two directions' best paths (Koehn, Och and Marcu 2003), on the host."""

from collections.abc import Set
from typing import get_args

from jgalign.evaluation.links import Link
from jgalign.options import Heuristic

HEURISTICS = get_args(Heuristic)
AROUND = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]


def symmetrise(forward: Set[Link], reverse: Set[Link], heuristic: str) -> list[Link]:
    """The (source, target) links that a heuristic keeps, in order.

    >>> symmetrise({(0, 0), (1, 1), (4, 3)}, {(0, 0)}, "grow-diag")
    [(0, 0), (1, 1)]
    """
    plain = {"forward": forward, "reverse": reverse, "intersection": forward & reverse, "union": forward | reverse}
    if heuristic in plain:
        return sorted(plain[heuristic])
    if heuristic not in HEURISTICS:
        raise ValueError(f"heuristic must be one of {HEURISTICS}, not {heuristic!r}")
    links = set(plain["intersection"])
    sources, targets = {i for i, _ in links}, {j for _, j in links}

    def add(i: int, j: int) -> None:
        links.add((i, j))
        sources.add(i)
        targets.add(j)

    size = -1
    while size < len(links):
        size = len(links)
        for i, j in sorted(plain["union"] - links):
            if (i not in sources or j not in targets) and any((i + down, j + right) in links for down, right in AROUND):
                add(i, j)
    if heuristic != "grow-diag":
        free = all if heuristic == "grow-diag-final-and" else any
        for i, j in (*sorted(forward - links), *sorted(reverse - links)):
            if free((i not in sources, j not in targets)):
                add(i, j)
    return sorted(links)
