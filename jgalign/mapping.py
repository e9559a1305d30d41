"""The result of an alignment: how each side's raw vectors enter the shared space."""

import dataclasses
import functools
from typing import NamedTuple, overload

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jgalign.embedding import Embedding, as_embedding, as_vectors, usable
from jgalign.ops.compiling import stage
from jgalign.ops.neighbours import by_distance
from jgalign.ops.normalise import average, lengths, median, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion

# Settings for mapping into a raw space, used by `SpaceMap.back` and `SpaceMap.gain`. They were chosen on sentence
# encoders and word vectors, by the recall of mapped queries and of a mapped index. The fidelity is measured on the
# training pairs, and exceeds 0.9 for a few noisy ones, so only a high power of it tells an exact fit.
RIDGE_SHARE, EXACTNESS_POWER, NOISE_POWER = 0.5, 32, 0.75
# This floor keeps the ridge and the gain finite for a map whose partners do not correlate at all.
MIN_FIDELITY = 0.01


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SpaceMap:
    """One side's map: `unit(unit(x) - centre) @ matrix` if `on_sphere`, else `(x - centre) @ matrix`.

    On the sphere, a zero vector has no direction and stays zero. `on_sphere` is static, so every leaf has a gradient.
    Only mapping into this side's raw space needs the other two fields: `length` is the mean length of the raw vectors,
    and `fidelity` the squared correlation of partners in the shared space, or 1 if that is not known.
    """

    centre: Float[Array, " d"]
    matrix: Float[Array, "d k"]
    length: Float[Array, ""]
    fidelity: Float[Array, ""]
    on_sphere: bool = dataclasses.field(metadata={"static": True})

    @staticmethod
    def affine(matrix: Float[Array, "d k"], centre: Float[Array, " d"] | None = None) -> "SpaceMap":
        """The map `(x - centre) @ matrix`."""
        centre = jnp.zeros(len(matrix), matrix.dtype) if centre is None else centre
        one = jnp.ones((), matrix.dtype)
        return SpaceMap(centre, matrix, one, one, False)

    def then(self, matrix: Float[Array, "k l"]) -> "SpaceMap":
        """This map, followed by `matrix`."""
        return dataclasses.replace(self, matrix=matmul(self.matrix, matrix))

    @usual_promotion
    def followed_by(self, affine: "SpaceMap") -> "SpaceMap":
        """This map, whose matrix must have orthogonal columns, followed by an `affine` map.

        On the sphere, the centre of `affine` is ignored.
        """
        centre = self.centre
        if not self.on_sphere:
            centre += matmul(self.matrix, affine.centre / jnp.sum(self.matrix**2, axis=0))
        return dataclasses.replace(self.then(affine.matrix), centre=centre, fidelity=affine.fidelity)

    @usual_promotion
    def back(self) -> Float[Array, "k d"]:
        """The matrix that takes the shared space back to normalised vectors.

        At a `fidelity` of 1 it is the inverse of `matrix`. Inverting amplifies the axes on which partners hardly
        agree, and null directions most of all. So this is a ridge regression, whose ridge is proportional to the noise
        between partners, rescaled so that it keeps lengths on average.

        On the sphere, unless the fit is exact, the component along the centre is shrunk too. All raw vectors share that
        direction, so an error along it would raise or lower a row's cosine with every query, and turn the row into a
        hub. For an affine map the result includes the `gain`. In up to 8 dimensions such a map keeps distances, and is
        always inverted.
        """
        eps, (inputs, outputs) = jnp.finfo(self.matrix.dtype).eps, self.matrix.shape
        if not self.on_sphere and by_distance(outputs):
            with jax.default_matmul_precision("highest"):
                return jnp.linalg.pinv(self.matrix, rtol=8 * eps)
        least_ridge = eps if self.on_sphere else eps**3
        power = jnp.sum(self.matrix**2) + jnp.finfo(self.matrix.dtype).tiny
        noise = (1 - self.fidelity) / jnp.maximum(self.fidelity, MIN_FIDELITY)
        ridge = (RIDGE_SHARE * noise + least_ridge) * power / min(inputs, outputs)
        stacked = jnp.concatenate([self.matrix, jnp.sqrt(ridge) * jnp.eye(outputs, dtype=self.matrix.dtype)])
        with jax.default_matmul_precision("highest"):
            if self.on_sphere:
                # That ridge gives full rank, so a QR decomposition serves, in a fraction of an SVD's time.
                orthogonal, triangular = jnp.linalg.qr(stacked)
                inverse = jax.scipy.linalg.solve_triangular(triangular, orthogonal[:inputs].T)
            else:
                inverse = jnp.linalg.pinv(stacked, rtol=8 * eps)[:, :inputs]
        kept = jnp.sum(matmul(matmul(self.matrix, inverse), self.matrix) * self.matrix)
        inverse *= power / jnp.where(kept > 0, kept, power)
        if not self.on_sphere:
            return self.gain() * inverse
        shrinkage = 1 - self.fidelity**EXACTNESS_POWER
        return inverse - shrinkage * jnp.outer(matmul(inverse, self.centre), self.centre)

    def gain(self) -> Float[Array, ""]:
        """The factor by which a mapped vector's offset from the centre is lengthened: 1 for an exact fit.

        It grows with the noise. Without it, a mapped query would favour the raw vectors nearest to the centre.
        """
        return jnp.maximum(self.fidelity, MIN_FIDELITY) ** -NOISE_POWER

    def reach(self, directions: Float[Array, "... d"]) -> Float[Array, "... 1"]:
        """The factor by which to scale `directions`, which come from `back`, before adding the centre.

        An exact partner lies where its direction from the centre meets the unit sphere. This is the factor that
        reaches that point, times the `gain`.
        """
        spread = jnp.maximum(1 - jnp.sum(self.centre**2), jnp.finfo(directions.dtype).eps)
        along = jnp.sum(unit(directions) * self.centre, axis=-1, keepdims=True)
        return self.gain() * (jnp.sqrt(along**2 + spread) - along) / lengths(directions)

    @usual_promotion
    def normalise(self, vectors: Float[Array, "... d"]) -> tuple[Float[Array, "... d"], Float[Array, "... 1"]]:
        """The vectors as `matrix` expects them, and the factor by which each was scaled."""
        if self.centre.ndim != 1:
            raise ValueError("this mapping holds a batch of runs: call it under jax.vmap, or index one run out of it")
        if vectors.shape[-1:] != self.centre.shape:
            raise ValueError(f"the mapping takes vectors of dimension {len(self.centre)}, not of shape {vectors.shape}")
        if not self.on_sphere:
            return vectors - self.centre, jnp.ones_like(vectors[..., :1])
        first = 1 / lengths(vectors)
        centred = vectors * first - self.centre
        second = 1 / lengths(centred)
        return jnp.where(jnp.all(vectors == 0, axis=-1, keepdims=True), 0, centred * second), first * second

    @overload
    def apply(self, value: Embedding, *, exact: bool = False) -> Embedding: ...  # type: ignore[overload-overlap]
    @overload
    def apply(self, value: ArrayLike, *, exact: bool = False) -> Array: ...
    @usual_promotion
    def apply(self, value: Embedding | ArrayLike, *, exact: bool = False) -> Embedding | Array:
        """Raw vectors, or an `Embedding`, in the shared space.

        A Gaussian goes through the affine map that its mean does: with s the factor from `normalise`
        and M the matrix, Σ becomes s² MᵀΣM. If Σ is diagonal, only the diagonal of that is returned,
        unless `exact` asks for all of it as a `factor`, which takes d times the memory. A word
        with a number that is not finite, or a variance that is not positive, is taken for a zero vector.
        """
        if not isinstance(value, Embedding):
            vectors = _finite(value)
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


