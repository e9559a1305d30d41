"""Whether an alignment worked, told without a test lexicon. docs/verdict.md has the calibration."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgalign.settings import Scalar

ALIGNED, UNCERTAIN, FAILED, NOT_FINITE = range(4)
MIN_AGREEMENT = 0.3
MIN_CONTRAST = 1.5
# A start that does not agree with the best one has found another map, which must fit clearly worse.
MAX_RIVALRY = 0.7
# Past the cheap starts the best one is a small gain on many, and those that are half way to it are no rivals.
LATE_RIVAL_AGREEMENT, LATE_MAX_RIVALRY = 0.1, 0.8
# A start with no more of a rival than this may be right, though none confirms it.
FAR_AHEAD = 0.35
# Short of these, all the cheap starts are spent on looking for such a rival.
CONCLUSIVE_AGREEMENT, CONCLUSIVE_PRODUCT = 0.45, 2.3
# The final map may differ from the best start in detail, but a map that shares less is another map.
MIN_KEPT = 0.25
# The patient refinement leads further from its start, most of all where points have no exact partner.
PATIENT_MIN_KEPT = 0.1
# Chance translates one held-out pair in thousands.
MIN_HELD_OUT_SHARE = 0.04
MIN_HELD_OUT_PAIRS = 30

_ADVICE = (
    "Try a small dictionary, identical strings as one, rows sorted by frequency, more starts, "
    "or vectors trained on more alike text."
)


class Evidence(NamedTuple):
    """What a search has seen.

    Attributes:
        starts: How many starts it has made.
        contrasts: Each start's contrast with a decoy.
        samples: Which words each start ran on. Contrasts compare only on the same words.
        agreements: For each two starts, the share of words that they translate alike; 0 on the diagonal.
        held_out_right: Pairs of one half of the dictionary that the other half translates.
        held_out_tried: How many were tried.
        finite: Whether all numbers so far are finite.
        cheap_starts: How many of the slots are for cheap starts. Costly ones have the rest.
    """

    starts: Int[Array, ""]
    contrasts: Float[Array, " slots"]
    samples: Int[Array, " slots"]
    agreements: Float[Array, "slots slots"]
    held_out_right: Int[Array, ""]
    held_out_tried: Int[Array, ""]
    finite: Bool[Array, ""]
    cheap_starts: Int[Array, ""]


class Status(NamedTuple):
    """A verdict and its evidence. Every field is an array, so it passes through `jit` and `vmap`.

    Attributes:
        code: 0 aligned, 1 uncertain, 2 failed, 3 failed on numbers that are not finite.
        starts: How many starts were made.
        contrast: By how many nats a word the best start fits the target better than a decoy of it.
        agreement: The largest share of its translations that another start has too.
        rivalry: The most contrast of a start that disagrees with it, as a share of its own.
        kept: The share of its translations that the final mapping has too.
        held_out: The share of one half of the dictionary that the other half translates; 0 without one.
    """

    code: Int[Array, ""]
    starts: Int[Array, ""]
    contrast: Float[Array, ""]
    agreement: Float[Array, ""]
    rivalry: Float[Array, ""]
    kept: Float[Array, ""]
    held_out: Float[Array, ""]

    @property
    def aligned(self) -> Bool[Array, ""]:
        """Whether the mapping can be trusted. This works inside compiled code and on a batch."""
        return self.code == ALIGNED

    @property
    def verdict(self) -> str:
        """One run's verdict: "aligned", "uncertain" or "failed"."""
        return ("aligned", "uncertain", "failed", "failed")[int(self.code)]

    @property
    def message(self) -> str:
        """One run's verdict in words, with advice."""
        if self.code == NOT_FINITE:
            return "failed: a vector or a setting is not finite, or a variance is not positive."
        if self.aligned and self.agreement < MIN_AGREEMENT:
            return f"aligned: half of the dictionary translates {self.held_out:.0%} of the other half."
        if self.aligned:
            return f"aligned: two independent starts agree on {self.agreement:.0%} of their translations."
        if self.agreement < MIN_AGREEMENT:
            cause = f"none of {self.starts} starts confirms the best one (agreement {self.agreement:.0%})"
        elif self.contrast < MIN_CONTRAST:
            cause = f"the starts agree, but fit a decoy nearly as well (contrast {self.contrast:.2f})"
        elif self.rivalry > MAX_RIVALRY:
            cause = "two different maps fit equally well"
        else:
            return (
                f"{self.verdict}: the spaces can be aligned, but this mapping has only {self.kept:.0%} of the "
                "translations that the search found. Try the default settings."
            )
        return f"{self.verdict}: {cause}. {_ADVICE}"


def dictionary_suffices(evidence: Evidence) -> Bool[Array, ""]:
    """Whether the dictionary is large and right enough to fix the map without a search."""
    return evidence.held_out_right >= jnp.maximum(MIN_HELD_OUT_PAIRS, MIN_HELD_OUT_SHARE * evidence.held_out_tried)


def best_start(evidence: Evidence) -> Int[Array, ""]:
    """The start with the most contrast, out of those that another confirms if there are any."""
    confirmed = (evidence.agreements.max(axis=1) >= MIN_AGREEMENT) & (evidence.contrasts >= MIN_CONTRAST)
    return jnp.argmax(jnp.where(confirmed | ~confirmed.any(), evidence.contrasts, -jnp.inf))


def judge(evidence: Evidence, kept: Scalar = 1.0, patient: Bool[Array, ""] | bool = False) -> Status:
    """The verdict on a mapping that has the share `kept` of the best start's translations.

    `patient` tells that the patient refinement made it from that start.
    """
    best, dtype = best_start(evidence), evidence.contrasts.dtype
    contrast, agreement = evidence.contrasts[best], evidence.agreements[best].max()
    late = best >= evidence.cheap_starts
    disagrees = (evidence.agreements[best] < jnp.where(late, LATE_RIVAL_AGREEMENT, MIN_AGREEMENT)).at[best].set(False)
    rival = jnp.max(evidence.contrasts, where=disagrees & (evidence.samples == evidence.samples[best]), initial=0)
    rivalry = jnp.where(contrast > 0, rival / contrast, 1)
    confirmed, distinct = agreement >= MIN_AGREEMENT, contrast >= MIN_CONTRAST
    supervised = dictionary_suffices(evidence) & (evidence.starts > 0)
    conclusive = (agreement >= CONCLUSIVE_AGREEMENT) & (agreement * contrast >= CONCLUSIVE_PRODUCT)
    settled = conclusive | (evidence.starts >= evidence.cheap_starts)
    found = supervised | (confirmed & distinct & settled & (rivalry <= jnp.where(late, LATE_MAX_RIVALRY, MAX_RIVALRY)))
    code = jnp.where(distinct & (confirmed | (rivalry <= FAR_AHEAD)), UNCERTAIN, FAILED)
    same = kept >= jnp.where(patient, PATIENT_MIN_KEPT, MIN_KEPT)
    code = jnp.where(found, jnp.where(same, ALIGNED, FAILED), code)
    code = jnp.where(evidence.finite, code, NOT_FINITE).astype(jnp.int32)
    held_out = (evidence.held_out_right / jnp.maximum(evidence.held_out_tried, 1)).astype(dtype)
    return Status(code, evidence.starts, contrast, agreement, rivalry, jnp.asarray(kept, dtype), held_out)
