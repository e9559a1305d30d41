"""A text, read once into a file of numbers from which training draws at random."""

import collections
import hashlib
import itertools
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jgalign.io.documents import text_blocks
from jgalign.io.errors import InputError
from jgalign.io.segmentation import UNSPACED, check_segmented
from jgalign.io.streams import STANDARD
from jgalign.text.corpus import END_OF_LINE, UNKNOWN, Corpus
from jgalign.text.wrapping import runs_on, wrap_width

# Longer tokens are left out. They are not words, and a .npz file pads every word to the length of the longest.
MAX_WORD_BYTES = 200
# No UTF-8 text holds these bytes, so they can mark a line's end and a line break inside a wrapped paragraph.
LINE_MARK, WRAP_MARK = b"\xff", b"\xfe"
# The numbers of those two marks. Tokens are numbered from 1.
LINE_NUMBER, WRAP_NUMBER = 0, -1
NO_BREAK_SPACE = "\u00a0".encode()
# The number of lines of each block that are sampled to detect hard wrapping.
SAMPLE_LINES = 1000
# Accents are composed in a text that has decomposed ones in at least this share of its tokens.
DECOMPOSED = 0.001


def text_files(paths: Sequence[Path]) -> list[Path]:
    """`paths`, with each folder's files in its place, in the order of their names and without the hidden ones."""
    files = []
    for path in paths:
        if path == STANDARD or not path.is_dir():
            files.append(path)
            continue
        inside = [each for each in sorted(path.rglob("*")) if each.is_file()]
        files += [each for each in inside if not any(part.startswith(".") for part in each.relative_to(path).parts)]
    return files


def read_corpus(
    path: Path | Sequence[Path],
    numbers: BinaryIO,
    min_count: int,
    max_words: int,
    progress: Callable[[int], None] = lambda _: None,
    encoding: str = "utf-8",
    *,
    tokenised: bool = False,
    split: Callable[[str], list[str]] | None = None,
    text_field: str | None = None,
) -> Corpus:
    """Number the tokens of a file, or of several, into the scratch file `numbers`.

    Memory grows with the distinct tokens alone. For raw text, `split` cuts a line into words. Other text is refused
    if it is prose or lacks spaces, and has its accents composed, unless it is said to be `tokenised`.
    The lines of a hard-wrapped paragraph count as one. In JSON Lines, the text is in `text_field`, or else in "text".
    """
    paths = [path] if isinstance(path, Path) else path
    blocks = (block for each in paths for block in text_blocks(each, encoding, text_field, raw=bool(split)))
    return number_tokens(paths[0], blocks, numbers, min_count, max_words, progress, tokenised=tokenised, split=split)


