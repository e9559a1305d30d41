"""Retrieval with the target vocabulary shared among devices."""

from typing import Literal

import jax
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from jgalign.embedding import Embedding
from jgalign.ops.neighbours import CSLS_NEIGHBOURS, Neighbours, best_first, mean_score
from jgalign.ops.promotion import usual_promotion
from jgalign.parallel.mesh import AXIS, SPLIT, WHOLE, on_each, padded
from jgalign.retrieval.criteria import checked_rows, only_in_range, searched_sides
from jgalign.retrieval.search import search
from jgalign.retrieval.sides import nearest_cosines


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

    >>> import jax.numpy as jnp
    >>> from jgalign.parallel.mesh import device_mesh
    >>> translate(device_mesh(), jnp.eye(3), jnp.eye(3)[::-1], jnp.array([0, 1])).indices.tolist()
    [[2], [1]]
    """
    if criterion not in ("csls", "nn"):
        raise ValueError(f"criterion must be 'csls' or 'nn', but is {criterion!r}")
    found: Neighbours = _translate(mesh, source, target, checked_rows(rows, len(source), "rows"), k, criterion)
    return found


@jax.jit(static_argnames=("mesh", "k", "criterion"))
def _translate(
    mesh: Mesh, source: Array, target: Array, rows: Array, k: int, criterion: Literal["csls", "nn"]
) -> Neighbours:
    def merged(indices: Array, scores: Array, first: Array, count: int) -> Neighbours:
        """The best `count` of all devices' candidates. This device's part begins at the row `first`."""
        indices, scores = jax.lax.all_gather((indices + first, scores), AXIS, axis=1, tiled=True, to="invarying")
        return best_first(indices, scores, min(count, len(target)))

    def search_part(source: Array, part: Array, rows: Array) -> Neighbours:
        first = jax.lax.axis_index(AXIS) * len(part)
        # The padding of the last part is zero, and so absent.
        x, y = searched_sides(Embedding(source), Embedding(part), criterion)
        query_hubness = None
        if criterion == "csls":
            query_hubness = mean_score(merged(*nearest_cosines(x.take(rows), y), first, CSLS_NEIGHBOURS).scores)
        found = search(x, y, rows, k, criterion, query_hubness=query_hubness)
        return merged(found.indices, found.scores, first, k)

    found = on_each(search_part, mesh, WHOLE, SPLIT, WHOLE)(source, padded(target, mesh.size), rows)
    return only_in_range(found, rows, len(source))