class RawMap(NamedTuple):
    """The map from one side's raw vectors to the other's; see `Mapping.to_target`.

    Attributes:
        source: Takes a raw source vector to its partner's offset from the target's centre.
        target: The target's own map, of which the matrix is not used.
    """

    source: SpaceMap
    target: SpaceMap

    @usual_promotion
    def apply(self, value: Embedding | Array, *, exact: bool = False) -> Embedding | Array:
        """Raw source vectors, or a source `Embedding`, among the raw target vectors."""
        gaussians = isinstance(value, Embedding)
        value = usable(value) if isinstance(value, Embedding) else _finite(value)
        moved = self.source.apply(value, exact=exact)
        raw = value.mean if isinstance(value, Embedding) else value
        mean, variance, factor = moved if isinstance(moved, Embedding) else Embedding(moved)
        centre, stretch = self.target.centre, jnp.ones_like(mean[..., :1])
        if self.target.on_sphere:
            stretch = self.target.reach(mean)
            relative = lengths(raw) / self.source.length if self.source.on_sphere else 1
            length = self.target.length * relative ** (self.target.fidelity**2)
            absent = jnp.all(raw == 0, axis=-1, keepdims=True) & self.source.on_sphere
            scale = jnp.where(absent, 0, length / lengths(centre + stretch * mean))
            centre, stretch = scale * centre, jnp.where(scale > 0, scale, 1) * stretch
        if not gaussians:
            return centre + stretch * mean
        return Embedding(
            centre + stretch * mean,
            None if variance is None else stretch**2 * variance,
            None if factor is None else stretch[..., None] * factor,
        )


