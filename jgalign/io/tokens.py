"""Ordinary text as words, by ICU's rules and its dictionaries for Chinese, Japanese and Thai."""

import functools
import re
from collections.abc import Sequence

from icu4py.breakers import WordBreaker

from jgalign.text.words import INVISIBLE, split_form

# Control characters, and the zero-width and narrow spaces. ICU would join some of them to the word before.
SPACES = re.compile("[\x00-\x1f\x7f-\x9f\u200b\u202f]")
_split_form = functools.lru_cache(1 << 14)(split_form)


def tokenise(text: str) -> tuple[list[str], list[int]]:
    """The words and marks of a text, as `word_spans` gives them, and the character at which each starts.

    >>> tokenise("Hello, 日本国王。")
    (['Hello', ',', '日本', '国王', '。'], [0, 5, 7, 9, 11])
    """
    found = word_spans(text)
    return [word for word, _, _ in found], [start for _, start, _ in found]


def word_spans(text: str) -> list[tuple[str, int, int]]:
    """Each word or mark of a text, with its first character and the one past its last.

    A word has composed accents, plain apostrophes and no invisible marks, so it may differ from `text[start:end]`.

    >>> word_spans("L\u2019eau bout.")
    [("L'", 0, 2), ('eau', 2, 5), ('bout', 6, 10), ('.', 10, 11)]
    """
    visible = INVISIBLE.sub("", text)
    places: Sequence[int] = range(len(text))
    if len(visible) < len(text):
        places = [place for place in places if not INVISIBLE.match(text, place)]
    found, offset = [], 0
    for form in WordBreaker(SPACES.sub(" ", visible), "und"):
        if form != " ":
            for word, start, end in _split_form(form):
                found.append((word, places[offset + start], places[offset + end - 1] + 1))
        offset += len(form)
    return found
