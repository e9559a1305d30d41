"""Class labels as known pairs, by which they guide a search and confirm a coarse map."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Int

from jgalign.embedding import as_array
from jgalign.ops.compiling import stage
from jgalign.ops.control import traced

# Two rows of one class are only roughly partners, so more pairs than this would blur the map within the classes.
MAX_PAIRS = 200


def pairs_within_classes(
    labels: tuple[ArrayLike, ArrayLike],
    counts: tuple[int, int],
    source_mask: Array | None = None,
    target_mask: Array | None = None,
) -> Int[Array, "pairs 2"]:
    """Some labelled source rows, each with a target row of its class, and then padding.

    Labels are integers, with -1 for no label, or strings, with "" for none.

    >>> sorted(pairs_within_classes((np.array([1, -1, 0]), np.array([0, 1])), (3, 2)).tolist())
    [[-1, -1], [0, 1], [2, 0]]
    """
    if not traced(labels) and all(np.asarray(side).dtype.kind in "UO" for side in labels):
        numbers = {name: number for number, name in enumerate(dict.fromkeys(labels[1]))} | {"": -1}  # type: ignore[arg-type]
        labels = tuple(np.array([numbers.get(name, -1) for name in side]) for side in labels)  # type: ignore[assignment,union-attr]
    source, target = map(as_array, labels)
    if (source.shape, target.shape) != tuple(zip(counts)) or not {source.dtype.kind, target.dtype.kind} <= set("iu"):
        raise ValueError(
            f"labels must be two arrays of integers or of strings, with {counts[0]} and {counts[1]} entries"
        )
    return _pairs(source.astype(jnp.int32), target.astype(jnp.int32), source_mask, target_mask)


@stage
def _pairs(source: Array, target: Array, source_mask: Array | None, target_mask: Array | None) -> Array:
    source = source if source_mask is None else jnp.where(source_mask, source, -1)
    target = target if target_mask is None else jnp.where(target_mask, target, -1)
    # Files are often sorted by class, so the rows are drawn in a fixed, irregular order.
    irregular = np.random.default_rng(0).permutation(len(source))
    by_class = jnp.argsort(target)
    first, last = (jnp.searchsorted(target[by_class], source, side) for side in ("left", "right"))
    usable = (source >= 0) & (last > first)
    rows = jax.lax.top_k(jnp.where(usable, irregular, -1), min(MAX_PAIRS, len(source)))[1]
    columns = by_class[first[rows] + jnp.arange(len(rows)) % jnp.maximum(last - first, 1)[rows]]
    return jnp.where(usable[rows, None], jnp.column_stack([rows, columns]), -1)
