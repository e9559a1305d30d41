"""Point and Gaussian embeddings."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Bool, Float

from jgalign.ops.control import traced
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.samples import class_gaussians


class Embedding(NamedTuple):
    """Points or Gaussians, one a row. Words come with the most frequent first, if frequency is known.

    A row's covariance is diag(variance) + factor factorᵀ, where either term may be left out. With
    neither, the rows are points.

    Attributes:
        mean: The vectors, or the Gaussians' means.
        variance: The diagonal term, with one column if it is spherical.
        factor: The low-rank term or, with as many columns as dimensions, a full covariance.
    """

    mean: Float[Array, "n d"]
    variance: Float[Array, " n #d"] | None = None
    factor: Float[Array, "n d r"] | None = None

    @staticmethod
    @usual_promotion
    def from_covariance(mean: Float[Array, "n d"], covariance: Float[Array, "n d d"]) -> "Embedding":
        """Gaussians with full covariances. A singular one gets a ridge the size of its rounding errors."""
        covariance = as_vectors(covariance, "covariance")
        singular = jnp.isnan(jnp.linalg.cholesky(jax.lax.stop_gradient(covariance))).any(axis=(-2, -1))
        ridge = jnp.where(singular, 4 * jnp.finfo(covariance.dtype).eps * jnp.linalg.trace(covariance), 0)
        identity = jnp.eye(covariance.shape[-1], dtype=covariance.dtype)
        return Embedding(mean, None, jnp.linalg.cholesky(covariance + ridge[..., None, None] * identity))

    @staticmethod
    @usual_promotion
    def from_samples(
        vectors: ArrayLike,
        labels: ArrayLike,
        *,
        classes: int | None = None,
        rank: int | None = None,
        diagonal: bool = False,
    ) -> "Embedding":
        """One Gaussian for each label 0, 1, ..., by default with a full covariance. This is pure and differentiable.

        A mean is the sample mean. A covariance is shrunk towards the spherical one of all classes, the more so the
        fewer samples it has, and is positive definite. A class with no sample is all zeros, and `fit` leaves it out.

        Args:
            vectors: One sample a row. A row with a number that is not finite is left out.
            labels: An integer for each row. A row whose label is negative, or not below `classes`, is left out.
            classes: The number of Gaussians, by default the largest label plus one. It is static, and must be given
                if `labels` is traced, as an argument of a jitted function is.
            rank: Keep this many leading axes of each covariance, and a spherical variance for the rest.
            diagonal: Keep only the variances. They do not turn with their space, so `fit` cannot use them.

        >>> gaussians = Embedding.from_samples(jnp.array([[0.0, 0.0], [2.0, 2.0], [5.0, 1.0]]), [0, 0, 1])
        >>> gaussians.mean.tolist(), gaussians.covariance().shape
        ([[1.0, 1.0], [5.0, 1.0]], (2, 2, 2))
        """
        samples = as_embedding(vectors, "vectors").mean
        labels = jnp.asarray(labels) if traced(labels) else np.asarray(labels)
        if labels.dtype.kind not in "biu" or labels.shape != samples.shape[:1]:
            raise ValueError(
                f"labels must be {len(samples)} integers, but is {labels.dtype} of shape {labels.shape}; "
                "np.unique(names, return_inverse=True) numbers other labels"
            )
        if classes is None:
            if traced(labels):
                raise ValueError("labels is traced, so from_samples needs the number of classes: pass classes=")
            classes = int(labels.max()) + 1
        if classes < 1:
            raise ValueError(f"from_samples needs at least one class, with labels from 0, but has {classes}")
        if rank is not None and (rank < 1 or diagonal):
            raise ValueError(f"rank must be at least 1 and cannot go with diagonal=True, but is {rank}")
        labels = as_array(labels, np.int32)
        return Embedding(*class_gaussians(samples, labels, classes=classes, rank=rank, diagonal=diagonal))

    @property
    def gaussian(self) -> bool:
        """Whether the rows have covariances."""
        return self.variance is not None or self.factor is not None

    def take(self, rows: Array | slice | int) -> "Embedding":
        """The embedding of some of the rows."""
        taken: Embedding = jax.tree.map(lambda part: part[rows], self)
        return taken

    @usual_promotion
    def root(self) -> Float[Array, "n d s"]:
        """A matrix L for each row, whose L Lᵀ is its covariance."""
        size = self.mean.shape[-1]
        parts = (
            [] if self.variance is None else [jnp.sqrt(self.variance)[..., None] * jnp.eye(size, dtype=self.mean.dtype)]
        )
        if not self.gaussian:
            raise ValueError("this needs Gaussians, but the embedding holds points")
        return jnp.concatenate(parts if self.factor is None else [*parts, self.factor], axis=-1)

    @usual_promotion
    def covariance(self) -> Float[Array, "n d d"]:
        """Each row's whole covariance matrix."""
        root = self.root()
        return matmul(root, root.mT)

    @usual_promotion
    def log_volume(self) -> Float[Array, " n"]:
        """The mean logarithm of each covariance's eigenvalues, which no rotation changes."""
        size = self.mean.shape[-1]
        if self.variance is None:
            return jnp.linalg.slogdet(self.covariance())[1] / size
        volume = jnp.log(self.variance).mean(axis=-1)
        if self.factor is None:
            return volume
        # The matrix determinant lemma, which needs no d by d matrix.
        core = jnp.eye(self.factor.shape[-1], dtype=volume.dtype) + matmul(
            self.factor.mT, self.factor / self.variance[..., None]
        )
        return volume + jnp.linalg.slogdet(core)[1] / size


