"""Text that has not been cut into words: ordinary prose, or a script without spaces."""

import re
from collections.abc import Iterable
from pathlib import Path

from jgalign.io.errors import InputError

CHINESE_OR_JAPANESE = "\u3040-\u30ff\u3400-\u9fff"
# Thai, Lao, Tibetan, Burmese and Khmer, whose words have more characters.
OTHERS = "\u0e00-\u109f\u1780-\u17ff"
UNSPACED = re.compile(f"[{CHINESE_OR_JAPANESE}{OTHERS}]")
# A token that is longer than nearly every word, or has a sentence's punctuation in it.
CLAUSE = re.compile(
    f"(?=.*[\u3400-\u9fff])[{CHINESE_OR_JAPANESE}]{{6}}|[{CHINESE_OR_JAPANESE}][。，、！？]|[{OTHERS}]{{20}}"
)
MARKS, CLOSING = ",;:!?…।،؛؟", "\"'”’»)]"
ENDINGS = frozenset(f".{MARKS}{CLOSING}")
# A letter, a combining accent, or a vowel sign of the Indic scripts.
LETTER = r"(?:[^\W\d_]|[\u0300-\u036f\u0900-\u0963\u0980-\u0dff])"
# The end of a word with its punctuation attached. Tokenisers leave the full stop on short abbreviations.
PUNCTUATED = re.compile(rf"(?:{LETTER}[{MARKS}]|{LETTER}{{4}}\.)[{re.escape(CLOSING)}]*$")
# Text is prose if it has at least MIN_PUNCTUATED such words, they are PUNCTUATED_SHARE of its tokens,
# and there is one for every three marks that stand alone.
MIN_PUNCTUATED, PUNCTUATED_SHARE = 3, 0.01


def check_segmented(path: Path, tokens: Iterable[tuple[str, int]], line: int | None = None) -> None:
    """Refuse prose, and a text most of whose characters are in tokens that are whole clauses.

    `tokens` are the distinct tokens with their counts.
    """
    characters = in_clauses = total = punctuated = marks = 0
    clause = word = ""
    for token, count in tokens:
        characters, total = characters + len(token) * count, total + count
        if not token.isascii() and UNSPACED.search(token) and CLAUSE.search(token[:200]):
            in_clauses, clause = in_clauses + len(token) * count, clause or token
        elif token[-1:] in ENDINGS:
            if len(token) == 1 and token not in CLOSING:
                marks += count
            # Moses writes some marks as entities, such as &quot;.
            elif "&" not in token and PUNCTUATED.search(token[-20:]):
                punctuated, word = punctuated + count, word or token
    if 2 * in_clauses > characters:
        advice = "pass --raw, put spaces between them with a segmenter, or pass --tokenised if these are words"
        raise InputError(path, f"the text is not cut into words, as in {clause[:20]!r}; {advice}", line)
    if punctuated >= max(MIN_PUNCTUATED, PUNCTUATED_SHARE * total, marks / 3):
        advice = "pass --raw to cut it into words, or --tokenised if these are words"
        raise InputError(path, f"the text is prose, with punctuation on words such as {word[-30:]!r}; {advice}", line)
