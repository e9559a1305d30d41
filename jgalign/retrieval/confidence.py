"""The chance that a row has a partner among its candidates, and the chance that the two spaces are aligned at all.

Both come from comparing a row's nearest candidates with its runners-up, which are nearly all wrong. Wrong candidates
are called strangers here. Near any point, the number of strangers within a distance grows as a power of that distance.
So in log squared distance they form a Poisson process with an exponential intensity, whose scale is 2 / (the cloud's
local dimension).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jgalign.ops import control
from jgalign.ops.normalise import average
from jgalign.ops.products import matmul

# The strangers' intensity is estimated from each row's third to tenth nearest candidates.
NEAREST = 10
EM_STEPS = 20
# The share of rows with a partner is at least this, and their log squared distances have a standard deviation of at
# least this many of the strangers' scales.
MIN_PARTNERED, MIN_SPREAD = 0.05, 0.5
# Platt scaling of the log-odds of a partner, fitted on training lexicons: real runners-up are not independent.
SLOPE, INTERCEPT = 0.55, 0.55
# Self-learning under a wrong map shrinks squared distances by up to 1 + this many times (dimension / rows).
OVERFITTING = 3.5
# A map counts as fitted to these very rows if its matches' cross-product is this much more symmetric than chance.
FITTED_SYMMETRY = 0.2
# Wrong maps between real vocabularies reach up to 0.35 in `standing_out`, and gain up to 0.02 nats a row from spelling
# and frequency. Right maps of distant languages stand out no more than that, but gain 0.2 or more.
MIN_STANDING_OUT, MIN_GAIN = 0.45, 0.08


class Strangers(NamedTuple):
    """How the wrong candidates lie around each row.

    Attributes:
        log_gaps: The log squared distance to each candidate, or infinity where there is none.
        log_intensity: The log density of strangers at each of those.
        margins: By how much each row's nearest candidate is nearer than the next, in log squared distance.
        scale: The mean margin of a row that has no partner.
    """

    log_gaps: Float[Array, "n k"]
    log_intensity: Float[Array, "n k"]
    margins: Float[Array, " n"]
    scale: Float[Array, ""]


def strangers(gaps: Float[Array, "n k"], sample: Bool[Array, " n"], dimension: int) -> Strangers:
    """Fit the strangers' intensity to positive squared distances. Its scale is pooled over the rows in `sample`."""
    log_gaps = jnp.log(gaps)
    nearest = -jax.lax.top_k(-log_gaps, min(NEAREST, gaps.shape[1]))[0]
    nearest = jnp.pad(nearest, ((0, 0), (0, NEAREST - nearest.shape[1])), constant_values=jnp.inf)
    ranks, found = np.arange(1, NEAREST + 1), jnp.isfinite(nearest)
    # The step from the kth stranger to the next is exponential, with a mean of scale / k.
    steps = jnp.where(found[:, 1:], jnp.diff(nearest) * ranks[:-1].astype(gaps.dtype), 0)
    used = found[:, 2:] & sample[:, None]
    # One imagined step at the nominal dimension keeps the scale defined for the smallest inputs.
    scale = (jnp.sum(steps[:, 1:], where=used) + 2 / dimension) / (used.sum(dtype=gaps.dtype) + 1)
    # The kth stranger lies about where k - 1/2 are expected. With under three candidates, the last one has to serve.
    origins = nearest - scale * np.log(ranks - 0.5).astype(gaps.dtype)
    reliable = found & (ranks >= jnp.minimum(found.sum(axis=1, keepdims=True), 3))
    origin = average(origins.T, reliable.T)[:, None]
    return Strangers(log_gaps, (log_gaps - origin) / scale - jnp.log(scale), steps[:, 0], scale)


