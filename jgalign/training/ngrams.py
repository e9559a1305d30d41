"""Character n-grams, by which a rare or inflected word learns from the words that are spelled like it."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Float, Int

from jgalign.ops.buckets import bucket
from jgalign.ops.compiling import stage
from jgalign.ops.control import scan
from jgalign.ops.normalise import average, lengths, unit
from jgalign.ops.promotion import usual_promotion
from jgalign.settings import Scalar

SHORTEST, LONGEST = 3, 5
# An n-gram's weight is the number of words that contain it, to this power.
RARITY = -0.25
# The prior variance of the part of a mean that spelling does not explain. The part that it explains has about 1.
WORD_VARIANCE = 0.3
# A trained mean's error has the variance (NOISY_COUNT / count) ** NOISE_POWER.
NOISY_COUNT, NOISE_POWER = 100.0, 0.4
# The typical cosine, in natural language, between a mean and its prediction from n-grams. For ids the cosine is 0.
USUAL_LIKENESS = 0.3
# When conjugate gradients stop.
TOLERANCE, MAX_ITERATIONS = 0.02, 50
# The entries of the sparse matrix that are multiplied at a time.
BLOCK = 2048


class Ngrams(NamedTuple):
    """A sparse matrix of words by the n-grams that they share, in blocks of entries. Its rows have length 1 or 0.

    Attributes:
        words: Each entry's row.
        grams: Its column.
        values: Its value, or 0 for padding.
        columns: An array of zeros whose length is the padded number of columns, which makes that number static.
    """

    words: Int[Array, "blocks entries"]
    grams: Int[Array, "blocks entries"]
    values: Float[Array, "blocks entries"]
    columns: Float[Array, " g"]


def ngrams(words: Sequence[str]) -> Ngrams:
    """The runs of 3 to 5 characters in `words`, where each end of a word counts as a character.

    >>> int((ngrams(["cat", "cats", "dog"]).values > 0).sum())  # <ca, cat and <cat, in two words
    6
    """
    text = "".join(f"\n{word}\r" for word in words).encode("utf-32-le", "surrogatepass")
    letters = np.frombuffer(text, "<u4").astype(np.uint64) + 1
    owners = np.repeat(np.arange(len(words), dtype=np.int32), [len(word) + 2 for word in words])
    hashes, found = np.zeros(len(letters) + 1, np.uint64), []
    for size in range(1, LONGEST + 1):
        # The multiplier is 2**64 over the golden ratio.
        hashes = (hashes[:-1] + letters[size - 1 :]) * np.uint64(0x9E3779B97F4A7C15)
        inside = (owners[: len(hashes)] == owners[size - 1 :]) & (size >= SHORTEST)
        found.append((owners[: len(hashes)][inside], hashes[inside]))
    rows, keys = map(np.concatenate, zip(*found, strict=True))
    entries = np.unique(rows.astype(np.int64) << 32 | np.unique(keys, return_inverse=True)[1])
    rows, grams = entries >> 32, entries & 0xFFFFFFFF
    uses = np.bincount(grams)
    rows, grams = rows[uses[grams] > 1], grams[uses[grams] > 1]
    values = uses[grams] ** RARITY
    values /= np.sqrt(np.bincount(rows, values**2))[rows]
    parts = rows.astype(np.int32), (np.cumsum(uses > 1) - 1)[grams].astype(np.int32), values.astype(np.float32)
    blocks = (np.pad(part, (0, BLOCK - len(part) % BLOCK)).reshape(-1, BLOCK) for part in parts)
    return Ngrams(*jax.device_put((*blocks, np.zeros(bucket(int(np.sum(uses > 1))), np.float32))))


@usual_promotion
@stage
def smooth(
    means: Float[Array, "v d"], counts: Float[Array | np.ndarray, " v"], spelling: Ngrams, weight: Scalar = 1.0
) -> Float[Array, "v d"]:
    """Shrink each mean towards the prediction from its n-grams. Rarer words are shrunk more.

    A mean is modelled as the sum of its n-grams' vectors, a word-specific vector, and noise that falls with the word's
    count. The result is the posterior mean of the first two, rescaled to the old distance from the centre. The n-grams'
    prior variance grows with `weight` and with how well they predict the means, so vectors of ids stay as they are.

    >>> means = jnp.array([[1.0, 0.0], [1.0, 1.0], [-1.0, 0.0], [-1.0, -1.0]])
    >>> smoothed = smooth(means, jnp.array([999, 5, 999, 5]), ngrams(["cat", "cats", "dog", "dogs"]))
    >>> bool(smoothed[1, 1] < 0.5)
    True
    """
    centre = means.mean(axis=0)
    centred, values = means - centre, spelling.values.astype(means.dtype)

    def shared(vectors: Array) -> Array:
        by_gram = _product(spelling.grams, spelling.words, values, vectors, len(spelling.columns))
        return _product(spelling.words, spelling.grams, values, by_gram, len(vectors))

    spelled = jnp.zeros(len(means), means.dtype).at[spelling.words].add(values**2)[:, None]
    cosines = jnp.sum(unit(shared(centred) - spelled * centred) * unit(centred), axis=1)
    ngram_variance = weight * (jnp.maximum(average(cosines, spelled[:, 0] > 0), 0) / USUAL_LIKENESS) ** 2
    noise = (NOISY_COUNT / jnp.maximum(counts, 1).astype(means.dtype)[:, None]) ** NOISE_POWER
    errors, _ = cg(
        lambda vectors: ngram_variance * shared(vectors) + (WORD_VARIANCE + noise) * vectors,
        centred,
        centred / (WORD_VARIANCE + noise),
        tol=TOLERANCE,
        maxiter=MAX_ITERATIONS,
        M=lambda vectors: vectors / (ngram_variance * spelled + WORD_VARIANCE + noise),
    )
    return centre + unit(centred - noise * errors) * lengths(centred)


def _product(rows: Array, columns: Array, values: Array, vectors: Array, size: int) -> Array:
    """A sparse matrix times `vectors`, a block at a time, so that no temporary has a vector for each entry."""

    def add(sums: Array, block: tuple[Array, Array, Array]) -> tuple[Array, None]:
        return sums.at[block[0]].add(block[2][:, None] * vectors[block[1]]), None

    return scan(add, jnp.zeros((size, vectors.shape[1]), vectors.dtype), (rows, columns, values))[0]
