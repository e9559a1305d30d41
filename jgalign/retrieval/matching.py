"""Each row's partner on the other side."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from jgalign.alignment.problem import Points
from jgalign.alignment.refinement.matchers import ranked_candidates, softened
from jgalign.embedding import Embedding, as_embedding, as_mask
from jgalign.mapping import Mapping, check_mapping
from jgalign.ops.compiling import stage
from jgalign.ops.neighbours import by_distance
from jgalign.ops.normalise import average, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion

# A one-to-one matching holds the cost of every pair: 0.4 GB in float32. Its time grows faster still.
MAX_ASSIGNED_PAIRS = 100_000_000


class Matches(NamedTuple):
    """For each source row, its partner.

    Attributes:
        indices: The partner's row in the target, or -1 for no partner.
        confidence: From 0 to 1, how far each of the two stands out among the other's ten nearest; 0 for no partner.
            It sorts sure matches from doubtful ones, and is not calibrated as a probability.
    """

    indices: Int[Array, " n"]
    confidence: Float[Array, " n"]


@usual_promotion
def match(
    mapping: Mapping,
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    one_to_one: bool = False,
    *,
    source_mask: ArrayLike | None = None,
    target_mask: ArrayLike | None = None,
) -> Matches:
    """The partner of each raw `source` row among the raw `target` rows, by CSLS or, in few dimensions, distance.

    With `one_to_one`, it is the permutation P that minimises ||X - P Y||² in the shared space, which is equation 4 of
    Diallo and Fürnkranz. The larger side's spare rows have no partner, nor has a row that is masked, not finite or,
    in over 8 dimensions, zero. No gradient passes into the result.

    >>> x = jnp.array([[0.0], [0.4], [9.0]])
    >>> [match(Mapping.from_matrix([[1.0]]), x, x[::2], each).indices.tolist() for each in (False, True)]
    [[0, 0, 1], [0, -1, 1]]
    """
    check_mapping(mapping, "mapping")
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    masks = as_mask(source_mask, source, "source_mask"), as_mask(target_mask, target, "target_mask")
    if one_to_one and len(source.mean) * len(target.mean) > MAX_ASSIGNED_PAIRS:
        raise ValueError(
            f"one_to_one takes up to {MAX_ASSIGNED_PAIRS:,} pairs of rows; give fewer rows, or leave it out"
        )
    matches: Matches = _match(*jax.lax.stop_gradient((mapping, (source.mean, target.mean))), masks, one_to_one)
    return matches


@functools.partial(stage, static=("one_to_one",), hasty=0)
def _match(mapping: Mapping, sides: tuple[Array, ...], masks: tuple[Array | None, ...], one_to_one: bool) -> Matches:
    flat = by_distance(mapping.source.matrix.shape[1])
    mapped = [space_map.apply(raw) for space_map, raw in zip(mapping, sides, strict=True)]
    present = [
        jnp.isfinite(raw).all(axis=1) & (flat | jnp.any(raw != 0, axis=1)) & (True if mask is None else mask)
        for raw, mask in zip(sides, masks, strict=True)
    ]
    # Distances lose their digits far from the origin.
    mapped = [side - average(mapped[1], present[1]) if flat else unit(side) for side in mapped]
    x, y = (
        Points(jnp.where(there[:, None], side, 0), there, space_map)
        for side, there, space_map in zip(mapped, present, mapping, strict=True)
    )
    forward, backward, distance = ranked_candidates(x, y, csls=not flat)
    indices = _assigned(x, y) if one_to_one else forward.indices[:, 0]
    indices = jnp.where(x.present & (indices >= 0) & y.present[indices], indices, -1)
    there = jnp.sum(softened(forward, distance), axis=1, where=forward.indices == indices[:, None])
    back = jnp.sum(
        softened(backward, distance)[indices],
        axis=1,
        where=backward.indices[indices] == jnp.arange(len(indices))[:, None],
    )
    return Matches(indices, jnp.sqrt(there * back))


def _assigned(source: Points, target: Points) -> Int[Array, " n"]:
    import optax

    x, y = source.vectors, target.vectors
    costs = jnp.sum(x**2, axis=1)[:, None] + jnp.sum(y**2, axis=1) - 2 * matmul(x, y.T)
    # Every pair with an absent row costs the same, and more than any other, so as few as can be are used.
    costs = jnp.where(source.present[:, None] & target.present, costs, 2 * costs.max() + 1)
    rows, columns = optax.assignment.hungarian_algorithm(costs)
    return jnp.full(len(x), -1, jnp.int32).at[rows].set(columns.astype(jnp.int32))
