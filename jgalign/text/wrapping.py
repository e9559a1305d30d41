"""Hard-wrapped text, in which most line ends fall inside a paragraph."""

import collections
from collections.abc import Sequence

# The widths, in characters, at which people wrap text.
MIN_WIDTH, MAX_WIDTH = 30, 200
# A line is full from this share of the width, since wrapping by hand, or tokenising afterwards, leaves a ragged margin.
FULL = 0.8
# Wrapping gives at least this many full lines for each line in the next shorter band of lengths.
PILE_UP = 3
SENTENCE_ENDS = tuple(".!?…。！？।؟")
CLOSING = "\"'”’»)] "


def wrap_width(lines: Sequence[str]) -> int | None:
    """The width at which the lines were wrapped, or None if each line stands alone.

    The lengths of sentences and paragraphs thin out gradually, while those of wrapped lines pile up at the margin.
    """
    lines = [line.rstrip() for line in lines if line.strip()]
    lengths = sorted(map(len, lines))
    # A few lines, such as long addresses, overrun the margin.
    width = lengths[len(lengths) * 19 // 20] if lengths else 0
    if not MIN_WIDTH <= width <= MAX_WIDTH:
        return None
    full = [line for line in lines if FULL * width <= len(line) <= width]
    shorter = sum((2 * FULL - 1) * width <= length < FULL * width for length in lengths)
    if len(full) < max(PILE_UP * shorter, PILE_UP, len(lines) / 4):
        return None
    # Sentences of like length pile up too, and so do records with a fixed number of tokens, such as random walks.
    sentences = sum(line.rstrip(CLOSING).endswith(SENTENCE_ENDS) for line in full)
    tokens, alike = collections.Counter(len(line.split()) for line in lines).most_common(1)[0]
    return None if 2 * sentences > len(full) or (tokens > 1 and alike > 0.9 * len(lines)) else width


def runs_on(line: str, following: str, width: int) -> bool:
    """Whether a line ends only because the `following` line's first word would have passed the margin."""
    length, words = len(line.rstrip()), following.split(None, 1)
    return bool(words) and 0 < length <= width / FULL and length + 1 + len(words[0]) > FULL * width
