"""From the search's rotation to the final mapping: more words, all dimensions, and re-weighting."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgalign.alignment import search, verdict
from jgalign.alignment.cloud import comparable
from jgalign.alignment.config import Config
from jgalign.alignment.matching import Matching, match, weighted_pairs
from jgalign.alignment.reweighting import Spectrum
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.neighbours import is_flat
from jgalign.ops.normalise import unit
from jgalign.ops.orthogonal import procrustes
from jgalign.ops.products import matmul

# A known pair weighs this many self-learned ones, up to a total that leaves the latter a say.
KNOWN_WEIGHT = 3.0
MAX_KNOWN_TOTAL = 20_000.0
# After a costly start the map is rougher, and goes on improving for this many more rounds.
PATIENT_ROUNDS = 18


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
    first, second = (Spectrum.of(matmul(rows.T, rows), total) for rows in (source, target))
    whitened = matmul(matmul(first.power(-0.5), matmul(source.T, target)), second.power(-0.5))
    left, correlations, right = jnp.linalg.svd(whitened, full_matrices=False)
    return first.matrix(left, correlations), second.matrix(right.T, correlations)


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

    def improve(
        _: Array, carry: tuple[tuple[Array, Array], tuple[Array, ...]]
    ) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
        x, y = matmul(source.normalised(rows), carry[0][0]), matmul(target.normalised(columns), carry[0][1])
        found = pairs(match(comparable(x), comparable(y)))
        return fit(*found), found

    shared = len(rotation) if is_flat(min(sizes)) else min(sizes)
    padding = (0, 0), (0, shared - len(rotation))
    start = jnp.pad(matmul(source.frame.matrix, rotation), padding), jnp.pad(target.frame.matrix, padding)
    # A search that has failed is not worth the extra rounds.
    patient = (state.evidence.starts > config.max_starts) & verdict.judge(state.evidence).aligned
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(improve, 0, (start, ()))[1])
    matrices, found = jax.lax.fori_loop(0, config.refine_rounds + patient * PATIENT_ROUNDS, improve, (start, blank))
    if not config.orthogonal:
        return Mapping(source.frame._replace(matrix=matrices[0]), target.frame._replace(matrix=matrices[1]))
    left, right, weights = found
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