def partner_chances(
    around: Strangers, evidence: Float[Array, "n k"], rivalry: Float[Array, "n k"], sample: Bool[Array, " n"]
) -> Float[Array, " n"]:
    """The chance that one of each row's candidates is its partner, if the spaces are aligned.

    EM on the `sample` fits the share of rows with a partner, and a normal distribution to partners' log squared
    distances. `evidence` and `rivalry` are further log-likelihood ratios; the second stays out of the fit.
    """
    found = jnp.isfinite(around.log_gaps)
    log_gaps, rows = jnp.where(found, around.log_gaps, 0), jnp.maximum(sample.sum(dtype=evidence.dtype), 1)

    def log_odds(shares: Array) -> Array:
        weights = jnp.where(sample[:, None], shares, 0).ravel()
        partnered = jnp.clip(weights.sum() / (rows + 1), MIN_PARTNERED, 1)
        mean = average(log_gaps.ravel(), weights)
        variance = average((log_gaps.ravel() - mean) ** 2, weights) + (MIN_SPREAD * around.scale) ** 2
        # The likelihood ratio peaks here. A candidate that is nearer still is no less likely to be the partner.
        clipped = jnp.maximum(log_gaps, mean - variance / around.scale)
        density = jax.scipy.stats.norm.logpdf(clipped, mean, jnp.sqrt(variance))
        ratios = density - around.log_intensity - (clipped - log_gaps) / around.scale
        return jnp.where(found, jax.scipy.special.logit(partnered) + ratios + evidence, -jnp.inf)

    def step(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        odds = log_odds(carry[0])
        return jax.nn.softmax(jnp.pad(odds, ((0, 0), (0, 1))))[:, :-1], odds

    nearest = jax.nn.one_hot(around.log_gaps.argmin(axis=1), found.shape[1], dtype=evidence.dtype) * found
    odds = control.fori_loop(0, EM_STEPS, step, (nearest, evidence))[1]
    return jax.nn.sigmoid(SLOPE * jax.nn.logsumexp(odds + rivalry, axis=1) + INTERCEPT)


def overfitting(
    source: Float[Array, "n d"], partners: Float[Array, "n d"], sample: Bool[Array, " n"], rows: Float[Array, ""]
) -> Float[Array, ""]:
    """How much of the margins is due to overfitting, if the map was fitted to these same matches.

    A fit leaves the matches' cross-product symmetric. Under a map from other data, the antisymmetric parts of the
    pairs' outer products add up as independent terms do, and nothing is deducted.
    """
    x, y = (jnp.where(sample[:, None], side - average(side, sample), 0) for side in (source, partners))
    cross = matmul(x.T, y)
    independent = 2 * jnp.sum(jnp.sum(x**2, axis=1) * jnp.sum(y**2, axis=1) - jnp.sum(x * y, axis=1) ** 2)
    asymmetry = jnp.sum((cross - cross.T) ** 2) / jnp.maximum(independent, jnp.finfo(x.dtype).eps)
    return jnp.clip((1 - asymmetry) / FITTED_SYMMETRY, 0, 1) * largest_overfitting(x.shape[1], rows)


def largest_overfitting(dimension: int, vectors: Float[Array, ""]) -> Float[Array, ""]:
    """By how much a map that is fitted to so many pairs of unrelated `vectors` lowers their log squared distances."""
    return jnp.log1p(OVERFITTING * dimension / vectors)


def standing_out(around: Strangers, sample: Bool[Array, " n"], rows: Float[Array, ""]) -> Float[Array, ""]:
    """By how many scales the nearest candidates stand out more than strangers do. Only `rows` can be paired."""
    margins = -jnp.sort(-jnp.where(sample, around.margins, 0))
    largest = average(margins, jnp.arange(len(margins)) < rows)
    # The largest m of n exponential margins have a mean of 1 + log(n / m).
    return largest / around.scale - 1 - jnp.log(jnp.maximum(sample.sum(dtype=rows.dtype), 1) / rows)


def aligned_chance(excess: Float[Array, ""], gain: Float[Array, ""], rows: Float[Array, ""]) -> Float[Array, ""]:
    """The chance that the spaces are aligned, by the stronger of two kinds of evidence.

    Args:
        excess: `standing_out`, less what `overfitting` explains.
        gain: The log-likelihood for each row by which spelling, frequency and dispersion agree with the geometry.
        rows: How many rows can be paired. The thresholds rise by three standard errors or more.
    """
    error = rows**-0.5
    geometry = (excess - MIN_STANDING_OUT - 3 * error) / (0.02 + error / 2)
    return jax.nn.sigmoid(jnp.maximum(geometry, (gain - MIN_GAIN - 20 / rows) / 0.01))
