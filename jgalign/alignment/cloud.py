"""One side of an alignment, as the search sees it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.embedding import Embedding
from jgalign.mapping import SpaceMap, centred_map, sphere_map
from jgalign.ops.neighbours import is_flat
from jgalign.ops.normalise import unit
from jgalign.ops.products import matmul

# The centre and the principal axes come from this many rows.
FRAME_WORDS = 20_000
# The search runs in at most this many principal components; the refinement uses them all.
MAX_SEARCH_DIMENSION = 128
# With fewer words than this to a dimension, a rotation can be fitted to any pairing at all.
WORDS_PER_DIMENSION = 8
# The guesses at which words are the most frequent, as indices into `Cloud.orders`.
FILE, SHORTEST, LONGEST, WIDEST, NARROWEST = range(5)


class Cloud(NamedTuple):
    """An embedding with its principal axes, and guesses at its most frequent words.

    Attributes:
        embedding: The raw embedding.
        frame: Normalises raw vectors and projects them onto the leading principal axes.
        orders: The first rows of the file, those with the shortest and the longest vectors and, for
            Gaussians, those with the widest and the narrowest variances.
        finite: Whether every mean is finite and every covariance positive definite.
    """

    embedding: Embedding
    frame: SpaceMap
    orders: Int[Array, "orders words"]
    finite: Bool[Array, ""]

    def points(self, rows: Int[Array, " n"]) -> Float[Array, "n k"]:
        """Some words in the search's coordinates."""
        return comparable(self.frame.apply(self.embedding.mean[rows]))

    def normalised(self, rows: Int[Array, " n"]) -> Float[Array, "n d"]:
        """Some words, normalised but in all their dimensions."""
        return self.frame.normalise(self.embedding.mean[rows])[0]

    def head(self, order: Int[Array, ""], count: int) -> Int[Array, " count"]:
        """The first rows in one of the `orders`."""
        return self.orders[order, :count]


def comparable(points: Float[Array, "n d"]) -> Float[Array, "n d"]:
    """Rows as they are matched: of unit length, unless the space is so flat that length matters."""
    return points if is_flat(points.shape[1]) else unit(points)


def principal_axes(points: Float[Array, "n d"], count: int) -> tuple[Float[Array, " count"], Float[Array, "d count"]]:
    """The largest mean squares of `points` along any axes, and those axes."""
    squares, axes = jnp.linalg.eigh(matmul(points.T, points) / len(points))
    return squares[::-1][:count], axes[:, ::-1][:, :count]


def whitened_axes(
    points: Float[Array, "n d"], count: int, whitening: Float[Array, ""] | float
) -> Float[Array, "d count"]:
    """The leading principal axes, scaled so that a `whitening` of 0 keeps their spread and 1 evens it out."""
    squares, axes = principal_axes(points, count)
    # Whitening must not blow up an axis that holds nothing but rounding errors.
    squares = jnp.maximum(squares, 1e-3 * squares[0]) + jnp.finfo(squares.dtype).eps
    return axes * ((squares / squares.mean()) ** (-whitening / 2)).astype(axes.dtype)


@jax.jit(static_argnames="words")
def prepare(source: Embedding, target: Embedding, words: int) -> tuple[Cloud, Cloud]:
    """Both sides in the same number of principal components, with orders of `words` rows."""
    count, dimension = map(min, source.mean.shape, target.mean.shape)
    components = min(dimension, MAX_SEARCH_DIMENSION, max(count // WORDS_PER_DIMENSION, 3))

    def cloud(embedding: Embedding) -> Cloud:
        head = embedding.mean[:FRAME_WORDS]
        frame = centred_map(head) if is_flat(dimension) else sphere_map(head)
        axes = principal_axes(frame.normalise(head)[0], components)[1]
        squares = jnp.sum(embedding.mean**2, axis=1)
        keys = [-squares, squares]
        finite = jnp.isfinite(squares).all()
        if embedding.gaussian:
            width = embedding.log_volume()
            keys += [width, -width]
            finite &= jnp.isfinite(width).all()
        size = min(words, len(squares))
        ranked = jax.lax.top_k(jnp.where(squares > 0, jnp.stack(keys), -jnp.inf), size)[1]
        orders = jnp.concatenate([jnp.arange(size, dtype=ranked.dtype)[None], ranked])
        return Cloud(embedding, frame._replace(matrix=matmul(frame.matrix, axes)), orders, finite)

    return cloud(source), cloud(target)
