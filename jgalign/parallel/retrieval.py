"""Retrieval with the target vocabulary shared among devices."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from jgalign.ops.neighbours import CSLS_NEIGHBOURS, Neighbours, hubness, top_products
from jgalign.ops.normalise import unit
from jgalign.ops.promotion import usual_promotion
from jgalign.parallel.mesh import AXIS, SPLIT, WHOLE, on_each, padded
from jgalign.retrieval.criteria import checked_rows, only_in_range


@usual_promotion
def translate(
    mesh: Mesh,
    source: Float[Array, "n d"],
    target: Float[Array, "m d"],
    rows: Int[Array, " q"],
    k: int = 1,
    criterion: Literal["csls", "nn"] = "csls",
) -> Neighbours:
    """`evaluation.retrieval.translate`. Each device searches its part of `target`, and only the best are exchanged.

    >>> from jgalign.parallel.mesh import device_mesh
    >>> translate(device_mesh(), jnp.eye(3), jnp.eye(3)[::-1], jnp.array([0, 1])).indices.tolist()
    [[2], [1]]
    """
    if criterion not in ("csls", "nn"):
        raise ValueError(f"criterion must be 'csls' or 'nn', but is {criterion!r}")
    found: Neighbours = _translate(mesh, source, target, checked_rows(rows, len(source), "rows"), k, criterion)
    return found


@jax.jit(static_argnames=("mesh", "k", "criterion"))
def _translate(mesh: Mesh, source: Array, target: Array, rows: Array, k: int, criterion: str) -> Neighbours:
    def search(source: Array, part: Array, rows: Array) -> Neighbours:
        first, queries = jax.lax.axis_index(AXIS) * len(part), unit(source[rows])

        def best(count: int, bias: Array) -> Neighbours:
            indices, scores = top_products(queries, unit(part), count, bias=bias.astype(part.dtype))
            indices, scores = jax.lax.all_gather((indices + first, scores), AXIS, axis=1, tiled=True)
            scores, places = jax.lax.top_k(scores, min(count, len(target)))
            return Neighbours(jnp.take_along_axis(indices, places, axis=1), scores)

        absent = jnp.where(jnp.any(part != 0, axis=1), 0, -jnp.inf)
        if criterion == "nn":
            return best(k, absent)
        nearest = best(CSLS_NEIGHBOURS, jnp.where(first + jnp.arange(len(part)) < len(target), 0, -jnp.inf))
        indices, scores = best(k, absent - hubness(part, source) / 2)
        return Neighbours(indices, 2 * scores - nearest.scores.mean(axis=1, keepdims=True))

    found = on_each(search, mesh, WHOLE, SPLIT, WHOLE)(source, padded(target, mesh.size), rows)
    return only_in_range(found, rows, len(source))
