"""Translation by a single criterion, such as CSLS, as the literature reports it."""

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Int

from jgalign.embedding import Embedding, as_embedding
from jgalign.ops.neighbours import Neighbours
from jgalign.ops.promotion import usual_promotion
from jgalign.options import Criterion
from jgalign.retrieval.criteria import best_targets, checked_criterion, checked_rows


@usual_promotion
def translate(
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    rows: Int[Array | np.ndarray, " n"],
    k: int = 1,
    criterion: Criterion | None = None,
) -> Neighbours:
    """The `k` best target rows for some `rows` of the source. Both sides are whole, mapped vocabularies.

    A row out of range is an error. Inside a compiled program, it gets the index -1 and the score -inf. A word with
    a number that is not finite, or a variance that is not positive, is taken for a zero vector. Where directions are
    compared, a zero vector has only scores of -inf.

    >>> import jax.numpy as jnp
    >>> translate(jnp.eye(3), jnp.eye(3)[::-1], jnp.array([0, 1])).indices.tolist()
    [[2], [1]]
    """
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    criterion = checked_criterion(criterion, source, target)
    found: Neighbours = best_targets(source, target, checked_rows(rows, len(source.mean), "rows"), k, criterion)
    return found
