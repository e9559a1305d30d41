"""Each row's partner on the other side."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from jgalign.embedding import Embedding, as_embedding, as_mask
from jgalign.mapping import Mapping, check_mapping
from jgalign.ops.assignment import assign
from jgalign.ops.compiling import stage
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.retrieval.covariances import as_factor, gaussian_sides, has_gaussian, have_factors
from jgalign.retrieval.odds import Letters
from jgalign.retrieval.ranking import Translations, Words, as_letters, weigh
from jgalign.retrieval.shortlist import CANDIDATES, shortlist
from jgalign.retrieval.sides import MatchCriterion, Side, comparable, has_vector, match_criterion

# A one-to-one matching holds the cost of every pair: 0.4 GB in float32. Its time grows faster still.
MAX_ASSIGNED_PAIRS = 100_000_000


class Matches(NamedTuple):
    """For each source row, its partner.

    Attributes:
        indices: The partner's row in the target, or -1 for no partner.
        confidence: The chance that the partner is right, which is near 0 under a wrong mapping, and 0 for no partner.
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
    words: Words | None = None,
    source_mask: ArrayLike | None = None,
    target_mask: ArrayLike | None = None,
    criterion: MatchCriterion | None = None,
) -> Matches:
    """The partner of each raw `source` row among the raw `target` rows, as `rank_translations` finds it.

    With `one_to_one`, it is the permutation P that minimises ||X - P Y||² in the shared space, which is equation 4 of
    Diallo and Fürnkranz. The larger side's spare rows have no partner, nor has a row that is masked, not finite or,
    under CSLS, zero. No gradient passes into the result. `criterion` is "csls" or "euclidean", and by default
    "euclidean" in a shared space of up to 8 dimensions.

    If both sides have a `factor`, the distance includes that of the covariances, as far as that makes partners stand
    out more. A Gaussian whose mean is zero then has a partner too, unless the mapping is on the sphere.

    >>> x = jnp.array([[0.0], [0.4], [9.0]])
    >>> match(Mapping.from_matrix([[1.0]]), x, x[::2], one_to_one=True).indices.tolist()
    [0, -1, 1]
    """
    check_mapping(mapping, "mapping")
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    masks = as_mask(source_mask, source, "source_mask"), as_mask(target_mask, target, "target_mask")
    if one_to_one and len(source.mean) * len(target.mean) > MAX_ASSIGNED_PAIRS:
        raise ValueError(
            f"one_to_one takes up to {MAX_ASSIGNED_PAIRS:,} pairs of rows; give fewer rows, or leave it out"
        )
    criterion = match_criterion(criterion, mapping.source.matrix.shape[-1])
    mapping, sides = jax.lax.stop_gradient((mapping, (source, target)))
    best, found, compared = _match(mapping, sides, masks, as_letters(words, source, target), one_to_one, criterion)
    return best if compared is None else _assigned(found, *compared)


@functools.partial(stage, static=("one_to_one", "criterion"), effort="reduced")
def _match(
    mapping: Mapping,
    sides: tuple[Embedding, Embedding],
    masks: tuple[Array | None, Array | None],
    letters: Letters | None,
    one_to_one: bool,
    criterion: MatchCriterion,
) -> tuple[Matches, Translations, tuple[Side, Side] | None]:
    """Each row's likeliest partner, all its candidates and, for a `one_to_one` matching, the sides as they compare."""
    gaussian, covariance_rank = have_factors(*sides), None

    def present_rows(raw: Embedding, mask: Array | None) -> Array:
        present = has_vector(raw.mean, criterion)
        if gaussian:
            present = has_gaussian(raw) & (present | (not mapping.source.on_sphere))
        return present if mask is None else present & mask

    present = present_rows(sides[0], masks[0]), present_rows(sides[1], masks[1])
    if gaussian:
        mapped = mapping.map_source(as_factor(sides[0])), mapping.map_target(as_factor(sides[1]))
        x, y, mapped, covariance_rank = gaussian_sides(*mapped, present, criterion)
    else:
        mapped = mapping.map_source(sides[0]), mapping.map_target(sides[1])
        x, y = comparable(Side(mapped[0].mean, present[0]), Side(mapped[1].mean, present[1]), criterion)
    found = weigh(shortlist(x, y, criterion), mapped, letters, CANDIDATES, criterion, covariance_rank).translations
    return Matches(found.indices[:, 0], found.confidence[:, 0]), found, (x, y) if one_to_one else None


@functools.partial(stage, effort="full")
def _assigned(found: Translations, source: Side, target: Side) -> Matches:
    """The assignment of least squared distance, with each partner's confidence if it is among those `found`."""
    x, y = source.vectors, target.vectors
    costs = jnp.sum(x**2, axis=1)[:, None] + jnp.sum(y**2, axis=1) - 2 * matmul(x, y.T)
    # Every pair with an absent row costs the same, and more than any other, so the assignment avoids those pairs.
    costs = jnp.where(source.present[:, None] & target.present, costs, 2 * costs.max() + 1)
    indices = assign(costs)
    indices = jnp.where(source.present & (indices >= 0) & target.present[indices], indices, -1)
    return Matches(indices, jnp.sum(found.confidence, axis=1, where=found.indices == indices[:, None]))
