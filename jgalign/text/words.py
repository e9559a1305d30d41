"""One spelling for each word, and the separate words in a form such as l'homme."""

import itertools
import re
import unicodedata

# Soft hyphens, direction marks, word joiners and byte-order marks.
INVISIBLE = re.compile("[\u00ad\u061c\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff]")
# Persian, the Indic scripts and emoji spell with the zero-width joiners, so those stay inside a word.
# Underscores around a word mark italics.
EDGES = "\u200c\u200d_"
# Typographic apostrophes, hyphens and ligatures, and their plain forms.
TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2019\u02bc\uff07", "'")
    | dict.fromkeys("\u2010\u2011", "-")
    | {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
)
ENGLISH_CLITIC = "(?:s|d|m|ll|re|ve)$"
# The elided articles, pronouns and conjunctions of French, Italian and Catalan.
ELIDED = re.compile(f"(?:[cdjlmnstv]|[a-z]*(?:qu|ll|gl|un)|quest)'(?!t$|{ENGLISH_CLITIC})(?=.)", re.IGNORECASE)
CONTRACTED = re.compile(f"(?<=.)'{ENGLISH_CLITIC}", re.IGNORECASE)


def plain_spelling(word: str) -> str:
    """A word with composed accents and plain apostrophes, and without invisible marks.

    >>> plain_spelling("aujourd\u2019hui")
    "aujourd'hui"
    """
    return word if word.isascii() else unicodedata.normalize("NFC", INVISIBLE.sub("", word).translate(TYPOGRAPHY))


def split_form(form: str) -> list[tuple[str, int, int]]:
    """The words in one written form, in their plain spelling, each with its start and end in the form.

    >>> split_form("_l'homme_"), split_form("John's")
    ([("l'", 1, 3), ('homme', 3, 8)], [('John', 0, 4), ("'s", 4, 6)])
    """
    plain = re.sub("[\u2019\u02bc\uff07]", "'", form)
    cuts, end = [len(form) - len(form.lstrip(EDGES))], len(form.rstrip(EDGES))
    while elided := ELIDED.match(plain, cuts[-1], end):
        cuts.append(elided.end())
    if contracted := CONTRACTED.search(plain, cuts[-1] + 1, end):
        cuts.append(contracted.start())
    words = [(plain_spelling(form[start:stop]), start, stop) for start, stop in itertools.pairwise([*cuts, end])]
    return [found for found in words if found[0].strip(EDGES).strip()]
