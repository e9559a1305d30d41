"""From the search's rotation to the final mapping: more words, all dimensions, and re-weighting."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.alignment import search
from jgalign.alignment.cloud import comparable
from jgalign.alignment.config import Config
from jgalign.alignment.matching import Matching, match
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.neighbours import is_flat
from jgalign.ops.normalise import unit
from jgalign.ops.orthogonal import procrustes
from jgalign.ops.products import matmul

# Pairs weigh by how far their score is above this quantile, under which most are wrong.
IGNORED_SHARE = 0.3
# A known pair weighs this many self-learned ones, up to a total that leaves the latter a say.
KNOWN_WEIGHT = 3.0
MAX_KNOWN_TOTAL = 20_000.0
# Artetxe et al. (2018) have 0.5 and 1. Undoing only half of the whitening retrieves better.
CORRELATION_POWER = 0.75
DEWHITENING = 0.5


def reweight(
    source: Float[Array, "n d"], target: Float[Array, "n e"], weights: Float[Array, " n"]
) -> tuple[Float[Array, "d k"], Float[Array, "e k"]]:
    """Matrices that take weighted pairs of rows into one space of the smaller dimension.

    Each side is whitened, turned onto the axes of their correlation, scaled by that correlation and
    partly de-whitened, so that the axes on which translations agree count the most.

    >>> x = jax.random.normal(jax.random.key(0), (50, 3))
    >>> left, right = reweight(x, x[:, ::-1], jnp.ones(50))
    >>> bool(jnp.allclose(x @ left, x[:, ::-1] @ right, atol=1e-4))
    True
    """
    total = jnp.maximum(weights.sum(), jnp.finfo(weights.dtype).eps)
    roots = jnp.sqrt(weights / total)[:, None]
    source, target = source * roots, target * roots

    def spectrum(rows: Array) -> tuple[Array, Array]:
        squares, axes = jnp.linalg.eigh(matmul(rows.T, rows))
        # The ridge grows as pairs get few for the dimension, where whitening would fit their noise.
        ridge = squares.mean() * (len(squares) / total + 1e-3) + jnp.finfo(squares.dtype).eps
        return jnp.maximum(squares, 0) + ridge, axes

    def power(squares: Array, axes: Array, exponent: float) -> Array:
        return matmul(axes * squares**exponent, axes.T)

    spectra = spectrum(source), spectrum(target)
    whitened = matmul(matmul(power(*spectra[0], -0.5), matmul(source.T, target)), power(*spectra[1], -0.5))
    left, correlations, right = jnp.linalg.svd(whitened, full_matrices=False)

    def matrix(squares: Array, axes: Array, turn: Array) -> Array:
        weighted = matmul(power(squares, axes, -0.5), turn * correlations**CORRELATION_POWER)
        # The last factor keeps rows at about their length.
        dewhitening = matmul(matmul(turn.T, power(squares, axes, DEWHITENING / 2)), turn)
        return matmul(weighted, dewhitening) * jnp.sqrt(squares.sum() / jnp.sum(squares**DEWHITENING))

    return matrix(*spectra[0], left), matrix(*spectra[1], right.T)


@jax.jit
def refine(state: search.State, problem: search.Problem, config: Config) -> Mapping:
    """The mapping that self-learning reaches from the best start, with the dictionary if there is one."""
    source, target, dictionary = problem
    rotation, order = search.best(state)
    rows, columns = source.head(order, config.refine_words), target.head(order, config.refine_words)
    sizes = source.embedding.mean.shape[1], target.embedding.mean.shape[1]

    def pairs(matching: Matching) -> tuple[Array, Array, Array]:
        left, right = (
            jnp.concatenate([rows, rows[matching.backward]]),
            jnp.concatenate([columns[matching.forward], columns]),
        )
        weights = jnp.maximum(matching.scores - jnp.quantile(matching.scores, IGNORED_SHARE), 0) + 1e-6
        weights /= 2 * weights.mean()
        if dictionary is None:
            return left, right, weights
        known = dictionary.known * jnp.minimum(KNOWN_WEIGHT, MAX_KNOWN_TOTAL / dictionary.known.sum())
        left, right = jnp.concatenate([left, dictionary.source]), jnp.concatenate([right, dictionary.target])
        return left, right, jnp.concatenate([weights, known.astype(weights.dtype)])

    def fit(left: Array, right: Array, weights: Array) -> tuple[Array, Array]:
        x, y = source.normalised(left), target.normalised(right)
        if not is_flat(min(sizes)):
            return reweight(x, y, weights)
        # In a flat space distances are the meaning, and whitening would only blow up the thin axes.
        turn = procrustes(weights[:, None] * source.points(left), target.points(right))
        return matmul(source.frame.matrix, turn), target.frame.matrix

    def improve(matrices: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array, Array]]:
        x, y = matmul(source.normalised(rows), matrices[0]), matmul(target.normalised(columns), matrices[1])
        found = pairs(match(comparable(x), comparable(y)))
        return fit(*found), found

    shared = len(rotation) if is_flat(min(sizes)) else min(sizes)
    padding = (0, 0), (0, shared - len(rotation))
    start = jnp.pad(matmul(source.frame.matrix, rotation), padding), jnp.pad(target.frame.matrix, padding)
    matrices, found = jax.lax.scan(improve, start, length=config.refine_rounds)
    if not config.orthogonal:
        return Mapping(source.frame._replace(matrix=matrices[0]), target.frame._replace(matrix=matrices[1]))
    left, right, weights = (part[-1] for part in found)
    return _pure_rotation(source.embedding.mean[left], target.embedding.mean[right], weights)


def _pure_rotation(source: Array, target: Array, weights: Array) -> Mapping:
    """Procrustes on raw pairs. The side with fewer dimensions is padded with zeros."""
    size = max(source.shape[1], target.shape[1])
    source_pad, target_pad = (jnp.eye(side.shape[1], size, dtype=side.dtype) for side in (source, target))
    rotation = procrustes(matmul(weights[:, None] * unit(source), source_pad), matmul(unit(target), target_pad))
    return Mapping(
        SpaceMap(jnp.zeros_like(source[0]), matmul(source_pad, rotation), jnp.array(False)),
        SpaceMap(jnp.zeros_like(target[0]), target_pad, jnp.array(False)),
    )
