"""A tokenised text, read once into a file of numbers from which training draws at random."""

import codecs
import collections
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from jgalign.io.errors import InputError
from jgalign.io.segmentation import check_segmented
from jgalign.io.streams import STANDARD, open_bytes
from jgalign.io.text import check_not_binary, not_utf8
from jgalign.training.batches import END_OF_LINE, UNKNOWN

READ_BYTES = 1 << 20
# Longer tokens are no words, and an archive's list of words takes the room of its longest for each.
MAX_WORD_BYTES = 200
# No UTF-8 text holds this byte, so it can stand for a line's end among the tokens.
LINE_MARK = b"\xff"


class Corpus(NamedTuple):
    """A text and its vocabulary.

    Attributes:
        words: The vocabulary, most frequent first.
        counts: How often each occurs.
        length: The number of tokens and line ends.
        tokens: The number of tokens, in the vocabulary or not.
        digest: A hash of the text as training sees it.
        numbers: An open file with an int32 for each token.
        rows: The vocabulary's row for each of those numbers.
    """

    words: list[str]
    counts: np.ndarray
    length: int
    tokens: int
    digest: str
    numbers: BinaryIO
    rows: np.ndarray

    def read(self, first: int, count: int) -> np.ndarray:
        """Some of the text, as rows of the vocabulary."""
        self.numbers.seek(4 * first)
        return self.rows[np.frombuffer(self.numbers.read(4 * count), np.int32)]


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
) -> Corpus:
    """Number the tokens of a file, or of several, into the scratch file `numbers`.

    Memory grows with the distinct tokens alone. Unless it is said to be `tokenised`, text without spaces is refused.
    For raw text, `split` cuts a line into words.
    """
    paths = [path] if isinstance(path, Path) else path
    path = paths[0]
    index: dict[bytes, int] = collections.defaultdict(itertools.count(1).__next__, {LINE_MARK: 0})
    counts, length, digest = np.zeros(1, np.int64), 0, hashlib.sha256()
    last = np.zeros(1, np.int32)
    for block in (block for each in paths for block in _blocks(each, encoding)):
        if split:
            block = "\n".join(" ".join(split(line)) for line in block.decode().split("\n")).encode()
        tokens = block.replace(b"\n", b" " + LINE_MARK + b" ").split()
        found = np.fromiter(map(index.__getitem__, tokens), np.int32, len(tokens))
        # Blank lines are dropped, so that they change nothing.
        before = np.concatenate([last, found])
        found, last = found[(found != 0) | (before[:-1] != 0)], before[-1:]
        if len(index) > len(counts):
            counts = np.pad(counts, (0, 2 * len(index) - len(counts)))
        np.add.at(counts, found, 1)
        numbers.write(found.tobytes())
        digest.update(found.tobytes())
        length += len(found)
        progress(length)
    tokens = list(index)
    counts[0] = 0
    if not (tokenised or split):
        check_segmented(path, zip(map(bytes.decode, tokens[1:]), counts[1:].tolist(), strict=False))
    frequent = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_count)]
    kept = [number for number in frequent.tolist() if len(tokens[number]) <= MAX_WORD_BYTES][:max_words]
    if len(kept) < 2:
        raise InputError(
            path, f"fewer than two of its {len(tokens) - 1} distinct words occur {min_count} times or more"
        )
    rows = np.full(len(tokens), UNKNOWN, np.int32)
    rows[0], rows[kept] = END_OF_LINE, np.arange(len(kept))
    digest.update(b" ".join(tokens[number] for number in kept))
    words = [tokens[number].decode() for number in kept]
    return Corpus(words, counts[kept], length, int(counts.sum()), digest.hexdigest(), numbers, rows)


def _blocks(path: Path, encoding: str) -> Iterator[bytes]:
    """Pieces of UTF-8 text that end between tokens, with every line ended by a line feed, however long it is."""
    line, rest = 1, b""
    with open_bytes(path, encoding) as file:
        data = file.read(READ_BYTES).removeprefix(codecs.BOM_UTF8)
        check_not_binary(path, data)
        while data:
            following = file.read(READ_BYTES)
            data = rest + data + (b"" if following else b"\n")
            end = max(map(data.rfind, (b" ", b"\t", b"\n", b"\r"))) + 1
            if len(data) - end > READ_BYTES:
                raise InputError(path, "holds a megabyte with no space in it; give tokenised text", line)
            block, rest, data = data[:end], data[end:], following
            try:
                block.decode()
            except UnicodeDecodeError as error:
                line += block.count(b"\n", 0, error.start)
                raise InputError(path, not_utf8(plain=block[: error.start].isascii()), line) from None
            line += block.count(b"\n")
            yield block.replace(b"\r", b"\n")
