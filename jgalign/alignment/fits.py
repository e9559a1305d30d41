"""Fits: closed-form maps that take both sides into one space, from the moments of weighted pairs."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.spectral import matrix_powers
from jgalign.settings import Scalar

# `fit_rotation` scales each axis by this power of its singular value in the pairs' cross-product.
STRENGTH_POWER = 0.2
# Artetxe, Labaka and Agirre (2018) weigh an axis by the root of its correlation, and undo all of the whitening.
# This power of the correlation and this share of de-whitening retrieve better than theirs.
CORRELATION_POWER, DEWHITENING = 0.75, 0.5


class Moments(NamedTuple):
    """Sums of xᵀx, xᵀy, yᵀy, x and y over weighted pairs, and of their weights."""

    source: Float[Array, "d d"]
    cross: Float[Array, "d e"]
    target: Float[Array, "e e"]
    source_sum: Float[Array, " d"]
    target_sum: Float[Array, " e"]
    weight: Float[Array, ""]

    @staticmethod
    @usual_promotion
    def of(source: Float[Array, "n d"], target: Float[Array, "n e"], weights: Float[Array, " n"]) -> "Moments":
        """The moments of paired rows."""
        return Moments.of_plan(source, target, weights[:, None] * target, weights, weights)

    @staticmethod
    @usual_promotion
    def of_plan(
        source: Float[Array, "n d"],
        target: Float[Array, "m e"],
        partners: Float[Array, "n e"],
        rows: Float[Array, " n"],
        columns: Float[Array, " m"],
    ) -> "Moments":
        """The moments under a plan P, from `partners` = P @ target and P's row sums and column sums."""
        squares = matmul(source.T * rows, source), matmul(source.T, partners), matmul(target.T * columns, target)
        return Moments(*squares, matmul(rows, source), matmul(columns, target), rows.sum())

    @usual_promotion
    def means(self) -> "Moments":
        """The sums divided by the total weight. `weight` itself stays the total."""
        total = jnp.maximum(self.weight, jnp.finfo(self.weight.dtype).eps)
        means: Moments = jax.tree.map(lambda part: part / total, self)
        return means._replace(weight=total)

    def swapped(self) -> "Moments":
        """The moments with source and target exchanged."""
        return Moments(self.target, self.cross.T, self.source, self.target_sum, self.source_sum, self.weight)


def _onto_smaller(fit: Callable[[Moments], Mapping], moments: Moments) -> Mapping:
    """`fit` with the side of fewer dimensions as its target, whose axes become those of the shared space."""
    if len(moments.source) >= len(moments.target):
        return fit(moments.means())
    return Mapping(*fit(moments.swapped().means())[::-1])


@usual_promotion
def fit_rotation(moments: Moments) -> Mapping:
    """Procrustes, after which the axes on which the pairs hardly agree are scaled down."""

    def fit(means: Moments) -> Mapping:
        exponents = (STRENGTH_POWER - 1) / 2, STRENGTH_POWER / 2
        left, right = matrix_powers(matmul(means.cross.T, means.cross), exponents)
        return Mapping(SpaceMap.affine(matmul(means.cross, left)), SpaceMap.affine(right))

    return _onto_smaller(fit, moments)


@usual_promotion
def fit_similarity(moments: Moments) -> Mapping:
    """A rotation, a shift and a scale, which keep the shape. In few dimensions, whitening would blow up thin axes."""

    def fit(means: Moments) -> Mapping:
        x, y = means.source_sum, means.target_sum
        left, _, right = jnp.linalg.svd(means.cross - jnp.outer(x, y), full_matrices=False)
        turn, eps = matmul(left, right), jnp.finfo(x.dtype).eps
        source_spread = jnp.sum(turn * matmul(means.source - jnp.outer(x, x), turn))
        spreads = jnp.maximum(jnp.stack([source_spread, jnp.trace(means.target) - jnp.sum(y**2)]), eps)
        matrix = turn * jnp.sqrt(spreads[1] / spreads[0])
        return Mapping(SpaceMap.affine(matrix, x), SpaceMap.affine(jnp.eye(len(y), dtype=y.dtype), y))

    return _onto_smaller(fit, moments)


