"""From the search's rotation to the final mapping: more words, all dimensions, and re-weighting."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.alignment import search
from jgalign.alignment.cloud import comparable
from jgalign.alignment.config import Config
from jgalign.alignment.matching import Matching, match, weighted_pairs
from jgalign.alignment.reweighting import Moments, Weighting
from jgalign.alignment.supervision import Dictionary
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.neighbours import is_flat
from jgalign.ops.normalise import unit
from jgalign.ops.orthogonal import procrustes
from jgalign.ops.products import matmul

# A known pair weighs this many self-learned ones, up to a total that leaves the latter a say.
KNOWN_WEIGHT = 3.0
MAX_KNOWN_TOTAL = 20_000.0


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
    return Moments.of(source, target, weights).matrices(Weighting())


@jax.jit
def refine(state: search.State, problem: search.Problem, config: Config) -> Mapping:
    """The mapping that self-learning reaches from the best start, with the dictionary if there is one."""
    source, target, dictionary = problem
    rotation, order = search.best(state)
    rows, columns = source.head(order, config.refine_words), target.head(order, config.refine_words)
    sizes = source.embedding.mean.shape[1], target.embedding.mean.shape[1]

    def pairs(matching: Matching) -> tuple[Array, Array, Array]:
        left, right, weights = weighted_pairs(matching)
        left, right = rows[left], columns[right]
        if dictionary is None:
            return left, right, weights
        left, right = jnp.concatenate([left, dictionary.source]), jnp.concatenate([right, dictionary.target])
        return left, right, jnp.concatenate([weights, known_weights(dictionary).astype(weights.dtype)])

    def fit(left: Array, right: Array, weights: Array) -> tuple[Array, Array]:
        x, y = source.normalised(left), target.normalised(right)
        if not is_flat(min(sizes)):
            return reweight(x, y, weights)
        # In a flat space distances are the meaning, and whitening would only blow up the thin axes.
        turn = procrustes(weights[:, None] * source.points(left), target.points(right))
        return matmul(source.frame.matrix, turn), target.frame.matrix

    def improve(
        _: Array, carry: tuple[tuple[Array, Array], tuple[Array, ...]]
    ) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        x, y = matmul(source.normalised(rows), carry[0][0]), matmul(target.normalised(columns), carry[0][1])
        found = pairs(match(comparable(x), comparable(y)))
        return fit(*found), found

    start = first_matrices(problem, rotation)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(improve, 0, (start, ()))[1])
    matrices, found = jax.lax.fori_loop(0, config.refine_rounds, improve, (start, blank))
    if not config.orthogonal:
        return Mapping(source.frame._replace(matrix=matrices[0]), target.frame._replace(matrix=matrices[1]))
    left, right, weights = found
    return pure_rotation(source.embedding.mean[left], target.embedding.mean[right], weights)


def first_matrices(problem: search.Problem, rotation: Float[Array, "k k"]) -> tuple[Array, Array]:
    """A start's rotation, as matrices that take each side's normalised words into the final dimension."""
    source, target, _ = problem
    size = min(source.embedding.mean.shape[1], target.embedding.mean.shape[1])
    padding = (0, 0), (0, 0 if is_flat(size) else size - len(rotation))
    return jnp.pad(matmul(source.frame.matrix, rotation), padding), jnp.pad(target.frame.matrix, padding)


def known_weights(dictionary: Dictionary) -> Float[Array, " p"]:
    """What each known pair weighs, beside self-learned ones of a half."""
    return dictionary.known * jnp.minimum(KNOWN_WEIGHT, MAX_KNOWN_TOTAL / dictionary.known.sum())


def pure_rotation(source: Array, target: Array, weights: Array) -> Mapping:
    """Procrustes on raw pairs. The side with fewer dimensions is padded with zeros."""
    size = max(source.shape[1], target.shape[1])
    source_pad, target_pad = (jnp.eye(side.shape[1], size, dtype=side.dtype) for side in (source, target))
    rotation = procrustes(matmul(weights[:, None] * unit(source), source_pad), matmul(unit(target), target_pad))
    return Mapping(
        SpaceMap(jnp.zeros_like(source[0]), matmul(source_pad, rotation), jnp.array(False)),
        SpaceMap(jnp.zeros_like(target[0]), target_pad, jnp.array(False)),
    )
