"""Point and Gaussian embeddings."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float


class Embedding(NamedTuple):
    """One row a word, the most frequent first if frequency is known.

    Attributes:
        mean: The vectors, or the Gaussians' means.
        variance: The diagonal of each covariance, one column if spherical, or None for points.
    """

    mean: Float[Array, "n d"]
    variance: Float[Array, " n #d"] | None = None

    def take(self, rows: Array | slice) -> "Embedding":
        """The embedding of some of the words."""
        return Embedding(self.mean[rows], None if self.variance is None else self.variance[rows])


def as_embedding(value: Embedding | ArrayLike, name: str = "embedding") -> Embedding:
    """`value` as an `Embedding` of at least float32, with its shapes checked. `name` is for messages."""
    mean, variance = value if isinstance(value, Embedding) else (value, None)
    mean = jnp.asarray(mean)
    if mean.ndim != 2 or 0 in mean.shape:
        raise ValueError(f"{name} must have shape (words, dimension), but has shape {mean.shape}")
    if jnp.iscomplexobj(mean):
        raise TypeError(f"{name} must be real, but is {mean.dtype}")
    mean = mean.astype(jnp.promote_types(mean.dtype, jnp.float32))
    if variance is None:
        return Embedding(mean)
    variance = jnp.asarray(variance, mean.dtype)
    if variance.shape not in (mean.shape, (len(mean), 1), (len(mean),)):
        raise ValueError(f"{name} has means of shape {mean.shape} but variances of shape {variance.shape}")
    return Embedding(mean, variance.reshape(len(mean), -1))
