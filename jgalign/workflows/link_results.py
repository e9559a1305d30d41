"""What `link` gives back."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jgalign.bitext.decoding import LOWEST_SCORES, Links
from jgalign.bitext.training import Trained
from jgalign.io.links import Names
from jgalign.io.passages import Passage

# A link's source end, its target end and its probability. An end is a position, a word or a span of characters.
ScoredLink = tuple[Any, Any, float]


class LinkedPart(NamedTuple):
    """The links of some consecutive pairs, as arrays.

    Attributes:
        passage: The pairs.
        links: Their links, by position.
        names: Each link's two ends as words or as spans of characters, or None if the format is "positions".
    """

    passage: Passage
    links: Links
    names: Names | None

    def pairs(self) -> Iterator[list[ScoredLink]]:
        """Each pair's links, as `link` returns them."""
        links = self.links
        ends = zip(links.source.tolist(), links.target.tolist(), strict=True) if self.names is None else self.names
        scored = ((i, j, probability) for (i, j), probability in zip(ends, links.probability.tolist(), strict=True))
        for count in links.counts.tolist():
            yield list(itertools.islice(scored, count))

    def scores(self) -> np.ndarray:
        """Each pair's scores, as in `LinkedPairs.scores`."""
        return np.where(self.passage.text.untranslated()[:, None], LOWEST_SCORES, self.links.scores)


class Posteriors(NamedTuple):
    """The probability of every link of one pair, with a row for each source token and a column for each target."""

    matrix: np.ndarray
    source: list[str]
    target: list[str]


class Tally(NamedTuple):
    """How many pairs are of some kind, and the index of the first."""

    pairs: int
    first: int


class LinkedPairs(list[list[ScoredLink]]):
    """A list with each pair's links (i, j, probability), which also holds what else `link` has found.

    Attributes:
        model: The trained model. Pass it to `link` as `load`, or call its `lexicon()` for the likely translations.
        scores: For each pair, the forward and the reverse log-likelihood a word, and the share of its words that are
            linked. Higher is better. An empty or untranslated pair has -inf, -inf and 0.
        total: The number of pairs in the text.
        unusual: A `Tally` for each kind of unusual pair in the text: "empty" and "too_long", which get no links, and
            "copies", in which each word is linked to itself.
        posteriors: The `Posteriors` of the pair `posteriors_of`, or None.
    """

    def __init__(self, model: Trained) -> None:
        super().__init__()
        self.model, self.scores, self.total = model, np.empty((0, 3), np.float32), 0
        self.unusual: dict[str, Tally] = {}
        self.posteriors: Posteriors | None = None


def count_unusual(result: LinkedPairs, passage: Passage) -> None:
    """Add a passage's pairs to the `total` and the `unusual` pairs of `result`."""
    empty = passage.text.source.lengths == 0
    empty[passage.too_long] = False
    kinds = {
        "empty": np.flatnonzero(empty),
        "too_long": np.array(passage.too_long),
        "copies": np.flatnonzero(passage.text.copies),
    }
    for kind, places in kinds.items():
        if len(places):
            before = result.unusual.get(kind, Tally(0, result.total + int(places[0])))
            result.unusual[kind] = Tally(before.pairs + len(places), before.first)
    result.total += len(empty)
