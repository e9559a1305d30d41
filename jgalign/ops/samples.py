"""Each class's mean and shrunken covariance, from labelled samples."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jgalign.ops.compiling import stage
from jgalign.ops.control import fori_loop
from jgalign.ops.products import matmul
from jgalign.ops.spectral import matrix_powers

# Steps of subspace iteration for a low-rank covariance. Each shrinks the error by the ratio of the largest eigenvalue
# that is left out to the smallest one that is kept.
SUBSPACE_STEPS = 12
# Subspace iteration adds this share of the trace to every eigenvalue, so that a class of few samples has full rank.
SHIFT = 1e-5


class _Blocks(NamedTuple):
    """Rows in zero-padded blocks of one size. A class owns as many blocks as it needs."""

    rows: Float[Array, "blocks size d"]
    owner: Int[Array, " blocks"]


@functools.partial(stage, static=("classes", "rank", "diagonal"), long_sums=True)
def class_gaussians(
    vectors: Float[Array, "n d"], labels: Int[Array, " n"], *, classes: int, rank: int | None, diagonal: bool
) -> tuple[Float[Array, "k d"], Float[Array, "k e"], Float[Array, "k d r"] | None]:
    """The means, variances and factors of `Embedding.from_samples`, which describes them."""
    size, limits = vectors.shape[1], jnp.finfo(vectors.dtype)
    used = (labels >= 0) & (labels < classes) & jnp.isfinite(vectors).all(axis=1)
    vectors, labels = jnp.where(used[:, None], vectors, 0), jnp.where(used, labels, classes)
    by_class = functools.partial(jax.ops.segment_sum, segment_ids=labels, num_segments=classes)
    counts = by_class(jnp.ones(len(labels), jnp.int32))
    means = by_class(vectors) / jnp.maximum(counts, 1).astype(vectors.dtype)[:, None]
    freedom = jnp.maximum(counts - 1, 0).astype(vectors.dtype)

    # The deviations are scaled so that a class's sum of squares is its sample covariance, in units of the pooled
    # variance. That unit keeps the fourth powers below within range.
    owner = jnp.minimum(labels, classes - 1)
    deviations = jnp.where(used[:, None], vectors - means[owner], 0)
    pooled = jnp.sum(deviations**2) / (size * jnp.maximum(freedom.sum(), 1))
    pooled = jnp.where(pooled > 0, pooled, limits.eps * (jnp.mean(means**2) + limits.eps))
    deviations /= jnp.sqrt(pooled * jnp.maximum(freedom, 1))[owner, None]
    variances = by_class(deviations**2)
    trace, present = variances.sum(axis=1), (counts > 0)[:, None]

    if diagonal:
        squares = jnp.sum(variances**2, axis=1)
        kept, prior = _shrinkage(2 * squares, squares - 2 * trace + size, freedom)
        return means, jnp.where(present, pooled * (kept * variances + prior), 0), None

    blocks = _in_blocks(deviations, labels, counts)
    if rank is None:
        covariances = jax.ops.segment_sum(matmul(blocks.rows.mT, blocks.rows), blocks.owner, classes)
        squares = jnp.sum(covariances**2, axis=(1, 2))
        kept, prior = _shrinkage(squares + trace**2, squares - 2 * trace + size, freedom)
        # Half of the prior goes into the factor, which a Cholesky decomposition needs to be positive definite.
        variance = prior / 2
        ridge = (variance + 4 * limits.eps * trace[:, None])[..., None] * jnp.eye(size, dtype=vectors.dtype)
        factor = jnp.linalg.cholesky(kept[..., None] * covariances + ridge)
    else:
        factor = _leading_factor(blocks, trace, min(rank, size))
        explained = jnp.sum(factor**2, axis=(1, 2))
        rest = jnp.maximum(trace - explained, 0) / size
        squares = jnp.sum(matmul(factor.mT, factor) ** 2, axis=(1, 2)) + rest * (2 * explained + size * rest)
        kept, prior = _shrinkage(squares + explained * (2 * trace - explained), squares - 2 * trace + size, freedom)
        variance = kept * rest[:, None] + prior
        factor *= jnp.sqrt(jnp.maximum(kept, limits.eps))[..., None]
    return means, jnp.where(present, pooled * variance, 0), jnp.where(present[..., None], jnp.sqrt(pooled) * factor, 0)


def _shrinkage(noise: Array, distance: Array, freedom: Array) -> tuple[Array, Array]:
    """The shares of each class's own estimate and of the spherical prior, as columns.

    The prior counts for as many samples as minimise the expected squared error, as in Ledoit and Wolf (2004). That
    number is estimated from all classes together, since a small class cannot estimate its own.

    Args:
        noise: The expected squared error of each estimate, times its number of samples.
        distance: The squared distance of each estimate from the prior.
        freedom: Each class's number of samples, less one.
    """
    total_noise = jnp.sum(freedom * noise)
    signal = jnp.sum(freedom * (distance - noise / (freedom + 1)))
    # Classes that are spherical leave no signal. The prior then counts for all the samples that it was pooled from.
    signal = jnp.maximum(signal, total_noise / jnp.maximum(freedom.sum(), 1))
    prior_samples = jnp.where(total_noise > 0, total_noise / jnp.where(total_noise > 0, signal, 1), 1)
    total = (freedom + prior_samples)[:, None]
    return freedom[:, None] / total, prior_samples / total


def _in_blocks(rows: Array, labels: Array, counts: Array) -> _Blocks:
    """Rows grouped by class, so that all sums of outer products take one batched product, whatever the class sizes.

    A block holds the mean number of rows a class, so twice as many blocks as classes are always enough.
    """
    classes = len(counts)
    size = -(-len(rows) // classes)
    needed = -(-counts // size)
    block, ends = jnp.arange(2 * classes), jnp.cumsum(needed)
    owner = jnp.minimum(jnp.searchsorted(ends, block, side="right"), classes - 1)
    place = (block - (ends - needed)[owner])[:, None] * size + jnp.arange(size)
    first = (jnp.cumsum(counts) - counts)[owner, None]
    chosen = jnp.argsort(labels)[jnp.minimum(first + place, len(rows) - 1)]
    return _Blocks(jnp.where((place < counts[owner, None])[..., None], rows[chosen], 0), owner)


def _leading_factor(blocks: _Blocks, trace: Array, rank: int) -> Float[Array, "classes d rank"]:
    """A factor of each covariance's leading part, by subspace iteration and Nyström's formula.

    No covariance is formed. Unlike that of an eigendecomposition, the derivative is finite where eigenvalues repeat.
    """
    classes, size = len(trace), blocks.rows.shape[2]
    shift = SHIFT * jnp.where(trace > 0, trace, 1)[:, None, None]

    def times_covariance(axes: Array) -> Array:
        products = matmul(blocks.rows.mT, matmul(blocks.rows, axes[blocks.owner]))
        return jax.ops.segment_sum(products, blocks.owner, classes)

    def step(_: Array, axes: Array) -> Array:
        with jax.default_matmul_precision("highest"):
            return jnp.linalg.qr(times_covariance(axes) + shift * axes)[0]

    generic = jnp.asarray(np.random.default_rng(0).normal(size=(size, rank)), trace.dtype)
    axes = fori_loop(0, SUBSPACE_STEPS, step, jnp.broadcast_to(generic, (classes, size, rank)))
    images = times_covariance(axes)
    core = matmul(axes.mT, images) + shift * jnp.eye(rank, dtype=trace.dtype)
    return matmul(images, jax.vmap(lambda each: matrix_powers(each, (-0.5,))[0])(core))