class Mapping(NamedTuple):
    """Both sides' maps into one space, where a word and its translation are neighbours."""

    source: SpaceMap
    target: SpaceMap

    @staticmethod
    def from_matrix(matrix: ArrayLike) -> "Mapping":
        """The mapping of a matrix from elsewhere, for which `source @ matrix` is near `target`.

        >>> Mapping.from_matrix(2 * jnp.eye(2)).to_source(jnp.array([4.0, 6.0])).tolist()
        [2.0, 3.0]
        """
        matrix = as_vectors(matrix, "matrix")
        if matrix.ndim != 2:
            raise ValueError(f"matrix must have shape (source dimension, target dimension), but has {matrix.shape}")
        return Mapping(SpaceMap.affine(matrix), SpaceMap.affine(jnp.eye(matrix.shape[1], dtype=matrix.dtype)))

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

    @overload
    def to_target(self, value: Embedding, *, exact: bool = False) -> Embedding: ...  # type: ignore[overload-overlap]
    @overload
    def to_target(self, value: ArrayLike, *, exact: bool = False) -> Array: ...
    @usual_promotion
    def to_target(self, value: Embedding | ArrayLike, *, exact: bool = False) -> Embedding | Array:
        """Raw source vectors, or a source `Embedding`, among the raw target vectors.

        Where partners fit exactly, the result is the partner. Where they fit loosely, it is made for looking the
        partner up by cosine, and its length tends to the target's mean length.
        """
        return self._to_target(as_embedding(value) if isinstance(value, Embedding) else as_vectors(value), exact)

    @functools.partial(stage, static=("exact",), effort="reduced", long_sums=True)
    def _to_target(self, value: Embedding | Array, exact: bool) -> Embedding | Array:
        return self.raw_map().apply(value, exact=exact)

    @functools.partial(stage, long_sums=True)
    def raw_map(self) -> RawMap:
        """`to_target` with its matrices multiplied out. That takes a factorisation, so keep it for many calls."""
        return RawMap(self.source.then(self.target.back()), self.target)

    @overload
    def to_source(self, value: Embedding, *, exact: bool = False) -> Embedding: ...  # type: ignore[overload-overlap]
    @overload
    def to_source(self, value: ArrayLike, *, exact: bool = False) -> Array: ...
    def to_source(self, value: Embedding | ArrayLike, *, exact: bool = False) -> Embedding | Array:
        """Raw target vectors, or a target `Embedding`, among the raw source vectors; see `to_target`."""
        return Mapping(self.target, self.source).to_target(value, exact=exact)


def check_mapping(mapping: object, name: str) -> None:
    """Refuse an argument that is not a `Mapping`. The message calls it `name`."""
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{name} must be a Mapping, but is {type(mapping).__name__}; try Mapping.from_matrix")


def _finite(value: ArrayLike) -> Array:
    vectors = as_vectors(value)
    return jnp.where(jnp.isfinite(vectors).all(axis=-1, keepdims=True), vectors, 0)


@usual_promotion
def sphere_map(
    vectors: Float[Array, "n d"], dimension: int | None = None, *, weights: Float[Array, " n"] | None = None
) -> SpaceMap:
    """The map that makes `vectors` unit, centred and unit again, padded with zeros to `dimension`.

    >>> x = jnp.array([[3.0, 4.0], [-3.0, 4.0]])
    >>> sphere_map(x).apply(x).round(4).tolist()
    [[1.0, 0.0], [-1.0, 0.0]]
    """
    present = jnp.any(vectors != 0, axis=1)
    weights = present if weights is None else jnp.where(present, weights, 0)
    matrix = jnp.eye(vectors.shape[1], dimension, dtype=vectors.dtype)
    length = average(lengths(vectors)[:, 0], weights)
    return SpaceMap(
        average(unit(vectors), weights), matrix, jnp.where(length > 0, length, 1), jnp.ones_like(length), True
    )


def centred_map(vectors: Float[Array, "n d"], *, weights: Float[Array, " n"]) -> SpaceMap:
    """The map that centres `vectors` and gives them a mean squared length of 1. Outliers are down-weighted."""
    squares = jnp.sum((vectors - median(vectors, weights[:, None] > 0)) ** 2, axis=1)
    # In a normal cloud of two dimensions, one point in a million has a squared distance above this threshold.
    threshold = 20 * median(squares, (weights > 0) & (squares > 0))
    weights = jnp.where(squares > threshold, weights * (threshold / squares) ** 2, weights)
    centre = average(vectors, weights)
    spread = average(jnp.sum((vectors - centre) ** 2, axis=1), weights)
    return SpaceMap.affine(
        jnp.eye(len(centre), dtype=vectors.dtype) / jnp.sqrt(jnp.where(spread > 0, spread, 1)), centre
    )
