"""The one rule by which every command finds a word's row."""

import itertools
import unicodedata
from collections.abc import Callable, Iterable, Sequence

Finder = Callable[[str], int | None]


def folded(word: str) -> str:
    """A word in lower case, with composed accents, and with _ for a space."""
    return unicodedata.normalize("NFC", word).lower().replace(" ", "_")


def finder(words: Sequence[str], *, exact: bool = False, present: Iterable[bool] | None = None) -> Finder:
    """A word's row: as it is written or else, unless `exact`, that of its `folded` form or the first word with that.

    A row that is not `present` is never found.

    >>> list(map(finder(["US", "us", "New_York"]), ["US", "Us", "new york", "them"]))
    [0, 1, 2, None]
    """
    numbered = list(enumerate(words) if present is None else itertools.compress(enumerate(words), present))
    rows = {word: row for row, word in reversed(numbered)}
    alike: dict[str, int] = {}

    def find(word: str) -> int | None:
        if exact or word in rows:
            return rows.get(word)
        if not alike:
            alike.update((folded(each), row) for row, each in reversed(numbered))
        return rows.get(word.replace(" ", "_"), rows.get(folded(word), alike.get(folded(word))))

    return find
