"""A start for Gaussians, from what no rotation changes: the covariances' eigenvalues, and their inner products.

Entropic Gromov-Wasserstein pairs the rows by those invariants. The rotation then solves Σx R = R Σy for all pairs by
least squares. That is an eigenvector problem, so it has no local optima, and some wrong pairs do no harm.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgalign.alignment.points import Points
from jgalign.alignment.problem import AXES, Problem
from jgalign.alignment.shapes import Shapes, smaller_gram, standardised_means
from jgalign.mapping import Mapping
from jgalign.ops.compiling import stage
from jgalign.ops.control import both_ways, choose, fori_loop
from jgalign.ops.normalise import average, median
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.spectral import matrix_powers
from jgalign.retrieval.covariances import described, squared_gaps
from jgalign.settings import Scalar

# The start sees this many rows of each side.
ROWS = 400
# The plan is updated this many times, each with this many of Sinkhorn's iterations. So few leave the column sums
# unequal, which suits rows that have no partner.
PLAN_STEPS, SINKHORN_STEPS = 30, 5
POWER_STEPS = 40
# A row is described by this many eigenvalues, and by this many of its largest and of its smallest products.
EIGENVALUES, EXTREMES = 16, 8
# Eigenvalues under this share of the largest are taken for zero.
MIN_EIGENVALUE = 0.01
# The ridge of the least-squares problem, as a share of its mean eigenvalue.
RIDGE = 1e-3


class Invariants(NamedTuple):
    """What sets one spectrum start apart from another. All of it is traced.

    Attributes:
        spectrum: How much the plan prefers rows whose covariances have like eigenvalues.
        means: How much the means' products count, beside the covariances' 1.
        sharpness: How much the plan prefers rows whose products agree with those of the pairs so far.
    """

    spectrum: Scalar = 0.5
    means: Scalar = 0.0
    sharpness: Scalar = 12.0


@usual_promotion
def spectrum_start(key: PRNGKeyArray, problem: Problem, invariants: Invariants | None = None) -> Mapping:
    """The rotation for the known pairs or, without any, for Gaussians that are paired by their `invariants`."""
    if not problem.geometry.covariances:
        raise ValueError("spectrum_start needs the geometry GAUSSIAN, and a factor on both sides")
    return _spectrum_start(key, problem, Invariants() if invariants is None else invariants)


@stage
def _spectrum_start(key: PRNGKeyArray, problem: Problem, invariants: Invariants) -> Mapping:
    invariants = Invariants(*(jnp.asarray(value, problem.source.axes.dtype) for value in invariants))
    frames = Mapping(*(cloud.whitened_frame(AXES // 2, 0) for cloud in problem.clouds))
    x, y = (cloud.points(cloud.head(ROWS), frame) for cloud, frame in zip(problem.clouds, frames, strict=True))
    plan = _plan(x, y, invariants)
    pairs = x, y.take(plan.argmax(axis=1)), plan.max(axis=1)
    if problem.dictionary is not None:
        rows, columns, known = (jnp.pad(part, (0, len(plan))) for part in problem.dictionary)
        first = jax.lax.top_k(known.astype(jnp.float32), len(plan))[1]
        source = problem.source.points(rows[first], frames.source)
        target = problem.target.points(columns[first], frames.target)
        pairs = choose(known.any(), (source, target, known[first].astype(plan.dtype)), pairs)
    return Mapping(frames.source.then(_rotation(key, *pairs)), frames.target)


def _plan(source: Points, target: Points, invariants: Invariants) -> Float[Array, "n m"]:
    """For each source row, the chance that each target row is its partner."""
    sides = both_ways(lambda side, _: _invariants(side, invariants.means), source, target)
    (x_products, x_spectra, x_extremes), (y_products, y_spectra, y_extremes) = sides
    allowed = source.present[:, None] & target.present

    def costs(x: Array, y: Array) -> Array:
        """Squared distances, in units of the typical distance to the nearest row."""
        gaps = squared_gaps(x, y)
        return gaps / median(jnp.min(gaps, axis=1, where=target.present, initial=jnp.inf), source.present)

    fixed_costs = invariants.spectrum * costs(x_spectra, y_spectra) + costs(x_extremes, y_extremes) / 2

    def scale(_: Array, logits: Array) -> Array:
        for axis in (0, 1):
            logits = jnp.where(allowed, jax.nn.log_softmax(logits, axis, where=allowed), 0)
        return logits

    def update(_: Array, plan: Array) -> Array:
        logits = invariants.sharpness * matmul(matmul(x_products, plan), y_products) - fixed_costs
        logits = jnp.where(allowed, jax.nn.log_softmax(logits, where=allowed), 0)
        return jnp.where(allowed, jnp.exp(fori_loop(0, SINKHORN_STEPS, scale, logits)), 0)

    return fori_loop(0, PLAN_STEPS, update, jnp.zeros_like(fixed_costs))


def _invariants(side: Points, means_weight: Scalar) -> tuple[Float[Array, "n n"], Array, Array]:
    """The products of every two rows, each row's log eigenvalues, and its largest and smallest products."""
    assert side.factors is not None
    weights = side.present.astype(side.vectors.dtype)
    products = _products(described(side.factors, side.present, exact=True), side.present)
    products += means_weight * _products(standardised_means(side.vectors, weights), side.present)
    products /= jnp.sqrt(1 + means_weight**2)
    padded = jnp.pad(products, ((0, 0), (0, EXTREMES)))
    extremes = jnp.hstack([jax.lax.top_k(padded, EXTREMES)[0], jax.lax.top_k(-padded, EXTREMES)[0]])
    eigenvalues = jnp.linalg.eigvalsh(smaller_gram(side.factors))[:, ::-1][:, :EIGENVALUES]
    eigenvalues = jnp.pad(eigenvalues, ((0, 0), (0, EIGENVALUES - eigenvalues.shape[1])))
    floor = MIN_EIGENVALUE * eigenvalues[:, :1] + jnp.finfo(eigenvalues.dtype).tiny
    spectra = jnp.log(jnp.maximum(eigenvalues, floor))
    return products, standardised_means(spectra, weights), standardised_means(extremes, weights)


