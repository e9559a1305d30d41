"""Ordinary text as words, by ICU's rules and its dictionaries for Chinese, Japanese and Thai."""

import itertools

from icu4py.breakers import WordBreaker

INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"


def tokenise(text: str) -> tuple[list[str], list[int]]:
    """The words and marks of a text, and the character at which each starts.

    >>> tokenise("Hello, 日本国王。")
    (['Hello', ',', '日本', '国王', '。'], [0, 5, 7, 9, 11])
    """
    parts = list(WordBreaker(text, "und"))
    starts = itertools.accumulate(map(len, parts), initial=0)
    found = [(part, start) for part, start in zip(parts, starts, strict=False) if part.strip(INVISIBLE).strip()]
    return [part for part, _ in found], [start for _, start in found]
