"""A verdict, its evidence, and both in words."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jgalign.alignment.rules import Code, Rule

# A dictionary counts as small while it has fewer pairs than this share of the rows.
SMALL_DICTIONARY = 0.25


class Status(NamedTuple):
    """A verdict and its evidence. Every field is an array, so it passes through `jit` and `vmap`.

    Attributes:
        code: 0 aligned, 1 uncertain, 2 failed, 3 failed on numbers that are not finite.
        rule: The `Rule` that decided.
        starts: How many starts were made; 0 from `assess`.
        agreement: How well the two sides correspond, on rows that the fit left out.
        rivalry: What the best wrong map reaches, as a share of `agreement`.
        contrast: Where `agreement` lies between that of the best wrong map, 0, and that of a space with itself, 1.
        significance: By how many standard errors `agreement` passes that of the best wrong map.
        kept: The share of the sure translations of self-learning that the map has too.
        ranks: The correlation of partners' frequency ranks, beyond what their neighbours' ranks explain.
        source_share: The share of the source that the map accounts for.
        target_share: The same for the target.
        held_out: The share of the known pairs that self-learning translates without being told any; 0 without them.
        pairs: How many known pairs were tried.
        disputed: Whether the known pairs disagree with the map.
        ordered: Whether partners' ranks show that the rows are in frequency order.
        words: How many rows of the smaller side were looked at.
        dimension: The smaller of the two dimensions.
        open_directions: In how many directions the map could be turned or reflected, and fit the data as well.
        covariances: The correlation of partners' covariances, on rows that the fit left out. It is 0 if the verdict
            rests on the means alone.
        misfit: The share of the rows in regions that fit badly. It is measured only for samples in no order whose
            rows have no exact partners, and is 0 otherwise.
    """

    code: Int[Array, ""]
    rule: Int[Array, ""]
    starts: Int[Array, ""]
    agreement: Float[Array, ""]
    rivalry: Float[Array, ""]
    contrast: Float[Array, ""]
    significance: Float[Array, ""]
    kept: Float[Array, ""]
    ranks: Float[Array, ""]
    source_share: Float[Array, ""]
    target_share: Float[Array, ""]
    held_out: Float[Array, ""]
    pairs: Int[Array, ""]
    disputed: Bool[Array, ""]
    ordered: Bool[Array, ""]
    words: Int[Array, ""]
    dimension: Int[Array, ""]
    open_directions: Int[Array, ""]
    covariances: Float[Array, ""]
    misfit: Float[Array, ""]

    @property
    def aligned(self) -> Bool[Array, ""]:
        """Whether the mapping can be trusted. This works inside compiled code and on a batch."""
        return self.code == Code.ALIGNED.value

    @property
    def matched(self) -> Bool[Array, ""]:
        """Whether the matches of the given rows can be trusted, even if the map has `open_directions`."""
        return self.aligned | (self.rule == Rule.UNDETERMINED.value)

    @property
    def verdict(self) -> str:
        """One run's verdict: "aligned", "uncertain" or "failed"."""
        return Code(int(self.code)).verdict

    @property
    def message(self) -> str:
        """One run's verdict in words, with advice that fits the input and what was tried."""
        entry = Rule(int(self.rule)).entry
        sentences = [f"{self.verdict}: {entry.finding.format(**self._asdict())}."]
        if self.disputed:
            sentences.append(f"The dictionary disagrees with the map: {self.held_out:.0%} of its pairs hold.")
        if not self.aligned:
            sentences.append(entry.advice or self._remedies())
        return " ".join(sentences)

    def _remedies(self) -> str:
        search = "more starts" if self.starts else "a search, by jgalign.align"
        if not self.pairs:
            return f"Try a small dictionary, {search}, or more alike data."
        larger = "a larger dictionary, " if self.pairs < SMALL_DICTIONARY * self.words else ""
        return f"Try {larger}{search}, or more alike data. If you trust the pairs, fit maps by them alone."


def no_status(dtype: np.dtype) -> Status:
    """The status before any map is judged."""
    dtypes = {Float: dtype, Int: np.int32, Bool: bool}
    zeros = Status._make(np.zeros((), dtypes[field.dtype]) for field in Status.__annotations__.values())
    return zeros._replace(code=np.int32(Code.FAILED), rule=np.int32(Rule.CHANCE))  # type: ignore[arg-type]
