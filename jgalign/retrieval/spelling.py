"""How alike two words are spelled, by correspondences of letters and endings learned from likely translations."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jgalign.ops import control
from jgalign.text.spelling import ENDING, LENGTH
from jgalign.text.spelling import letters as letters

# How many letters count as the beginning of a word.
BEGINNING = 5
ALPHABET = 128
# Pairs of endings are hashed into this many bits.
ENDING_BITS = 18
# These pseudo-counts smooth the counts of letters and of endings.
LETTER_SMOOTHING, ENDING_SMOOTHING = 3.0, 1.0


class Correspondences(NamedTuple):
    """What likely translations have in common, beyond what their runners-up have.

    Attributes:
        letters: From 0 to 1, how well each target letter stands for each source letter.
        endings: For each pair of endings, its weight among the translations and among all candidates.
    """

    letters: Float[Array, "alphabet alphabet"]
    endings: Float[Array, "hashes 2"]


def learn(
    source: Int[Array, "n length"], candidates: Int[Array, "n k length"], chances: Float[Array, "n k"]
) -> Correspondences:
    """Count correspondences between words and their candidates, weighted by each one's chance of being right."""
    weights = _weights(chances)
    excess = jnp.broadcast_to((weights[..., 0] - weights[..., 1])[..., None], candidates.shape)
    table = jnp.zeros((ALPHABET, ALPHABET), chances.dtype).at[source[:, None], candidates].add(excess)
    table = jnp.pad(jax.nn.relu(table[1:, 1:]), (1, 0))
    table /= jnp.sqrt((table.max(axis=1, keepdims=True) + LETTER_SMOOTHING) * (table.max(axis=0) + LETTER_SMOOTHING))
    endings = jnp.zeros((2**ENDING_BITS, 2), chances.dtype).at[_endings(source, candidates)].add(weights)
    return Correspondences(table, endings)


def features(
    known: Correspondences,
    source: Int[Array, "n length"],
    candidates: Int[Array, "n k length"],
    counted: Float[Array, "n k"],
) -> list[Float[Array, "n k"]]:
    """Measures of likeness, each with a standard deviation near 1.

    `counted` holds the chances that `learn` was given for these words. Their own endings are taken out of the counts,
    so that no word is evidence for itself.
    """
    sizes = [jnp.maximum(jnp.sum(side > 0, axis=-1, dtype=counted.dtype), 1) for side in (source[:, None], candidates)]
    common = _common_letters(known.letters, source, candidates)
    share = 2 * common / (sizes[0] + sizes[1])
    beginning = jnp.cumprod(known.letters[source[:, None, :BEGINNING], candidates[..., :BEGINNING]], axis=-1)
    hashes = _endings(source, candidates)
    own = jnp.sum((hashes[:, :, None] == hashes[:, None])[..., None] * _weights(counted)[:, None], axis=2)
    endings = jnp.log(jax.nn.relu(known.endings[hashes] - own) + ENDING_SMOOTHING)
    return [
        *(4 * jax.nn.relu(share - least) for least in (0.4, 0.6, 0.8)),
        jax.nn.relu(common - 3) / 2,
        beginning.sum(axis=-1) / 2,
        beginning[..., 0],
        2 * jnp.abs(jnp.log(sizes[0] / sizes[1])),
        endings[..., 0] - endings[..., 1],
    ]


def _weights(chances: Float[Array, "n k"]) -> Float[Array, "n k 2"]:
    """Each candidate's chance, beside the baseline that it would have if its word's candidates were equally likely."""
    return jnp.stack(jnp.broadcast_arrays(chances, chances.mean(axis=1, keepdims=True)), axis=-1)


def _endings(source: Array, candidates: Array) -> Int[Array, "n k"]:
    """A hash of each word's last letters together with each candidate's."""

    def ending(words: Array) -> Array:
        left = jnp.sum(words > 0, axis=-1, keepdims=True, dtype=jnp.int32) - 1 - jnp.arange(LENGTH, dtype=jnp.int32)
        digits = jnp.where((left >= 0) & (left < ENDING), words.astype(jnp.int32) << 7 * left, 0)
        return digits.sum(axis=-1, dtype=jnp.uint32)

    # Knuth's multiplicative hash.
    return (ending(source)[:, None] << 7 * ENDING | ending(candidates)) * np.uint32(2654435761) >> 32 - ENDING_BITS


def _common_letters(table: Array, source: Array, candidates: Array) -> Float[Array, "n k"]:
    """The longest common subsequence, in which two letters count by how well they correspond."""
    places = jnp.moveaxis(candidates, -1, 0)

    def next_letter(above: Array, letter: Array) -> tuple[Array, None]:
        def next_place(carry: tuple[Array, Array], cell: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
            (left, corner), (up, other) = carry, cell
            best = jnp.maximum(jnp.maximum(left, up), corner + table[letter[:, None], other])
            return (best, up), best

        return control.scan(next_place, (0 * above[0], 0 * above[0]), (above, places))[1], None

    return control.scan(next_letter, jnp.zeros(places.shape, table.dtype), source.T)[0][-1]
