"""The first stage: both sides, their masks and the known pairs, in the form that every later stage takes."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from jgalign.alignment.config import Config
from jgalign.alignment.geometry import Geometry, chosen_geometry
from jgalign.alignment.points import Points
from jgalign.alignment.shapes import MIN_MEAN_VARIANCE, summed_covariance
from jgalign.embedding import Embedding, as_array, as_embedding, as_mask, usable
from jgalign.mapping import SpaceMap
from jgalign.ops.buckets import bucket, padded_to
from jgalign.ops.compiling import stage
from jgalign.ops.control import both_ways, fetched, traced
from jgalign.ops.normalise import average, standardised, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.spectral import principal_axes, whitened
from jgalign.retrieval.covariances import as_factor, effective_rank, have_factors, is_empty, traces
from jgalign.settings import check_static

# A cloud keeps this many principal axes. The transport starts and the verdict use the first half of them. The
# refinement does not use them, and works in all dimensions.
AXES = 128
# A side with more numbers than this is not padded, since padding copies it.
MAX_PADDED_NUMBERS = 2**25
# On the sphere, a cloud keeps one axis for this many rows, and at least `MIN_AXES`. In more axes all rows would be
# about equally far apart, and a rotation could fit any pairing.
ROWS_PER_AXIS, MIN_AXES = 4, 3
# Rows count as ordered if their vectors predict their log ranks better than chance by this many standard errors.
ORDER_SIGNIFICANCE = 6.0
# A principal axis counts towards a side's rank if it has this share of the first one's variance.
RANK_TOLERANCE = 1e-5
# A side is taken to lie in a subspace if it has this many rows for each dimension that it spans.
SUBSPACE_ROWS = 2


class Cloud(NamedTuple):
    """One side of a problem.

    Attributes:
        embedding: The raw embedding, with zero vectors where it is masked.
        normalisation: Centres and scales raw vectors.
        axes: The leading principal axes of the normalised vectors. Those that `ROWS_PER_AXIS` cuts are zero.
        squares: The sum of squares along each of those.
        orders: Several guesses at which rows are the most frequent words. The first guess is the one in use. They
            begin as the file's order, then for Gaussians the widest and the narrowest first, and then the longest and
            the shortest vectors first.
        present: False for rows that are masked, or have no direction on the sphere.
        ordered: Whether a row's place in the file says something about its vector, as it does in frequency order.
        rank: How many directions the normalised rows span.
        extent: How many directions new rows may take: `rank` if the side lies in a subspace, and else its dimension.
        factor: The factors of the raw covariances, if the geometry uses covariances.
    """

    embedding: Embedding
    normalisation: SpaceMap
    axes: Float[Array, "d k"]
    squares: Float[Array, " k"]
    orders: Int[Array, "orders words"]
    present: Bool[Array, " n"]
    ordered: Bool[Array, ""]
    rank: Int[Array, ""]
    extent: Int[Array, ""]
    factor: Float[Array, "n d r"] | None = None

    @property
    def frame(self) -> SpaceMap:
        """Normalises raw vectors and projects them onto `axes`."""
        return self.normalisation.then(self.axes)

    @usual_promotion
    def whitened_frame(self, count: int, whitening: float) -> SpaceMap:
        """`frame` on its first `count` axes, where a `whitening` of 0 keeps their spread and 1 evens it out."""
        return self.normalisation.then(whitened(self.squares[:count], self.axes[:, :count], whitening))

    def head(self, words: int) -> Int[Array, " words"]:
        """The rows of the most frequent words. Rows that are not `present` come last."""
        return self.orders[0, :words]

    @usual_promotion
    def points(self, rows: Int[Array, " n"], frame: SpaceMap | None = None) -> Points:
        """Some rows under a `frame`, by default the cloud's own."""
        frame = self.frame if frame is None else frame
        vectors = jnp.where(self.present[rows, None], frame.apply(self.embedding.mean[rows]), 0)
        factors = None if self.factor is None else self.factors(rows, frame.matrix)
        return Points(unit(vectors) if frame.on_sphere else vectors, self.present[rows], frame, factors)

    def factors(self, rows: Int[Array, " n"], matrix: Float[Array, "d k"]) -> Float[Array, "n k r"]:
        """The factors of some rows' covariances under a linear map. They are zero for rows that are not present."""
        assert self.factor is not None
        return jnp.where(self.present[rows, None, None], matmul(matrix.T, self.factor[rows]), 0)