@usual_promotion
def fit_reweighted(
    moments: Moments, power: float = CORRELATION_POWER, dewhitening: float = DEWHITENING, *, alike: Scalar = 0.0
) -> Mapping:
    """Whiten each side, turn them onto each other, weigh each axis by its correlation, and partly de-whiten.

    Args:
        moments: Those of the pairs.
        power: Each axis is scaled by this power of its canonical correlation.
        dewhitening: The share of the whitening that is undone.
        alike: At 0, each side is de-whitened by its own covariance, which keeps self-learning near a rotation. At 1
            both are de-whitened by the average, and pairs that any linear map relates come out equal.
    """

    def fit(means: Moments) -> Mapping:
        (source_white, source_back), (target_white, target_back) = (
            _whitening(side, means.weight, dewhitening) for side in (means.source, means.target)
        )
        cross = matmul(matmul(source_white, means.cross), target_white)
        inverse, weights = matrix_powers(matmul(cross.T, cross), (-0.5, power / 2))
        turn = matmul(cross, inverse)
        source_back = matmul(matmul(turn.T, source_back), turn)
        backs = (
            source_back + alike * (target_back - source_back) / 2,
            target_back + alike * (source_back - target_back) / 2,
        )
        left, right = (
            matmul(matmul(white, weights), back)
            for white, back in zip((matmul(source_white, turn), target_white), backs, strict=True)
        )
        # The fidelity is the squared correlation of partners in the shared space.
        products = [(left, means.source, left), (left, means.cross, right), (right, means.target, right)]
        first, both, second = (jnp.sum(one * matmul(middle, other)) for one, middle, other in products)
        fidelity = jnp.minimum(both**2 / jnp.where(first * second > 0, first * second, 1), 1)
        return Mapping(*(dataclasses.replace(SpaceMap.affine(side), fidelity=fidelity) for side in (left, right)))

    return _onto_smaller(fit, moments)


def explained(moments: Moments) -> Float[Array, ""]:
    """The mean squared canonical correlation: near 1 for pairs that a linear map relates, and near 0 by chance."""
    means = moments.means()
    left, right = (_whitening(side, means.weight)[0] for side in (means.source, means.target))
    return jnp.sum(matmul(matmul(left, means.cross), right) ** 2) / min(means.cross.shape)


@usual_promotion
def fit_jointly(*pairs: Moments) -> list[SpaceMap]:
    """`fit_reweighted` for many spaces, from the moments of every two in the order of `itertools.combinations`.

    The shared axes are the leading eigenvectors of the matrix of all whitened cross-correlations.
    """
    # n spaces make n (n - 1) / 2 pairs.
    count = math.isqrt(2 * len(pairs)) + 1
    means = dict(zip(itertools.combinations(range(count), 2), map(Moments.means, pairs), strict=True))
    means |= {(j, i): pair.swapped() for (i, j), pair in means.items()}
    whites, backs = [], []
    for i in range(count):
        # A space's covariance and weight are averaged over the pairs that it is in.
        own = jax.tree.map(
            lambda *parts: sum(parts) / len(parts),
            *((means[i, j].source, means[i, j].weight) for j in range(count) if j != i),
        )
        white, back = _whitening(*own)
        whites.append(white)
        backs.append(back)
    blocks = [
        [
            jnp.zeros_like(left) if i == j else matmul(matmul(left, means[i, j].cross), right)
            for j, right in enumerate(whites)
        ]
        for i, left in enumerate(whites)
    ]
    values, vectors = jnp.linalg.eigh(jnp.block(blocks))
    size = min(map(len, whites))
    parts = jnp.split(vectors[:, -size:], list(itertools.accumulate(map(len, whites)))[:-1])
    turns = [matmul(part, matrix_powers(matmul(part.T, part), (-0.5,))[0]) for part in parts]
    weights = (jnp.maximum(values[-size:], 0) / (count - 1)) ** CORRELATION_POWER
    return [
        SpaceMap.affine(matmul(matmul(white, turn * weights), matmul(matmul(turn.T, back), turn)))
        for white, turn, back in zip(whites, turns, backs, strict=True)
    ]


def _whitening(
    squares: Float[Array, "d d"], pairs: Float[Array, ""], undone: float = DEWHITENING
) -> tuple[Float[Array, "d d"], Float[Array, "d d"]]:
    """The whitening matrix for the mean `squares` xᵀx of some `pairs`, and a matrix that undoes the share `undone`.

    The second is scaled so that the two together keep the mean squared length of x.
    """
    size, total = len(squares), jnp.trace(squares) + jnp.finfo(squares.dtype).eps
    # The ridge grows as pairs get few for the dimension, where whitening would fit their noise.
    ridge = total / size * (size / pairs + 1e-3)
    white, back = matrix_powers(squares + ridge * jnp.eye(size, dtype=squares.dtype), (-0.5, undone / 2))
    return white, back * jnp.sqrt((total + size * ridge) / jnp.sum(back**2))


@usual_promotion
def reweight(
    source: Float[Array, "n d"], target: Float[Array, "n e"], weights: Float[Array, " n"]
) -> tuple[Float[Array, "d k"], Float[Array, "e k"]]:
    """Matrices that take weighted pairs of rows into one space of the smaller dimension; see `fit_reweighted`.

    >>> x = jax.random.normal(jax.random.key(0), (50, 3))
    >>> left, right = reweight(x, x[:, ::-1], jnp.ones(50))
    >>> bool(jnp.allclose(x @ left, x[:, ::-1] @ right, atol=1e-4))
    True
    """
    mapping = fit_reweighted(Moments.of(source, target, weights))
    return mapping.source.matrix, mapping.target.matrix
