"""The criteria by which translations are retrieved, each as a product and a bias."""

from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.ops.neighbours import Neighbours, hubness, top_products
from jgalign.ops.normalise import unit

Criterion = Literal["csls", "nn", "euclidean"]
CRITERIA = get_args(Criterion)


class Scorer(NamedTuple):
    """Scores in the form `queries @ candidates.T + candidate_bias + query_bias[:, None]`; higher is better."""

    queries: Float[Array, "n f"]
    candidates: Float[Array, "m f"]
    query_bias: Float[Array, " n"]
    candidate_bias: Float[Array, " m"]


def scorer(
    source: Float[Array, "v d"], target: Float[Array, "m d"], rows: Int[Array, " n"], criterion: Criterion
) -> Scorer:
    """How `source[rows]` score every target: by CSLS, by cosine (nn), or by minus the squared distance."""
    queries = source[rows]
    if criterion == "euclidean":
        queries, target = queries - target.mean(0), target - target.mean(0)
        return Scorer(2 * queries, target, -jnp.sum(queries**2, axis=1), -jnp.sum(target**2, axis=1))
    # A zero vector has no direction, so it is nobody's translation.
    absent = jnp.where(jnp.any(target != 0, axis=1), 0, -jnp.inf).astype(target.dtype)
    if criterion == "nn":
        return Scorer(unit(queries), unit(target), jnp.zeros(len(rows), target.dtype), absent)
    if criterion == "csls":
        return Scorer(2 * unit(queries), unit(target), -hubness(queries, target), absent - hubness(target, source))
    raise ValueError(f"criterion must be one of {CRITERIA}, but is {criterion!r}")


@jax.jit(static_argnames=("k", "criterion"))
def translate(
    source: Float[Array, "v d"],
    target: Float[Array, "m d"],
    rows: Int[Array, " n"],
    k: int = 1,
    criterion: Criterion = "csls",
) -> Neighbours:
    """The `k` best target rows for some `rows` of the source. Both sides are whole, mapped vocabularies.

    >>> translate(jnp.eye(3), jnp.eye(3)[::-1], jnp.array([0, 1])).indices.tolist()
    [[2], [1]]
    """
    queries, candidates, query_bias, candidate_bias = scorer(source, target, rows, criterion)
    indices, scores = top_products(queries, candidates, k, bias=candidate_bias)
    return Neighbours(indices, scores + query_bias[:, None])