def as_array(value: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Like `jnp.asarray`, but without compiling a program for each new shape of a NumPy array."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return jax.device_put(np.asarray(value, dtype))
    return jnp.asarray(value, dtype)


def as_vectors(value: ArrayLike, name: str = "vectors") -> Array:
    """An array, or the `vectors` of gensim's `KeyedVectors`, as real numbers of at least float32."""
    try:
        vectors = as_array(getattr(value, "vectors", value))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of numbers, but is {type(value).__name__}") from error
    if jnp.iscomplexobj(vectors):
        raise TypeError(f"{name} must be real, but is {vectors.dtype}")
    return vectors.astype(jnp.promote_types(vectors.dtype, jnp.float32))


def usable(embedding: Embedding, mask: Bool[Array, " n"] | None = None) -> Embedding:
    """`embedding` with zero vectors for the words outside `mask`, and those that are not finite or have no variance."""
    sound = jnp.stack(
        [jnp.isfinite(part).reshape(len(part), -1).all(axis=1) for part in embedding if part is not None]
    ).all(axis=0)
    if embedding.variance is not None:
        sound &= jnp.all(embedding.variance > 0, axis=1)
    if mask is not None:
        sound &= mask
    mean, variance, factor = embedding
    return Embedding(
        jnp.where(sound[:, None], mean, 0),
        None if variance is None else jnp.where(sound[:, None], variance, 1),
        None
        if factor is None
        else jnp.where(sound[:, None, None], factor, jnp.eye(factor.shape[1], factor.shape[2], dtype=mean.dtype)),
    )


def as_embedding(value: Embedding | ArrayLike, name: str = "embedding") -> Embedding:
    """`value` as an `Embedding` of at least float32, with its shapes checked. Messages call it `name`."""
    mean, variance, factor = value if isinstance(value, Embedding) else (value, None, None)
    mean = as_vectors(mean, name)
    if mean.ndim != 2 or 0 in mean.shape:
        raise ValueError(f"{name} must have shape (words, dimension), but has shape {mean.shape}")
    if variance is not None:
        variance = as_array(variance, mean.dtype)
        if variance.shape not in (mean.shape, (len(mean), 1), (len(mean),)):
            raise ValueError(f"{name} has means of shape {mean.shape} but variances of shape {variance.shape}")
        variance = variance.reshape(len(mean), -1)
    if factor is not None:
        factor = as_array(factor, mean.dtype)
        if factor.ndim != 3 or factor.shape[:2] != mean.shape:
            raise ValueError(f"{name} has means of shape {mean.shape} but factors of shape {factor.shape}")
    return Embedding(mean, variance, factor)


def as_mask(mask: ArrayLike | None, embedding: Embedding, name: str) -> Bool[Array, " n"] | None:
    """`mask` as an array, checked to hold a boolean for each word. Messages call it `name`."""
    if mask is None:
        return None
    mask = as_array(mask)
    if mask.dtype != bool or mask.shape != embedding.mean.shape[:1]:
        raise ValueError(f"{name} must be {len(embedding.mean)} booleans, but is {mask.dtype} of shape {mask.shape}")
    return mask
