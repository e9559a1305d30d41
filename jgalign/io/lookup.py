"""The one rule by which every command finds a word's row."""

import unicodedata
from collections.abc import Callable, Sequence

Finder = Callable[[str], int | None]


def folded(word: str) -> str:
    """A word in lower case, with composed accents, and with _ for a space."""
    return unicodedata.normalize("NFC", word).lower().replace(" ", "_")


def finder(words: Sequence[str], *, exact: bool = False) -> Finder:
    """A word's row: as it is written or else, unless `exact`, that of its `folded` form or the first word with that.

    >>> list(map(finder(["US", "us", "New_York"]), ["US", "Us", "new york", "them"]))
    [0, 1, 2, None]
    """
    rows = {word: row for row, word in reversed(list(enumerate(words)))}
    alike: dict[str, int] = {}

    def find(word: str) -> int | None:
        if exact or word in rows:
            return rows.get(word)
        if not alike:
            alike.update((folded(each), row) for row, each in reversed(list(enumerate(words))))
        return rows.get(word.replace(" ", "_"), rows.get(folded(word), alike.get(folded(word))))

    return find
