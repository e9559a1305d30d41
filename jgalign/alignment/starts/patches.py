"""A start for copies in few dimensions, which needs neither a centre nor a scale: small patches of like shape are laid
on each other. So it does not mind what only one side holds."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgalign.alignment.fits import Moments, fit_similarity
from jgalign.alignment.matchers import closest, gaps
from jgalign.alignment.points import Points
from jgalign.alignment.problem import Problem
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.compiling import stage
from jgalign.ops.control import both_ways, scan
from jgalign.ops.normalise import average, unit
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.sampling import sample_rows
from jgalign.retrieval.search import nearest_by_distance
from jgalign.retrieval.sides import Side

# So many pairs of patches are tried, on so many points, for so many rounds.
TRIALS, PROBES, GROWTH_ROUNDS = 64, 100, 12
# A patch has three more points than dimensions, and its shape lists the distance of every two.
MAX_DIMENSION = 16


def suits_patches(problem: Problem) -> bool:
    """Whether `patch_start` takes this problem."""
    return problem.by_distance and problem.dimension <= MAX_DIMENSION


@usual_promotion
@stage
def patch_start(key: PRNGKeyArray, problem: Problem) -> Mapping:
    """Fit each of the likest pairs of patches, grow those maps, and keep the one that lays most points on points."""
    if not suits_patches(problem):
        raise ValueError(f"patch_start needs the geometry EUCLIDEAN and up to {MAX_DIMENSION} dimensions")
    x, y = problem.heads(problem.config.most_words)
    (x_patches, x_shapes, x_spacing), (y_patches, y_shapes, y_spacing) = both_ways(lambda side, _: _patches(side), x, y)
    likest, scores = closest(x_shapes, y._replace(vectors=y_shapes))
    rows = jax.lax.top_k(jnp.where(x.present, scores[:, 0], -jnp.inf), min(TRIALS, len(scores)))[1]
    probes = sample_rows(key, len(x.present), PROBES, x.present.sum())
    size = min(x_patches.shape[1], y_patches.shape[1])

    def trial(row: Array) -> tuple[Mapping, Array]:
        ends = x.vectors[x_patches[row, :size]], y.vectors[y_patches[likest[row, 0], :size]]
        first = Moments.of(*ends, jnp.ones(size, x.vectors.dtype))

        def grow(moments: Moments, _: None) -> tuple[Moments, tuple[Mapping, Array]]:
            mapping = fit_similarity(moments)
            laid = mapping.source.apply(x.vectors[probes]) + mapping.target.centre
            partners = closest(laid, y).indices
            # By the finer of the two spacings, so that no map gains by shrinking the source onto one point.
            scale = jnp.sum(mapping.source.matrix**2) / laid.shape[1]
            spacing = jnp.minimum(scale * x_spacing[probes], y_spacing[partners[:, 0]])
            apart = gaps(laid, y, partners)[:, 0]
            weights = jnp.where(x.present[probes] & (spacing > 0), 1 / (1 + apart / spacing), 0)
            moments = Moments.of(x.vectors[probes], y.vectors[partners[:, 0]], weights)
            return moments, (mapping, jnp.nan_to_num(average(weights**4, x.present[probes])))

        return scan(grow, first, length=GROWTH_ROUNDS)[1]

    mappings, fits = jax.lax.map(trial, rows)
    best = jax.tree.map(lambda leaf: leaf[divmod(fits.argmax(), GROWTH_ROUNDS)], mappings)
    return Mapping(*map(SpaceMap.followed_by, (x.frame, y.frame), best))


def _patches(side: Points) -> tuple[Int[Array, "n k"], Float[Array, "n f"], Float[Array, " n"]]:
    """Each point with its nearest, that patch's shape at any scale, and the squared distance to the very nearest."""
    size = side.vectors.shape[1] + 3
    points = Side(side.vectors, side.present)
    rows, scores = nearest_by_distance(points, points, size)
    patch = side.vectors[jnp.pad(rows, ((0, 0), (0, size - rows.shape[1])), mode="edge")]
    first, second = jnp.triu_indices(size, 1)
    shapes = unit(jnp.sqrt(jnp.sum((patch[:, first] - patch[:, second]) ** 2, axis=-1)))
    return rows, shapes, jnp.min(-scores, axis=1, where=scores < 0, initial=jnp.inf)
