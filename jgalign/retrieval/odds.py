"""From a shortlist to each candidate's log-odds of being the partner.

The log-odds are a sum of three terms: the geometry, the evidence of other features, and rivalry between rows. The
features are spelling, frequency rank and dispersion. Their weights are fitted to predict the geometry's choices, which
do not depend on them, so the weights fall to zero for ids, unrelated scripts and shuffled rows.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jgalign.embedding import Embedding, usable
from jgalign.ops import control
from jgalign.ops.neighbours import in_blocks
from jgalign.ops.normalise import median
from jgalign.ops.products import matmul
from jgalign.retrieval import spelling
from jgalign.retrieval.criteria import dispersions
from jgalign.retrieval.shortlist import Shortlist, best_claims
from jgalign.retrieval.sides import MatchCriterion
from jgalign.text.spelling import LENGTH

# Weights and statistics are estimated from this many rows.
SAMPLE = 4000
# The noise between partners is modelled as normal in at most this many dimensions.
MAX_FREEDOM = 16
# This share of the squared distance between neighbours is added to every squared distance, so that exact copies
# have some noise too.
ROUNDING = 0.002
# A candidate loses this share of the log-odds by which another row prefers it.
RIVALRY = 0.3
# While the weights are fitted: the log-odds of no partner against a candidate with a CSLS of 0, and its least chance.
NO_PARTNER_ODDS, MIN_NO_PARTNER = 1.5, 0.001
# The weights have a normal prior with this precision, and are fitted by Adam at these rates.
PRECISION = 40.0
LEARNING_RATES = np.linspace(0.2, 0.02, 40)
# This is added to ranks before they are compared, because ratios of the very first ranks say little.
RANK_OFFSET = 20

Letters = tuple[Int[Array, "n length"], Int[Array, "m length"]]


class Odds(NamedTuple):
    """The terms of each candidate's log-odds, and what the confidence needs besides.

    Attributes:
        geometry: The shortlist's scores, divided by a temperature.
        evidence: The log-likelihood ratio of the features, against a wrong candidate.
        rivalry: 0 for the row that gives a target its highest log-odds, and negative for the other rows.
        gaps: The squared distances, with `ROUNDING` added.
        gain: The log-likelihood that the features gain in predicting the geometry's choices.
    """

    geometry: Float[Array, "n k"]
    evidence: Float[Array, "n k"]
    rivalry: Float[Array, "n k"]
    gaps: Float[Array, "n k"]
    gain: Float[Array, ""]

    @property
    def total(self) -> Float[Array, "n k"]:
        """The log-odds, up to a constant for each row."""
        return self.geometry + self.evidence + self.rivalry


def log_odds(
    found: Shortlist,
    sides: tuple[Embedding, Embedding],
    letters: Letters | None,
    sample: Bool[Array, " n"],
    criterion: MatchCriterion,
) -> Odds:
    """Score the candidates by all that the mapped `sides` hold. Typical distances come from the rows in `sample`."""
    listed, (targets, dimension) = jnp.isfinite(found.scores), sides[1].mean.shape
    geometry, gaps = _geometry(found, sample, targets, dimension, criterion)

    def rivalry(odds: Array) -> Array:
        return jnp.where(listed, RIVALRY * (odds - best_claims(odds, found.indices, targets)), 0)

    # Distances have no natural zero for "no partner" to compete with, so there every listed row counts as paired.
    no_partner = jnp.where(listed[:, :1] & (criterion == "euclidean"), -jnp.inf, NO_PARTNER_ODDS).astype(gaps.dtype)
    chances = jax.nn.softmax(jnp.hstack([geometry + rivalry(geometry), no_partner]))[:, :-1]
    evidence, gain = _evidence(_features(found, chances, sides, letters), chances)
    return Odds(geometry, evidence, rivalry(geometry + evidence), gaps, gain)


def _geometry(
    found: Shortlist, sample: Bool[Array, " n"], targets: int, dimension: int, criterion: MatchCriterion
) -> tuple[Float[Array, "n k"], Float[Array, "n k"]]:
    """The scores as log-odds under normal noise, whose variance is estimated from mutual partners, and `Odds.gaps`."""
    listed, tiny = jnp.isfinite(found.scores), jnp.finfo(found.scores.dtype).eps ** 2
    runner_up = min(1, listed.shape[1] - 1)
    spacing = median(found.gaps[:, runner_up], sample & listed[:, runner_up]) + tiny
    gaps = jnp.where(listed, found.gaps + ROUNDING * spacing, jnp.inf)
    mutual = listed[:, 0] & (found.scores[:, 0] >= best_claims(found.scores, found.indices, targets)[:, 0])
    noise = median(gaps[:, 0], mutual) + tiny
    if criterion == "euclidean":
        # In a dense cloud a wrong candidate is often nearer than the partner, so these distances understate the noise.
        noise /= jnp.maximum(1 - 2 * noise / spacing, 0.1)
    return found.scores * min(dimension, MAX_FREEDOM) / (2 * noise), gaps


def _features(
    found: Shortlist, chances: Array, sides: tuple[Embedding, Embedding], letters: Letters | None
) -> Float[Array, "n k features"]:
    """What describes each candidate, apart from the geometry. A feature that is added here gets a fitted weight."""
    gaussian = all(side.gaussian for side in sides)
    widths = [dispersions(usable(side)) for side in sides if gaussian]
    if letters is not None:
        known = spelling.learn(letters[0][found.rows[:SAMPLE]], letters[1][found.indices[:SAMPLE]], chances[:SAMPLE])

    def describe(places: Array) -> Array:
        rows, columns = found.rows[places], found.indices[places]
        source_ranks, target_ranks = ((part + RANK_OFFSET).astype(chances.dtype) for part in (rows[:, None], columns))
        rarer = jnp.log(target_ranks / source_ranks) / 2
        features = [rarer, jnp.abs(rarer), rarer**2 / 2]
        if gaussian:
            features.append(jnp.abs(widths[0][rows, None] - widths[1][columns]))
        if letters is not None:
            counted = jnp.where(places[:, None] < SAMPLE, chances[places], 0)
            features += spelling.features(known, letters[0][rows], letters[1][columns], counted)
        return jnp.stack(features, axis=-1)

    return in_blocks(describe, chances.shape[1] * LENGTH**2, jnp.arange(len(chances)))


def _evidence(features: Float[Array, "n k f"], chances: Float[Array, "n k"]) -> tuple[Float[Array, "n k"], Array]:
    """`Odds.evidence` and `Odds.gain`, from the features and the geometry's chance for each candidate."""
    weights, gain = _fit_weights(features[:SAMPLE], chances[:SAMPLE])
    scores = matmul(features, weights)
    # The later candidates are nearly all wrong, so they show what a wrong one scores.
    wrong = scores[:, scores.shape[1] // 2 :]
    return scores - jax.nn.logsumexp(wrong, axis=1, keepdims=True, b=1 / wrong.shape[1]), gain


def _fit_weights(features: Float[Array, "n k f"], chances: Float[Array, "n k"]) -> tuple[Float[Array, " f"], Array]:
    """The weights under which the features best predict the geometry's choices, and the log-likelihood gained."""
    import optax

    none, adam = jnp.maximum(1 - chances.sum(axis=1), MIN_NO_PARTNER), optax.scale_by_adam()

    def loss(weights: Array) -> Array:
        ratios = chances.shape[1] * jax.nn.softmax(matmul(features, weights))
        return PRECISION / 2 * jnp.sum(weights**2) - jnp.sum(jnp.log(none + jnp.sum(chances * ratios, axis=1)))

    def step(carry: tuple[Array, optax.OptState], rate: Array) -> tuple[tuple[Array, optax.OptState], None]:
        change, state = adam.update(jax.grad(loss)(carry[0]), carry[1])
        return (carry[0] - rate * change, state), None

    zeros = control.varying_like(jnp.zeros(features.shape[-1], chances.dtype), (features, chances))
    weights = control.scan(step, (zeros, adam.init(zeros)), jnp.asarray(LEARNING_RATES, chances.dtype))[0][0]
    return weights, loss(zeros) - loss(weights)
