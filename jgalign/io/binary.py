"""word2vec's binary format: a `count dimension` line, then each word, a space and its float32 numbers."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from jgalign.io.batches import BATCH_NUMBERS, Announce, Batch
from jgalign.io.errors import InputError
from jgalign.io.streams import BLOCK_BYTES, NOT_TEXT, headed_afterwards, open_bytes
from jgalign.io.text import check_not_binary, is_number
from jgalign.io.vec import HEADER

FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
MAX_WORD_BYTES = 1 << 16


def read_binary(path: Path, max_words: int | None, encoding: str, announce: Announce) -> Iterator[Batch]:
    """The words and their vectors, with or without a line feed after each."""
    with open_bytes(path) as file:
        first = file.readline(100)
        if first.startswith(FASTTEXT_MAGIC):
            advice = "use the .vec file published with it, or export its vectors with fastText or gensim"
            raise InputError(path, f"is a fastText model, not a table of vectors; {advice}")
        check_not_binary(path, first)
        if not (header := HEADER.fullmatch(first.decode("latin-1").strip())):
            raise InputError(path, "has no word2vec header; if it is text, name it .vec", 1)
        count, dimension = map(int, header.groups())
        wanted, size = min(count, max_words or count), 4 * dimension
        announce(wanted, dimension, 1)
        words: list[str] = []
        numbers, data, start = bytearray(), file.read(BLOCK_BYTES), 0
        fields = data.partition(b"\n")[0].decode("latin-1").split(" ")
        # One or two bytes can spell a number by chance; a whole row of them does not.
        row = fields[1 : dimension + 1]
        if len(row) == dimension and all(map(is_number, row)) and len("".join(row)) > 3:
            raise InputError(path, "holds text, and not word2vec's binary format; name it .vec")
        for done in range(wanted):
            if len(data) - start < MAX_WORD_BYTES + size:
                data, start = data[start:] + file.read(BLOCK_BYTES), 0
            space = data.find(b" ", start, start + MAX_WORD_BYTES)
            if space < 0 or space + size >= len(data):
                raise InputError(path, f"the header promises {count} rows, but the file holds {done}")
            try:
                words.append(data[start:space].lstrip(b"\n").decode(*encoding.split(":")))
            except UnicodeDecodeError:
                raise InputError(path, f"word {done + 1} is not {encoding} text; {NOT_TEXT}") from None
            start = space + 1 + size
            numbers += data[space + 1 : start]
            if len(words) * dimension >= BATCH_NUMBERS or done + 1 == wanted:
                yield words, {"vectors": np.frombuffer(numbers, "<f4").reshape(len(words), dimension)}
                words, numbers = [], bytearray()
        if wanted == count and (data[start:] + file.read(BLOCK_BYTES)).strip():
            raise InputError(path, f"goes on after the {count} rows that its header promises")


def write_binary(path: Path, batches: Iterable[Batch]) -> None:
    """Write as word2vec does."""
    with headed_afterwards(path) as (header, body):
        count = dimension = 0
        for words, arrays in batches:
            count, dimension = count + len(words), arrays["vectors"].shape[1]
            for word, vector in zip(words, np.asarray(arrays["vectors"], "<f4"), strict=True):
                body.write(b"%b %b\n" % (word.encode(), vector.tobytes()))
        header.write(b"%d %d\n" % (count, dimension))
