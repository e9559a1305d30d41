"""Shuffled, subsampled batches from a long text, made on the host a chunk at a time."""

from collections.abc import Callable

import jax
import numpy as np

from jgalign.text.corpus import END_OF_LINE
from jgalign.training.trainer import Batch

# A stretch is a run of consecutive tokens that share their negatives. A batch is a stack of stretches.
STRETCH_TOKENS = 32
BATCH_STRETCHES = 32
# A chunk is made of blocks from all over the text, so that a batch mixes different documents.
BLOCK_TOKENS = 4096
CHUNK_BLOCKS = 64
CHUNK_TOKENS = CHUNK_BLOCKS * BLOCK_TOKENS


def keep_chances(counts: np.ndarray, threshold: float) -> np.ndarray:
    """Each word's chance to survive word2vec's subsampling of frequent words; a `threshold` of 0 keeps all."""
    ratio = threshold * counts.sum() / counts if threshold else np.ones(len(counts))
    return np.minimum(np.sqrt(ratio) + ratio, 1)


def chunks_an_epoch(length: int) -> int:
    """The number of chunks in one pass over a text of `length` tokens and line ends."""
    return -(-length // CHUNK_TOKENS)


def chunk(
    read: Callable[[int, int], np.ndarray], length: int, chances: np.ndarray, seed: int, index: int
) -> tuple[Batch, int]:
    """Chunk `index` of a run as a stack of batches of fixed shape, and how many of them hold text.

    `read` is `Corpus.read`, and `chances` are the `keep_chances`. The result depends on nothing but the
    arguments, so a resumed run sees the same batches.
    """
    epoch, place = divmod(index, chunks_an_epoch(length))
    blocks = np.random.default_rng([seed, 0, epoch]).permutation(-(-length // BLOCK_TOKENS))
    parts = [read(block * BLOCK_TOKENS, BLOCK_TOKENS) for block in blocks[place * CHUNK_BLOCKS :][:CHUNK_BLOCKS]]
    rows = np.concatenate([piece for part in parts for piece in (part, [END_OF_LINE])])
    random = np.random.default_rng([seed, 1, index])
    kept = (rows >= 0) & (random.random(len(rows)) < chances[np.maximum(rows, 0)])
    count = int(kept.sum())
    stretches = -(-count // STRETCH_TOKENS)
    order = np.concatenate([random.permutation(stretches), np.arange(stretches, CHUNK_TOKENS // STRETCH_TOKENS)])

    def stacked(values: np.ndarray, padding: int) -> jax.Array:
        padded = np.pad(values[kept].astype(np.int32), (0, CHUNK_TOKENS - count), constant_values=padding)
        return jax.device_put(padded.reshape(-1, STRETCH_TOKENS)[order].reshape(-1, BATCH_STRETCHES, STRETCH_TOKENS))

    return Batch(stacked(rows, 0), stacked(np.cumsum(rows == END_OF_LINE), -1)), -(-stretches // BATCH_STRETCHES)
