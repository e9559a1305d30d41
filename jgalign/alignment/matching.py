"""Pairs of words that are each other's neighbours: the dictionary that self-learning writes for itself."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.alignment.reweighting import Moments
from jgalign.ops.neighbours import CSLS_NEIGHBOURS, Neighbours, is_flat, top_products
from jgalign.ops.products import matmul
from jgalign.settings import Scalar

# Pairs weigh by how far their score is above this quantile, under which most are wrong.
IGNORED_SHARE = 0.3
# In a soft matching, a neighbour whose CSLS is this much lower weighs e times less.
TEMPERATURE = 0.06


class Matching(NamedTuple):
    """Each word's partner on the other side.

    Attributes:
        forward: For each source row, a target row.
        backward: For each target row, a source row.
        scores: The CSLS of the forward pairs, then of the backward pairs.
        distance: The mean squared distance from a word to its nearest neighbour on the other side.
    """

    forward: Int[Array, " n"]
    backward: Int[Array, " m"]
    scores: Float[Array, " n+m"]
    distance: Float[Array, ""]


class SoftMatching(NamedTuple):
    """Each word's weighted partners on the other side: a sparse n × m plan, whose sum is (n + m) / 2."""

    forward: Int[Array, "n k"]
    forward_weights: Float[Array, "n k"]
    backward: Int[Array, "m l"]
    backward_weights: Float[Array, "m l"]

    def times(self, target: Float[Array, "m e"]) -> Float[Array, "n e"]:
        """The plan times `target`: for each source word, the weighted sum of its partners."""

        def gather(total: Array, column: tuple[Array, Array]) -> tuple[Array, None]:
            return total + column[1][:, None] * target[column[0]], None

        def scatter(total: Array, column: tuple[Array, Array]) -> tuple[Array, None]:
            return total.at[column[0]].add(column[1][:, None] * target), None

        total = jnp.zeros((len(self.forward), target.shape[1]), target.dtype)
        total = jax.lax.scan(gather, total, (self.forward.T, self.forward_weights.T))[0]
        return jax.lax.scan(scatter, total, (self.backward.T, self.backward_weights.T))[0]

    def scaled(self, rows: Float[Array, " n"], columns: Float[Array, " m"]) -> "SoftMatching":
        """The plan with each row and each column multiplied by a factor."""
        return self._replace(
            forward_weights=self.forward_weights * rows[:, None] * columns[self.forward],
            backward_weights=self.backward_weights * rows[self.backward] * columns[:, None],
        )

    def masses(self) -> tuple[Float[Array, " n"], Float[Array, " m"]]:
        """The plan's row sums and column sums."""
        return (
            self.forward_weights.sum(axis=1).at[self.backward].add(self.backward_weights),
            self.backward_weights.sum(axis=1).at[self.forward].add(self.forward_weights),
        )

    def moments(self, source: Float[Array, "n d"], target: Float[Array, "m e"]) -> Moments:
        """The sums over all pairs, each weighted by the plan."""
        rows, columns = self.masses()
        cross = matmul(source.T, self.times(target))
        return Moments(matmul(source.T * rows, source), cross, matmul(target.T * columns, target), rows.sum())


def closest(queries: Float[Array, "n d"], candidates: Float[Array, "m d"], k: int = 1) -> Neighbours:
    """Nearest neighbours among `comparable` points, scored by minus half the squared distance."""
    if not is_flat(queries.shape[1]):
        # By product and not by distance, so that a zero vector is nobody's neighbour.
        indices, scores = top_products(queries, candidates, k)
        return Neighbours(indices, scores - 1)
    indices, scores = top_products(queries, candidates, k, bias=-jnp.sum(candidates**2, axis=1) / 2)
    return Neighbours(indices, scores - jnp.sum(queries**2, axis=1, keepdims=True) / 2)


def _candidates(source: Array, target: Array) -> tuple[Neighbours, Neighbours, Array]:
    """Each side's ten nearest on the other, scored by CSLS, and `Matching.distance`. Flat spaces have no hubs."""
    forward, backward = closest(source, target, CSLS_NEIGHBOURS), closest(target, source, CSLS_NEIGHBOURS)

    def rescored(found: Neighbours, opposite: Neighbours) -> Neighbours:
        if is_flat(source.shape[1]):
            return found
        own, others = found.scores.mean(axis=1, keepdims=True), opposite.scores.mean(axis=1)
        return found._replace(scores=2 * found.scores - own - others[found.indices])

    distance = -(forward.scores[:, 0].mean() + backward.scores[:, 0].mean())
    return rescored(forward, backward), rescored(backward, forward), distance


def match(source: Float[Array, "n d"], target: Float[Array, "m d"]) -> Matching:
    """Give every word its best partner by CSLS, out of its ten nearest."""
    *sides, distance = _candidates(source, target)
    forward, backward = (
        jnp.take_along_axis(indices, scores.argmax(axis=1, keepdims=True), axis=1)[:, 0] for indices, scores in sides
    )
    return Matching(forward, backward, jnp.concatenate([scores.max(axis=1) for _, scores in sides]), distance)


def weighted_pairs(matching: Matching) -> tuple[Int[Array, " p"], Int[Array, " p"], Float[Array, " p"]]:
    """The source rows, target rows and weights of both directions' pairs. The weights have a mean of a half."""
    rows = jnp.concatenate([jnp.arange(len(matching.forward)), matching.backward])
    columns = jnp.concatenate([matching.forward, jnp.arange(len(matching.backward))])
    return rows, columns, _trust(matching.scores, IGNORED_SHARE)


def soft_match(source: Float[Array, "n d"], target: Float[Array, "m d"], ignored: float, power: Scalar) -> SoftMatching:
    """Share each word's weight among its ten nearest, which serves better where words have no exact partner.

    Words weigh as in `weighted_pairs`, with this share `ignored`, and to a `power`: 0 weighs all alike.
    """
    forward, backward, _ = _candidates(source, target)
    trust = _trust(jnp.concatenate([forward.scores.max(axis=1), backward.scores.max(axis=1)]), ignored, power)
    there, back = jnp.split(trust[:, None], [len(source)])
    return SoftMatching(
        forward.indices,
        there * jax.nn.softmax(forward.scores / TEMPERATURE),
        backward.indices,
        back * jax.nn.softmax(backward.scores / TEMPERATURE),
    )


def _trust(scores: Array, ignored: float, power: Scalar = 1) -> Array:
    weights = jnp.maximum(scores - jnp.quantile(scores, ignored), 0) ** power + 1e-6
    return weights / (2 * weights.mean())
