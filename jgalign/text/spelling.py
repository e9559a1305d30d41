"""The spelling of words as NumPy arrays."""

import zlib
from collections.abc import Sequence

import numpy as np
from anyascii import anyascii
from jaxtyping import Int

# `letters` keeps `LENGTH` letters of a word. It drops the middle of a longer one, and keeps the last `ENDING`.
LENGTH, ENDING = 12, 2
# A word's letter pairs are hashed into this many bits.
SIGNATURE_BITS = 256
# Unrelated words often share this fraction of their letter pairs, so `likeness` counts only the excess.
CHANCE_OVERLAP = 0.4
BLOCK_PAIRS = 1 << 16


def letters(words: Sequence[str]) -> Int[np.ndarray, "n length"]:
    """Words as an array: their lower-case letters in ASCII, and then zeros.

    >>> bytes(letters(["Москва"])[0, :7])
    b'moskva\\x00'
    """
    plain = (anyascii(word).lower().replace("\0", "") for word in words)
    short = [word if len(word) <= LENGTH else word[: LENGTH - ENDING] + word[-ENDING:] for word in plain]
    return np.array(short, f"S{LENGTH}").view(np.uint8).reshape(len(short), LENGTH)


def prefixes(words: Sequence[str], length: int) -> np.ndarray:
    """A number for each word, shared by those that begin alike in any letter case.

    >>> prefixes(["Walks", "the", "walked"], 4).tolist()
    [0, 1, 0]
    """
    index: dict[str, int] = {}
    return np.array([index.setdefault(word.casefold()[:length], len(index)) for word in words], np.int32)


def likeness(left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each row and column, from 0 to 1, how many letter pairs the words of two `signatures` share.

    >>> words = signatures(["moskva", "2013"]), signatures(["Москва", "2013"])
    >>> scores = likeness(*words, np.array([0, 0, 1]), np.array([0, 1, 1]))
    >>> scores.round(2).tolist()
    [1.0, 0.0, 1.0]
    """
    left_sizes, right_sizes = (np.bitwise_count(side).sum(axis=0, dtype=np.float32) for side in (left, right))
    result = np.empty(len(rows), np.float32)
    for block in (slice(first, first + BLOCK_PAIRS) for first in range(0, len(rows), BLOCK_PAIRS)):
        i, j = rows[block], columns[block]
        shared = np.bitwise_count(left.take(i, axis=1) & right.take(j, axis=1)).sum(axis=0, dtype=np.float32)
        dice = 2 * shared / (left_sizes[i] + right_sizes[j])
        result[block] = np.maximum(dice - CHANCE_OVERLAP, 0) / (1 - CHANCE_OVERLAP)
    return result


def signatures(words: Sequence[str]) -> np.ndarray:
    """A column of 64-bit numbers for each word, with a bit for each of its letter pairs in ASCII."""

    def signature(word: str) -> bytes:
        padded = f" {anyascii(word).lower() or word} ".encode()
        bits = {zlib.crc32(padded[first : first + 2]) % SIGNATURE_BITS for first in range(len(padded) - 1)}
        return sum(1 << bit for bit in bits).to_bytes(SIGNATURE_BITS // 8)

    return np.frombuffer(b"".join(map(signature, words)), np.uint64).reshape(-1, SIGNATURE_BITS // 64).T.copy()
