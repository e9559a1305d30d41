"""word2vec's binary format: a `count dimension` line, then each word, a space and its float32 numbers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jgalign.io.errors import InputError
from jgalign.io.limits import check_size
from jgalign.io.streams import BLOCK_BYTES, NOT_TEXT, create_bytes, open_bytes
from jgalign.io.text import check_not_binary, is_number
from jgalign.io.vec import HEADER

FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
MAX_WORD_BYTES = 1 << 16


def read_binary(path: Path, max_words: int | None, encoding: str) -> tuple[list[str], np.ndarray]:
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
        check_size(path, wanted, dimension, 1)
        words: list[str] = []
        numbers, data, start = bytearray(), file.read(BLOCK_BYTES), 0
        fields = data.partition(b"\n")[0].decode("latin-1").split(" ")
        # One or two bytes can spell a number by chance; a whole row of them does not.
        row = fields[1 : dimension + 1]
        if len(row) == dimension and all(map(is_number, row)) and len("".join(row)) > 3:
            raise InputError(path, "holds text, and not word2vec's binary format; name it .vec")
        while len(words) < wanted:
            if len(data) - start < MAX_WORD_BYTES + size:
                data, start = data[start:] + file.read(BLOCK_BYTES), 0
            space = data.find(b" ", start, start + MAX_WORD_BYTES)
            if space < 0 or space + size >= len(data):
                raise InputError(path, f"the header promises {count} words, but the file holds {len(words)}")
            try:
                words.append(data[start:space].lstrip(b"\n").decode(*encoding.split(":")))
            except UnicodeDecodeError:
                raise InputError(path, f"word {len(words) + 1} is not {encoding} text; {NOT_TEXT}") from None
            start = space + 1 + size
            numbers += data[space + 1 : start]
        if wanted == count and (data[start:] + file.read(BLOCK_BYTES)).strip():
            raise InputError(path, f"goes on after the {count} words that its header promises")
    return words, np.frombuffer(numbers, "<f4").reshape(wanted, dimension)


def write_binary(path: Path, words: Sequence[str], vectors: np.ndarray) -> None:
    """Write as word2vec does."""
    with create_bytes(path) as file:
        file.write(b"%d %d\n" % vectors.shape)
        for word, vector in zip(words, np.asarray(vectors, "<f4"), strict=True):
            file.write(b"%b %b\n" % (word.encode(), vector.tobytes()))
