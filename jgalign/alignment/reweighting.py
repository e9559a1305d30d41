"""Whitening, re-weighting and de-whitening (Artetxe, Labaka and Agirre 2018)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.ops.products import matmul
from jgalign.settings import Scalar


class Weighting(NamedTuple):
    """The power of its correlation by which an axis counts, and the share of the whitening that is undone.

    Artetxe et al. have 0.5 and 1. Undoing only half of the whitening retrieves better.
    """

    correlation_power: float = 0.75
    dewhitening: float = 0.5


class Spectrum(NamedTuple):
    """One side's mean squares along its principal axes, and those axes."""

    squares: Float[Array, " d"]
    axes: Float[Array, "d d"]

    @staticmethod
    def of(moments: Float[Array, "d d"], pairs: Scalar) -> "Spectrum":
        """From the mean of xᵀx over so many pairs."""
        squares, axes = jnp.linalg.eigh(moments)
        # The ridge grows as pairs get few for the dimension, where whitening would fit their noise.
        ridge = squares.mean() * (len(squares) / pairs + 1e-3) + jnp.finfo(squares.dtype).eps
        return Spectrum(jnp.maximum(squares, 0) + ridge, axes)

    def power(self, exponent: float) -> Float[Array, "d d"]:
        """The moments to a power; -0.5 whitens."""
        return matmul(self.axes * self.squares**exponent, self.axes.T)

    def matrix(
        self, turn: Float[Array, "d k"], correlations: Float[Array, " k"], weighting: Weighting
    ) -> Float[Array, "d k"]:
        """Whiten, `turn` onto the shared axes, scale those by their `correlations`, and partly de-whiten."""
        weighted = matmul(self.power(-0.5), turn * correlations**weighting.correlation_power)
        dewhitening = matmul(matmul(turn.T, self.power(weighting.dewhitening / 2)), turn)
        # The last factor keeps rows at about their length.
        return matmul(weighted, dewhitening) * jnp.sqrt(
            self.squares.sum() / jnp.sum(self.squares**weighting.dewhitening)
        )


class Moments(NamedTuple):
    """Sums of xᵀx, xᵀy and yᵀy over weighted pairs, and of their weights."""

    source: Float[Array, "d d"]
    cross: Float[Array, "d e"]
    target: Float[Array, "e e"]
    weight: Float[Array, ""]

    @staticmethod
    def of(source: Float[Array, "n d"], target: Float[Array, "n e"], weights: Float[Array, " n"]) -> "Moments":
        """From paired rows."""
        x, y = (rows * jnp.sqrt(weights)[:, None] for rows in (source, target))
        return Moments(matmul(x.T, x), matmul(x.T, y), matmul(y.T, y), weights.sum())

    def matrices(self, weighting: Weighting) -> tuple[Float[Array, "d k"], Float[Array, "e k"]]:
        """What takes each side into the shared space; see `refinement.reweight`."""
        total = jnp.maximum(self.weight, jnp.finfo(self.weight.dtype).eps)
        first, second = (Spectrum.of(moments / total, total) for moments in (self.source, self.target))
        whitened = matmul(matmul(first.power(-0.5), self.cross / total), second.power(-0.5))
        left, correlations, right = jnp.linalg.svd(whitened, full_matrices=False)
        return first.matrix(left, correlations, weighting), second.matrix(right.T, correlations, weighting)
