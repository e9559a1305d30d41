"""A start for Gaussians, from what no rotation changes: each covariance's eigenvalues, and its likeness to the others.

The Hungarian method pairs the rows by those invariants, and many of its pairs may be wrong. The power iteration
R ← polar(Σ Σx R Σy) still finds the rotation, because the right pairs add up and the wrong ones cancel.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jgalign.alignment.points import Points
from jgalign.alignment.problem import AXES, Problem
from jgalign.alignment.shapes import Shapes, smaller_gram, standardised_means
from jgalign.mapping import Mapping
from jgalign.ops.assignment import assign
from jgalign.ops.compiling import stage
from jgalign.ops.control import both_ways, choose, fori_loop
from jgalign.ops.normalise import average
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.retrieval.covariances import described, squared_gaps
from jgalign.settings import Scalar

# Up to this many pairs are fitted. They are matched this many times, with this many power steps after each.
PAIRS, MATCHINGS, POWER_STEPS = 256, 5, 15
# A row is described by this many eigenvalues, and by its similarities to this many of the most similar rows.
EIGENVALUES, NEIGHBOURS = 16, 8
# Eigenvalues under this share of the largest are taken for zero.
MIN_EIGENVALUE = 0.01


class Invariants(NamedTuple):
    """How much each kind of invariant counts in the first matching. All of it is traced.

    Attributes:
        spectrum: The logarithms of a covariance's eigenvalues.
        covariances: Its similarities to the most similar covariances of its own side.
        means: The same for the mean.
    """

    spectrum: Scalar = 1.0
    covariances: Scalar = 0.0
    means: Scalar = 0.0


@usual_promotion
def spectrum_start(key: PRNGKeyArray, problem: Problem, invariants: Invariants | None = None) -> Mapping:
    """Pair the Gaussians by their `invariants`, or take the known pairs, and then fit and match in turn."""
    if not problem.geometry.covariances:
        raise ValueError("spectrum_start needs the geometry GAUSSIAN, and a factor on both sides")
    return _spectrum_start(key, problem, Invariants() if invariants is None else invariants)


@stage
def _spectrum_start(key: PRNGKeyArray, problem: Problem, invariants: Invariants) -> Mapping:
    frames = Mapping(*(cloud.whitened_frame(AXES // 2, 0) for cloud in problem.clouds))
    x, y = (
        cloud.points(cloud.head(problem.config.start_words), frame)
        for cloud, frame in zip(problem.clouds, frames, strict=True)
    )
    dtype, size, count = x.vectors.dtype, x.vectors.shape[1], min(PAIRS, len(x.vectors))
    assert x.factors is not None
    assert y.factors is not None
    first_costs = squared_gaps(*both_ways(lambda side, _: _invariants(side, invariants), x, y))
    x_means, y_means = (standardised_means(side.vectors, side.present.astype(dtype)) for side in (x, y))
    y_described = described(y.factors, y.present)

    def paired(costs: Array) -> tuple[Points, Points]:
        """The source rows that stand nearest to a target row, and their partners in the best assignment."""
        costs = jnp.where(x.present[:, None] & y.present, costs, 2 * costs.max())
        rows = jax.lax.top_k(costs.mean(axis=1) / costs.min(axis=1), count)[1]
        columns = assign(costs[rows])
        source, target = x.take(rows), y.take(columns)
        return source._replace(present=source.present & (columns >= 0)), target

    def match_and_fit(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rotation, means_weight = carry
        costs = squared_gaps(described(matmul(rotation.T, x.factors), x.present), y_described)  # type: ignore[arg-type]
        costs += means_weight * squared_gaps(matmul(x_means, rotation), y_means)
        pairs = paired(jnp.where(index == 0, first_costs, costs))
        if problem.dictionary is not None:
            pairs = choose((index == 0) & problem.dictionary.known.any(), _known_pairs(problem, frames, count), pairs)
        return _fitted(*pairs, rotation)

    first = _polar(jax.random.normal(key, (size, size), dtype)), jnp.zeros((), dtype)
    return Mapping(x.frame.then(fori_loop(0, MATCHINGS, match_and_fit, first)[0]), y.frame)


def _invariants(side: Points, weights: Invariants) -> Float[Array, "n f"]:
    """Each row's invariants. Each kind is standardised as a whole, and then weighted."""
    assert side.factors is not None
    present = side.present.astype(side.vectors.dtype)
    eigenvalues = jnp.linalg.eigvalsh(smaller_gram(side.factors))[:, ::-1][:, :EIGENVALUES]
    eigenvalues = jnp.pad(eigenvalues, ((0, 0), (0, EIGENVALUES - eigenvalues.shape[1])))
    floor = MIN_EIGENVALUE * eigenvalues[:, :1] + jnp.finfo(eigenvalues.dtype).tiny

    def similarities(vectors: Array) -> Array:
        products = jnp.where(side.present, matmul(vectors, vectors.T), 0)
        return jax.lax.top_k(jnp.pad(products, ((0, 0), (0, NEIGHBOURS))), NEIGHBOURS)[0]

    kinds = (
        jnp.log(jnp.maximum(eigenvalues, floor)),
        similarities(described(side.factors, side.present)),
        similarities(standardised_means(side.vectors, present)),
    )
    return jnp.hstack(
        [
            jnp.asarray(weight, present.dtype) * standardised_means(kind, present)
            for weight, kind in zip(weights, kinds, strict=True)
        ]
    )


def _known_pairs(problem: Problem, frames: Mapping, count: int) -> tuple[Points, Points]:
    """`count` of the known pairs. The source rows of those that are padding are not present."""
    assert problem.dictionary is not None
    rows, columns, known = (jnp.pad(part, (0, count)) for part in problem.dictionary)
    chosen = jax.lax.top_k(known.astype(jnp.float32), count)[1]
    source = problem.source.points(rows[chosen], frames.source)
    return source._replace(present=known[chosen]), problem.target.points(columns[chosen], frames.target)


def _fitted(source: Points, target: Points, rotation: Array) -> tuple[Array, Array]:
    """The rotation that the power iteration reaches for paired rows, and the squared correlation of their means."""
    assert source.factors is not None
    assert target.factors is not None
    weights = (source.present & target.present).astype(rotation.dtype)
    x, y = standardised_means(source.vectors, weights), standardised_means(target.vectors, weights)
    means_cross = matmul(x.T * weights, y) / jnp.maximum(weights.sum(), 1)
    shapes = Shapes.of(source.factors, weights), Shapes.of(target.factors, weights)
    # A covariance of rank r counts as r vectors, beside the mean's one.
    rank = min(*source.factors.shape[1:], *target.factors.shape[1:])

    def power_step(_: Array, rotation: Array) -> Array:
        # Covariances fit a rotation and its negative equally well, so the means choose the sign.
        rotation = jnp.where(jnp.sum(means_cross * rotation) < 0, -rotation, rotation)
        return _polar(means_cross + rank * shapes[0].cross(shapes[1], rotation))

    rotation = fori_loop(0, POWER_STEPS, power_step, rotation)
    return rotation, average(jnp.sum(matmul(x, rotation) * y, axis=1), weights) ** 2


def _polar(matrix: Array) -> Array:
    left, _, right = jnp.linalg.svd(matrix)
    return matmul(left, right)
