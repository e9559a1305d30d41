"""Matchers: they pair the rows of two sides in one space, which gives self-learning its weighted dictionary."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.alignment.points import Points
from jgalign.ops import control
from jgalign.ops.neighbours import Neighbours
from jgalign.ops.normalise import average, median, standardised
from jgalign.ops.promotion import usual_promotion
from jgalign.retrieval.search import search_both_ways, squared_distances
from jgalign.retrieval.sides import Side, similarities

# The temperature of the softmax over a word's candidates, as a share of `Plan.distance`.
SOFTNESS = 0.1
# A rare word's vector is noisy, so a word's weight is 1 / √(rank + RANK_OFFSET).
RANK_OFFSET = 2000
# Rows count as being in frequency order if partners' log ranks correlate by this much. Chance gives up to 0.02.
ORDERED = 0.1
# A mutual pair has half its weight at this many times the median squared distance of such pairs.
OUTLIER_DISTANCE = 10


class Plan(NamedTuple):
    """A sparse n × m matrix of the weights of pairs, whose sum is about (n + m) / 2.

    Attributes:
        forward: Each source word's nearest target words, the best first.
        forward_weights: The weights of those pairs.
        backward: Each target word's nearest source words, the best first.
        backward_weights: The weights of those pairs.
        distance: The mean squared distance from a word to its nearest neighbour on the other side.
    """

    forward: Int[Array, "n k"]
    forward_weights: Float[Array, "n k"]
    backward: Int[Array, "m l"]
    backward_weights: Float[Array, "m l"]
    distance: Float[Array, ""]

    @property
    @usual_promotion
    def mutual(self) -> Bool[Array, " n"]:
        """Whether a source word is the best partner of its own best partner."""
        return self.backward[self.forward[:, 0], 0] == jnp.arange(len(self.forward))

    @usual_promotion
    def times(self, target: Float[Array, "m e"]) -> Float[Array, "n e"]:
        """The plan times `target`: for each source word, the weighted sum of its partners."""

        def gather(total: Array, column: tuple[Array, Array]) -> tuple[Array, None]:
            return total + column[1][:, None] * target[column[0]], None

        def scatter(total: Array, column: tuple[Array, Array]) -> tuple[Array, None]:
            return total.at[column[0]].add(column[1][:, None] * target), None

        total = jnp.zeros((len(self.forward), target.shape[1]), target.dtype)
        total = control.scan(gather, total, (self.forward.T, self.forward_weights.T))[0]
        return control.scan(scatter, total, (self.backward.T, self.backward_weights.T))[0]

    @usual_promotion
    def scaled(self, rows: Float[Array, " n"], columns: Float[Array, " m"]) -> "Plan":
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


def closest(queries: Float[Array, "n d"], candidates: Points, k: int = 1) -> Neighbours:
    """The nearest of the `candidates` that are present, scored by minus half the squared distance."""
    asked = Side(queries, jnp.ones(len(queries), bool))
    return similarities(asked, _side(candidates), "euclidean").top(k)


def gaps(vectors: Float[Array, "n d"], others: Points, rows: Int[Array, "n k"]) -> Float[Array, "n k"]:
    """The exact squared distance from each vector to some `rows` of `others`, or infinity to an absent row."""
    return squared_distances(vectors, _side(others), rows)


def ranked_candidates(source: Points, target: Points, *, csls: bool) -> tuple[Neighbours, Neighbours, Float[Array, ""]]:
    """Each row's ten nearest rows on the other side, the best first by CSLS or by distance, and `Plan.distance`.

    All the scores of an absent row are -inf.
    """
    return search_both_ways(_side(source), _side(target), "csls" if csls else "euclidean")


def _side(points: Points) -> Side:
    return Side(points.vectors, points.present)


def softened(found: Neighbours, distance: Float[Array, ""]) -> Float[Array, "n k"]:
    """A softmax over each word's candidates, which grows sharper as the `distance` between the two sides falls."""
    shares = jax.nn.softmax(found.scores / (SOFTNESS * distance + jnp.finfo(distance.dtype).eps))
    return jnp.where(jnp.isfinite(found.scores), shares, 0)


@usual_promotion
def mutual_matches(source: Points, target: Points) -> Plan:
    """Pair the points that are each other's nearest by distance. Other points get no weight."""
    forward, backward, distance = ranked_candidates(source, target, csls=False)
    plan = Plan(
        forward.indices, jnp.zeros_like(forward.scores), backward.indices, jnp.zeros_like(backward.scores), distance
    )
    paired = plan.mutual & jnp.isfinite(forward.scores[:, 0])
    # Two unrelated points can be each other's nearest too. Such an outlier would dominate a least-squares fit.
    typical = median(-forward.scores[:, 0], paired) + jnp.finfo(distance.dtype).eps ** 2
    weights = jnp.where(paired, 1 / (1 + (forward.scores[:, 0] / (OUTLIER_DISTANCE * typical)) ** 2), 0)
    return plan._replace(forward_weights=plan.forward_weights.at[:, 0].set(weights))


@usual_promotion
def soft_matches(source: Points, target: Points, *, doubt: float = 0.5, boldness: float = 1.0) -> Plan:
    """Share each word's weight among its ten nearest by CSLS, which serves where words have no exact partner.

    A word's weight is the margin of its best score over a threshold, to the power `boldness`. The threshold is
    `doubt` standard deviations under the mean of the best scores. Below it, most pairs are wrong.
    """
    forward, backward, distance = ranked_candidates(source, target, csls=True)
    best, eps = jnp.concatenate([forward.scores[:, 0], backward.scores[:, 0]]), jnp.finfo(distance.dtype).eps
    present = jnp.isfinite(best)
    trust = jnp.where(present, jnp.maximum(standardised(best, present) + doubt, 0) ** boldness + eps, 0)
    # The mean weight is a half, because each pair is found from both sides.
    source_trust, target_trust = jnp.split(trust[:, None] / (2 * average(trust, present) + eps), [len(source.vectors)])
    weights = source_trust * softened(forward, distance), target_trust * softened(backward, distance)
    return Plan(forward.indices, weights[0], backward.indices, weights[1], distance)


@usual_promotion
def frequency_matches(source: Points, target: Points) -> Plan:
    """`soft_matches` with less weight on later rows, if partners' ranks show that rows are in frequency order."""
    plan = soft_matches(source, target, doubt=1.0, boldness=0.5)
    rows, columns = (
        jnp.log(jnp.arange(len(side.vectors), dtype=side.vectors.dtype) + RANK_OFFSET) for side in (source, target)
    )
    own, partners = standardised(rows, source.present), standardised(columns[plan.forward[:, 0]], source.present)
    # The power of the rank is a half if the rows are in frequency order, and 0 if they are not.
    power = (average(own * partners, source.present) >= ORDERED).astype(rows.dtype) / 2
    return plan.scaled(
        jnp.exp(power * (average(rows, source.present) - rows)),
        jnp.exp(power * (average(columns, target.present) - columns)),
    )
