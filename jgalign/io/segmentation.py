"""Text in a script without spaces, which has not been cut into words."""

import re
from collections.abc import Iterable
from pathlib import Path

from jgalign.io.errors import InputError

CHINESE_OR_JAPANESE = "\u3040-\u30ff\u3400-\u9fff"
# Thai, Lao, Tibetan, Burmese and Khmer, whose words have more characters.
OTHERS = "\u0e00-\u109f\u1780-\u17ff"
UNSPACED = re.compile(f"[{CHINESE_OR_JAPANESE}{OTHERS}]")
# What is longer than nearly every word, or has a sentence's punctuation in it.
CLAUSE = re.compile(
    f"(?=.*[\u3400-\u9fff])[{CHINESE_OR_JAPANESE}]{{6}}|[{CHINESE_OR_JAPANESE}][。，、！？]|[{OTHERS}]{{20}}"
)


def check_segmented(path: Path, tokens: Iterable[tuple[str, int]]) -> None:
    """Refuse a text most of whose characters are in tokens that are whole clauses, given each token's count."""
    total = in_clauses = 0
    example = ""
    for token, count in tokens:
        total += len(token) * count
        if not token.isascii() and UNSPACED.search(token) and CLAUSE.search(token[:200]):
            in_clauses, example = in_clauses + len(token) * count, example or token
    if 2 * in_clauses > total:
        advice = "pass --raw, put spaces between them with a segmenter, or pass --tokenised if these are words"
        raise InputError(path, f"the text is not cut into words, as in {example[:20]!r}; {advice}")