def _products(vectors: Float[Array, "n f"], present: Bool[Array, " n"]) -> Float[Array, "n n"]:
    """The Gram matrix with no diagonal, centred, and scaled so that its rows have a mean squared length of 1."""
    others = present[:, None] & present & ~jnp.eye(len(present), dtype=bool)
    products = matmul(vectors, vectors.T)
    products = jnp.where(others, products - average(products.ravel(), others.ravel()), 0)
    squares = average(jnp.sum(products**2, axis=1), present)
    return products / jnp.sqrt(jnp.where(squares > 0, squares, 1))


def _rotation(key: PRNGKeyArray, source: Points, target: Points, weights: Float[Array, " n"]) -> Float[Array, "k k"]:
    """The least-squares rotation for weighted pairs, by power iteration on their whitened cross-product."""
    assert source.factors is not None
    assert target.factors is not None
    size, dtype = source.vectors.shape[1], weights.dtype
    # A covariance of rank r counts as r vectors, beside the mean's one.
    rank = min(size, source.factors.shape[2], target.factors.shape[2])
    x, y = ((standardised_means(side.vectors, weights), Shapes.of(side.factors, weights)) for side in (source, target))  # type: ignore[arg-type]

    def cross(first: tuple[Array, Shapes], second: tuple[Array, Shapes], matrix: Array) -> Array:
        means = matmul(first[0].T * first[1].weights, second[0])
        # Covariances fit a rotation and its negative equally well, so the means choose the sign.
        return means + rank * first[1].cross(second[1], jnp.where(jnp.sum(means * matrix) < 0, -matrix, matrix))

    def whitening(side: tuple[Array, Shapes], _: object) -> Array:
        squares = cross(side, side, jnp.eye(size, dtype=dtype))
        return matrix_powers(squares + RIDGE * jnp.trace(squares) / size * jnp.eye(size, dtype=dtype), (-0.5,))[0]

    left, right = both_ways(whitening, x, y)

    def power_step(_: Array, matrix: Array) -> Array:
        matrix = matmul(matmul(left, cross(x, y, matrix)), right)
        return matrix * jnp.sqrt(size / (jnp.sum(matrix**2) + jnp.finfo(dtype).eps))

    first = jax.random.normal(key, (size, size), dtype) / size**0.5
    u, _, vt = jnp.linalg.svd(fori_loop(0, POWER_STEPS, power_step, first))
    return matmul(u, vt)