class Dictionary(NamedTuple):
    """Pairs of rows. Those that are not `known` are padding."""

    source: Int[Array, " p"]
    target: Int[Array, " p"]
    known: Bool[Array, " p"]


class Problem(NamedTuple):
    """What is to be aligned.

    Attributes:
        source: One side.
        target: The other.
        dictionary: The known pairs, if there are any.
        config: The settings.
        finite: Whether all numbers are finite and all variances positive.
    """

    source: Cloud
    target: Cloud
    dictionary: Dictionary | None
    config: Config
    finite: Bool[Array, ""]

    def cut(self, counts: Sequence[int]) -> "Problem":
        """The problem with only the first `counts` rows of each side, which removes the padding."""

        def cut(side: Cloud, count: int) -> Cloud:
            embedding, orders = side.embedding.take(slice(count)), side.orders[:, :count]
            factor = None if side.factor is None else side.factor[:count]
            return side._replace(embedding=embedding, orders=orders, present=side.present[:count], factor=factor)

        return self._replace(source=cut(self.source, counts[0]), target=cut(self.target, counts[1]))

    @property
    def clouds(self) -> tuple[Cloud, Cloud]:
        """The source and the target."""
        return self.source, self.target

    @property
    def geometry(self) -> Geometry:
        """The geometry in use."""
        return chosen_geometry(self.config.geometry, self.dimension)

    @property
    def dimension(self) -> int:
        """The smaller of the two dimensions."""
        return min(cloud.embedding.mean.shape[1] for cloud in self.clouds)

    @property
    def ordered(self) -> Bool[Array, ""]:
        """Whether both sides' rows are in some order."""
        _, (source, target) = fetched((self.source.ordered, self.target.ordered))
        return source & target

    @property
    def by_distance(self) -> bool:
        """Whether points are compared by distance, and not by direction."""
        return not self.geometry.on_sphere

    @property
    def open_directions(self) -> Int[Array, ""]:
        """How many directions of the map the rows are too few to determine, even if all are rightly paired."""
        return jnp.minimum(self.source.extent, self.target.extent) - jnp.minimum(self.source.rank, self.target.rank)

    def heads(self, words: int) -> tuple[Points, Points]:
        """The most frequent words of each side, in the leading principal components."""
        return self.source.points(self.source.head(words)), self.target.points(self.target.head(words))

    def reordered(self, guess: Int[Array, ""] | int) -> "Problem":
        """The problem with another of the clouds' `orders` in use."""
        if not traced(guess) and guess == 0:
            return self
        xp, (orders, guess) = fetched(([side.orders for side in self.clouds], guess))
        source, target = (
            side._replace(orders=xp.roll(own, -guess, axis=0)) for side, own in zip(self.clouds, orders, strict=True)
        )
        return self._replace(source=source, target=target)

    def masked(self, masks: tuple[Bool[Array, " n"], Bool[Array, " m"]]) -> "Problem":
        """The problem prepared again, for only the rows in `masks`."""
        pairs = None
        if self.dictionary is not None:
            pairs = jnp.where(self.dictionary.known[:, None], jnp.column_stack(self.dictionary[:2]), -1)
        sides = self.source.embedding, self.target.embedding
        return _prepare(sides, (masks[0] & self.source.present, masks[1] & self.target.present), pairs, self.config)


@usual_promotion
def prepare(
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    config: Config | None = None,
    *,
    dictionary: ArrayLike | None = None,
    source_mask: ArrayLike | None = None,
    target_mask: ArrayLike | None = None,
    padded: bool = False,
) -> Problem:
    """Check and normalise two sides, for a start and for `refine`. The arguments are those of `align`.

    If `padded`, the sides and the pairs take one of few sizes, as in `align`, so that inputs share their programs.

    >>> prepare(jnp.ones((50, 20)), jnp.ones((60, 12))).source.axes.shape
    (20, 12)
    """
    config = Config() if config is None else config
    check_static(config)
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    if chosen_geometry(config.geometry, source.mean.shape[1]).covariances and not have_factors(source, target):
        raise ValueError("the geometry GAUSSIAN needs an Embedding with a factor on both sides")
    masks = as_mask(source_mask, source, "source_mask"), as_mask(target_mask, target, "target_mask")
    pairs = None if dictionary is None else as_array(dictionary)
    if pairs is not None and (pairs.shape[1:] != (2,) or not len(pairs) or pairs.dtype.kind not in "iu"):
        raise ValueError(f"dictionary must be integers of shape (pairs, 2), but is {pairs.dtype} of {pairs.shape}")
    inputs = (source, target), masks, None if pairs is None else pairs.astype(jnp.int32)
    problem: Problem = _prepare(*(_padded(*inputs) if padded else inputs), config)
    return problem