def number_tokens(
    path: Path,
    blocks: Iterable[bytes],
    numbers: BinaryIO,
    min_count: int,
    max_words: int,
    progress: Callable[[int], None],
    *,
    tokenised: bool,
    split: Callable[[str], list[str]] | None,
) -> Corpus:
    """`read_corpus` for blocks of UTF-8 text that end between tokens. Error messages name `path`."""
    index: dict[bytes, int] = collections.defaultdict(itertools.count(1).__next__)
    index.update({LINE_MARK: LINE_NUMBER, WRAP_MARK: WRAP_NUMBER})
    counts, length, digest = np.zeros(1, np.int64), 0, hashlib.sha256()
    last = np.zeros(1, np.int32)
    for block in blocks:
        tokens = _tokens(block if tokenised else _with_plain_spaces(block), split)
        found = np.fromiter(map(index.__getitem__, tokens), np.int32, len(tokens))
        # Blank lines are dropped, so that they change nothing.
        before = np.concatenate([last, found])
        found, last = found[(found != LINE_NUMBER) | (before[:-1] != LINE_NUMBER)], before[-1:]
        numbers.write(found.tobytes())
        # Stored checkpoints know their text by a digest in which all line ends are alike.
        found = np.maximum(found, LINE_NUMBER)
        digest.update(found.tobytes())
        if len(index) > len(counts):
            counts = np.pad(counts, (0, 2 * len(index) - len(counts)))
        np.add.at(counts, found, 1)
        length += len(found)
        progress(length)
    tokens = [b"", *itertools.islice(index, 2, None)]
    counts, merged = counts[: len(tokens)], None
    counts[LINE_NUMBER] = 0
    if not (tokenised or split):
        check_segmented(path, zip(map(bytes.decode, tokens[1:]), counts[1:].tolist(), strict=True))
        if (merged := _first_spellings(tokens, counts)) is not None:
            counts = np.bincount(merged, counts, len(counts)).astype(np.int64)
    frequent = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_count)]
    kept = [number for number in frequent.tolist() if len(tokens[number]) <= MAX_WORD_BYTES][:max_words]
    if len(kept) < 2:
        raise InputError(
            path, f"fewer than two of its {len(tokens) - 1} distinct words occur {min_count} times or more"
        )
    # A line break inside a paragraph becomes UNKNOWN, which training skips without ending the context.
    rows = np.full(len(tokens) + 1, UNKNOWN, np.int32)
    rows[LINE_NUMBER], rows[kept] = END_OF_LINE, np.arange(len(kept))
    digest.update(b" ".join(tokens[number] for number in kept))
    words = [tokens[number].decode() for number in kept]
    if merged is not None:
        rows[:-1], words = rows[merged], [unicodedata.normalize("NFC", word) for word in words]
    return Corpus(words, counts[kept], length, int(counts.sum()), digest.hexdigest(), numbers, rows)


def _with_plain_spaces(block: bytes) -> bytes:
    """A no-break space is part of a token, as in 10 000, except in a line that has several and no other space."""
    if NO_BREAK_SPACE not in block:
        return block
    return b"\n".join(
        line.replace(NO_BREAK_SPACE, b" ") if b" " not in line and line.count(NO_BREAK_SPACE) > 1 else line
        for line in block.split(b"\n")
    )


def _tokens(block: bytes, split: Callable[[str], list[str]] | None) -> list[bytes]:
    """A block's tokens, with a mark for each line's end. Raw text has its wrapped lines joined before it is cut."""
    width = wrap_width([line.decode() for line in block.split(b"\n", SAMPLE_LINES)[:SAMPLE_LINES]])
    if width:
        lines = block.decode().split("\n")
        pieces = (
            _wrapped_line(line, following, raw=bool(split)) if runs_on(line, following, width) else f"{line}\n".encode()
            for line, following in itertools.pairwise(lines)
        )
        block = b"".join(pieces) + lines[-1].encode()
    if split:
        block = "\n".join(" ".join(split(line)) for line in block.decode().split("\n")).encode()
    return block.replace(b"\n", b" " + LINE_MARK + b" ").split()


def _wrapped_line(line: str, following: str, *, raw: bool) -> bytes:
    """A line inside a paragraph, with what joins it to the next."""
    if not raw:
        return line.encode() + b" " + WRAP_MARK + b" "
    inside_word = line.endswith("\u00ad") or (UNSPACED.match(line[-1]) and UNSPACED.match(following))
    return line.encode() + (b"" if inside_word else b" ")


def _first_spellings(tokens: list[bytes], counts: np.ndarray) -> np.ndarray | None:
    """For each token, the first that is the same with composed accents; or None if hardly any are decomposed."""
    decomposed = [not (token.isascii() or unicodedata.is_normalized("NFC", token.decode())) for token in tokens]
    if counts[decomposed].sum() <= DECOMPOSED * counts.sum():
        return None
    first: dict[str, int] = {}
    composed = (unicodedata.normalize("NFC", token.decode()) for token in tokens)
    return np.array([first.setdefault(word, number) for number, word in enumerate(composed)])
