"""Known pairs: how much they weigh, and whether they are enough by themselves."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgalign.alignment.cloud import FILE, Cloud
from jgalign.alignment.matching import closest
from jgalign.ops.orthogonal import nearest_orthogonal
from jgalign.ops.products import matmul

# From this many pairs on, the dictionary pulls as hard as all other words together; fewer pull less.
FULL_PULL_PAIRS = 200
MAX_TESTED_PAIRS = 2000


class Dictionary(NamedTuple):
    """Pairs of rows. Those that are not `known` are padding."""

    source: Int[Array, " p"]
    target: Int[Array, " p"]
    known: Bool[Array, " p"]

    def half(self, key: PRNGKeyArray, which: Int[Array, ""] | int) -> "Dictionary":
        """One of two random halves, 0 or 1, that share no target word."""
        draws = jax.vmap(lambda row: jax.random.bits(jax.random.fold_in(key, row), dtype=jnp.uint32))(self.target)
        median = jnp.sort(jnp.where(self.known, draws, ~jnp.uint32(0)))[self.known.sum() // 2]
        return self._replace(known=self.known & ((draws >= median) == which))


def as_dictionary(pairs: ArrayLike, sources: int, targets: int) -> Dictionary:
    """A `Dictionary` from (source row, target row) pairs. A pair with a row out of range is padding."""
    pairs = jnp.asarray(pairs)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs) or not jnp.issubdtype(pairs.dtype, jnp.integer):
        raise ValueError(f"dictionary must be integers of shape (pairs, 2), but is {pairs.dtype} of {pairs.shape}")
    known = jnp.all((pairs >= 0) & (pairs < jnp.array([sources, targets])), axis=1)
    return Dictionary(jnp.where(known, pairs[:, 0], 0), jnp.where(known, pairs[:, 1], 0), known)


def anchors(source: Cloud, target: Cloud, dictionary: Dictionary) -> Float[Array, "k k"]:
    """The mean of xᵀy over the pairs, in the clouds' coordinates, scaled down if they are few."""
    x, y = source.points(dictionary.source), target.points(dictionary.target)
    return matmul(x.T, dictionary.known[:, None] * y) / jnp.maximum(dictionary.known.sum(), FULL_PULL_PAIRS)


def held_out(
    key: PRNGKeyArray, source: Cloud, target: Cloud, dictionary: Dictionary, words: int
) -> tuple[Int[Array, ""], Int[Array, ""]]:
    """How many pairs of one half Procrustes on the other half translates, and how many were tried.

    A pair is translated if none of the target's first `words` is nearer than its own target.
    """
    rotation = nearest_orthogonal(anchors(source, target, dictionary.half(key, 0)))
    tested = dictionary.half(key, 1).known
    chosen = jnp.argsort(~tested, stable=True)[:MAX_TESTED_PAIRS]
    queries = matmul(source.points(dictionary.source[chosen]), rotation)
    candidates = target.points(target.head(jnp.array(FILE), words))
    rivals = closest(queries, candidates).indices[:, 0]
    right = dictionary.target[chosen]
    nearer = jnp.sum((queries - target.points(right)) ** 2, axis=1) < jnp.sum(
        (queries - candidates[rivals]) ** 2, axis=1
    )
    present = tested[chosen] & jnp.any(queries != 0, axis=1) & jnp.any(target.points(right) != 0, axis=1)
    return jnp.sum(present & (nearer | (rivals == right)), dtype=jnp.int32), jnp.sum(present, dtype=jnp.int32)
