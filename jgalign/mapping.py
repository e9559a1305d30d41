"""The result of an alignment: how each side's raw vectors enter the shared space."""

from typing import NamedTuple, overload

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from jgalign.embedding import Embedding, as_embedding, as_vectors, usable
from jgalign.ops.normalise import lengths, unit
from jgalign.ops.products import matmul


class SpaceMap(NamedTuple):
    """One side's map: `unit(unit(x) - centre) @ matrix` if `on_sphere`, else `(x - centre) @ matrix`.

    On the sphere, a zero vector has no direction and stays zero.
    """

    centre: Float[Array, " d"]
    matrix: Float[Array, "d k"]
    on_sphere: Bool[Array, ""]

    def normalise(self, vectors: Float[Array, "... d"]) -> tuple[Float[Array, "... d"], Float[Array, "... 1"]]:
        """The vectors as `matrix` expects them, and the factor by which each was scaled."""
        if self.centre.ndim != 1:
            raise ValueError("this mapping holds a batch of runs: call it under jax.vmap, or index one run out of it")
        if vectors.shape[-1:] != self.centre.shape:
            raise ValueError(f"the mapping takes vectors of dimension {len(self.centre)}, not of shape {vectors.shape}")
        first = jnp.where(self.on_sphere, 1 / lengths(vectors), 1)
        centred = vectors * first - self.centre
        second = jnp.where(self.on_sphere, 1 / lengths(centred), 1)
        blank = self.on_sphere & jnp.all(vectors == 0, axis=-1, keepdims=True)
        return jnp.where(blank, 0, centred * second), first * second

    @overload
    def apply(self, value: Embedding, *, exact: bool = False) -> Embedding: ...  # type: ignore[overload-overlap]
    @overload
    def apply(self, value: ArrayLike, *, exact: bool = False) -> Array: ...
    def apply(self, value: Embedding | ArrayLike, *, exact: bool = False) -> Embedding | Array:
        """Raw vectors, or an `Embedding`, in the shared space.

        A Gaussian goes through the affine map that its mean does: with s the factor from `normalise`
        and M the matrix, Σ becomes s² MᵀΣM. If Σ is diagonal, only the diagonal of that is returned,
        unless `exact` asks for all of it as a `factor`, which takes d times the memory. A word
        with a number that is not finite, or a variance that is not positive, is taken for a zero vector.
        """
        if not isinstance(value, Embedding):
            vectors = as_vectors(value)
            vectors = jnp.where(jnp.isfinite(vectors).all(axis=-1, keepdims=True), vectors, 0)
            return matmul(self.normalise(vectors.astype(jnp.result_type(vectors, self.matrix)))[0], self.matrix)
        value = usable(as_embedding(value))
        normalised, scale = self.normalise(value.mean)
        mean = matmul(normalised, self.matrix)
        if value.factor is not None or (exact and value.gaussian):
            return Embedding(mean, None, scale[..., None] * matmul(self.matrix.T, value.root()))
        if value.variance is None:
            return Embedding(mean)
        variance = scale**2 * matmul(jnp.broadcast_to(value.variance, value.mean.shape), self.matrix**2)
        # Axes that only the other side has get no variance from the product.
        return Embedding(mean, jnp.maximum(variance, jnp.finfo(mean.dtype).eps * variance.max(axis=1, keepdims=True)))


class Mapping(NamedTuple):
    """Both sides' maps into one space, where a word and its translation are neighbours."""

    source: SpaceMap
    target: SpaceMap

    @overload
    def map_source(self, value: Embedding, *, exact: bool = False) -> Embedding: ...  # type: ignore[overload-overlap]
    @overload
    def map_source(self, value: ArrayLike, *, exact: bool = False) -> Array: ...
    def map_source(self, value: Embedding | ArrayLike, *, exact: bool = False) -> Embedding | Array:
        """Raw source vectors, or a source `Embedding`, in the shared space; see `SpaceMap.apply`."""
        return self.source.apply(value, exact=exact)

    @overload
    def map_target(self, value: Embedding, *, exact: bool = False) -> Embedding: ...  # type: ignore[overload-overlap]
    @overload
    def map_target(self, value: ArrayLike, *, exact: bool = False) -> Array: ...
    def map_target(self, value: Embedding | ArrayLike, *, exact: bool = False) -> Embedding | Array:
        """Raw target vectors, or a target `Embedding`, in the shared space; see `SpaceMap.apply`."""
        return self.target.apply(value, exact=exact)


def sphere_map(vectors: Float[Array, "n d"], dimension: int | None = None) -> SpaceMap:
    """The map that makes `vectors` unit, centred and unit again, padded with zeros to `dimension`.

    >>> x = jnp.array([[3.0, 4.0], [-3.0, 4.0]])
    >>> sphere_map(x).apply(x).round(4).tolist()
    [[1.0, 0.0], [-1.0, 0.0]]
    """
    present = jnp.maximum(jnp.any(vectors != 0, axis=1).sum(dtype=vectors.dtype), 1)
    matrix = jnp.eye(vectors.shape[1], dimension, dtype=vectors.dtype)
    return SpaceMap(unit(vectors).sum(0) / present, matrix, jnp.array(True))


def centred_map(vectors: Float[Array, "n d"]) -> SpaceMap:
    """The map that centres `vectors` and gives them a mean squared length of 1."""
    centre = vectors.mean(0)
    scale = len(vectors) ** 0.5 / lengths((vectors - centre).ravel())
    return SpaceMap(centre, scale * jnp.eye(len(centre), dtype=vectors.dtype), jnp.array(False))