def _padded(
    sides: tuple[Embedding, ...], masks: tuple[Array | None, ...], pairs: Array | None
) -> tuple[tuple[Embedding, ...], tuple[Array | None, ...], Array | None]:
    counts = [len(side.mean) for side in sides]
    sizes = [bucket(count) for count in counts]
    # If the sides have one size, `both_ways` compiles their common code once.
    sizes = [max(sizes)] * 2 if max(sizes) <= bucket(min(sizes) + 1) else sizes
    small = [sum(part.size for part in jax.tree.leaves(side)) <= MAX_PADDED_NUMBERS for side in sides]
    sizes = [size if fits else count for size, count, fits in zip(sizes, counts, small, strict=True)]
    return (
        tuple(
            jax.tree.map(functools.partial(padded_to, size=size), side) for side, size in zip(sides, sizes, strict=True)
        ),
        tuple(
            padded_to(np.ones(count, bool) if mask is None else mask, size)
            for mask, count, size in zip(masks, counts, sizes, strict=True)
        ),
        None if pairs is None else padded_to(pairs, bucket(len(pairs)), -1),
    )


@stage
def _prepare(
    sides: tuple[Embedding, ...], masks: tuple[Array | None, ...], pairs: Array | None, config: Config
) -> Problem:
    dtype = jnp.result_type(*(side.mean for side in sides))
    sides, config = jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), (sides, config))
    dimension, gaussian = min(side.mean.shape[1] for side in sides), all(side.gaussian for side in sides)
    (source, source_finite), (target, target_finite) = both_ways(
        lambda side, _: cloud(*side, dimension, config, gaussian=gaussian), *zip(sides, masks, strict=True)
    )
    if source.normalisation.on_sphere:
        rows = jnp.minimum(source.present.sum(), target.present.sum())
        live = jnp.arange(len(source.squares)) < jnp.maximum(rows // ROWS_PER_AXIS, MIN_AXES)
        source, target = (side._replace(axes=jnp.where(live, side.axes, 0)) for side in (source, target))
    dictionary = None
    if pairs is not None:
        known = jnp.all((pairs >= 0) & (pairs < jnp.array([len(source.present), len(target.present)])), axis=1)
        rows, columns = jnp.where(known, pairs[:, 0], 0), jnp.where(known, pairs[:, 1], 0)
        dictionary = Dictionary(rows, columns, known & source.present[rows] & target.present[columns])
    finite = source_finite & target_finite & jnp.isfinite(jnp.stack(jax.tree.leaves(config))).all()
    return Problem(source, target, dictionary, config, finite)


def cloud(
    embedding: Embedding, mask: Bool[Array, " n"] | None, dimension: int, config: Config, *, gaussian: bool = False
) -> tuple[Cloud, Bool[Array, ""]]:
    """One side of a problem whose smaller side has this `dimension`, and whether its numbers are finite.

    The centre and the principal axes come from the first `config.most_words` rows.
    """
    geometry, words = chosen_geometry(config.geometry, dimension), min(config.most_words, len(embedding.mean))
    mask = jnp.ones(len(embedding.mean), bool) if mask is None else mask
    if embedding.factor is not None:
        mask &= ~is_empty(embedding)
    widths = [_widths(embedding)] if embedding.gaussian else []
    finite = jnp.all(jnp.isfinite(jnp.stack([jnp.sum(embedding.mean**2, axis=1), *widths])) | ~mask)
    embedding = usable(embedding, mask)
    factor = as_factor(embedding).factor if geometry.covariances else None
    present = jnp.any(embedding.mean != 0, axis=1) if geometry.on_sphere else mask
    first = jax.lax.top_k(present.astype(jnp.float32), words)[1]
    head, weights = embedding.mean[first], present[first].astype(embedding.mean.dtype)
    normalisation = geometry.normalisation(head, weights=weights)
    if factor is not None:
        # The means may all be equal, so the scale comes from the variance of the whole mixture.
        variances = jnp.sum((head - normalisation.centre) ** 2, axis=1) + traces(factor)[first]
        scale = jax.lax.rsqrt(average(variances, weights) + jnp.finfo(head.dtype).tiny)
        normalisation = SpaceMap.affine(scale * jnp.eye(head.shape[1], dtype=head.dtype), normalisation.centre)
    normalised = weights[:, None] * normalisation.normalise(head)[0]
    if factor is None:
        squares, axes = principal_axes(normalised, head.shape[1])
        rank, extent = _rank_and_extent(squares, present.sum())
    else:
        squares, axes, rank, extent = _gaussian_axes(scale * normalised, factor[first], weights)
    squares, axes = squares[: min(dimension, AXES)], axes[:, : min(dimension, AXES)]
    lengths = jnp.sum((embedding.mean - (0 if geometry.on_sphere else normalisation.centre)) ** 2, axis=1)
    # Of equal keys the earlier row comes first, so a constant key gives the file's order.
    keys = [jnp.zeros_like(lengths)]
    for size in [*widths, lengths] if gaussian else [lengths]:
        keys += [size, -size]
    orders = jax.lax.top_k(jnp.where(present, jnp.stack(keys), -jnp.inf), words)[1]
    ordered = _ordered(matmul(normalised, axes), squares, present[first]) & (not geometry.covariances)
    return Cloud(embedding, normalisation, axes, squares, orders, present, ordered, rank, extent, factor), finite


def _widths(gaussians: Embedding) -> Float[Array, " n"]:
    """The log-volumes. A `factor` alone may be singular, and then the logarithm of the trace serves."""
    if gaussians.variance is None and gaussians.factor is not None:
        return jnp.log(traces(gaussians.factor))
    return gaussians.log_volume()


def _rank_and_extent(squares: Float[Array, " d"], vectors: Array) -> tuple[Int[Array, ""], Int[Array, ""]]:
    """`Cloud.rank` and `Cloud.extent`, from all the eigenvalues of the scatter matrix of so many `vectors`."""
    rank = jnp.sum(squares > RANK_TOLERANCE * squares[0], dtype=jnp.int32)
    in_subspace = (vectors >= SUBSPACE_ROWS * rank) | (vectors > len(squares))
    return rank, jnp.where(in_subspace, rank, len(squares))


def _gaussian_axes(
    means: Float[Array, "n d"], factors: Float[Array, "n d r"], weights: Float[Array, " n"]
) -> tuple[Array, Array, Array, Array]:
    """`Cloud.squares`, `axes`, `rank` and `extent` of Gaussians. The means and the covariances count equally."""
    rows = jnp.maximum(weights.sum(), 1)
    scatter = matmul(means.T, means) / (jnp.sum(means**2) + MIN_MEAN_VARIANCE * rows)
    squares, axes = jnp.linalg.eigh(scatter + summed_covariance(factors, weights / rows / traces(factors)))
    squares, axes = squares[::-1], axes[:, ::-1]
    # Where the smallest eigenvalue is positive and repeats, every covariance is spherical, and determines nothing.
    tolerance = RANK_TOLERANCE * squares[0]
    spherical = (squares[-1] > tolerance) & (jnp.sum(squares < squares[-1] + tolerance) > 1)
    vectors = rows * jnp.where(spherical, 1, 1 + effective_rank(factors, weights > 0))
    return squares, axes, *_rank_and_extent(squares - jnp.where(spherical, squares[-1], 0), vectors)


def _ordered(components: Float[Array, "n k"], squares: Float[Array, " k"], present: Bool[Array, " n"]) -> Array:
    """A chi-squared test of the regression of the rows' log ranks on their principal components."""
    ranks = standardised(jnp.log1p(jnp.arange(len(components), dtype=components.dtype)), present)
    statistic = jnp.sum(matmul(ranks, components) ** 2 / (squares + 1e-6 * squares[0]))
    return statistic > len(squares) + ORDER_SIGNIFICANCE * (2 * len(squares)) ** 0.5
