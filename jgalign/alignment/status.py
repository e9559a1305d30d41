"""A verdict, its evidence, and both in words."""

import enum
from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int

from jgalign.ops.neighbours import by_distance


class Code(enum.IntEnum):
    """The values of `Status.code`."""

    ALIGNED = 0
    UNCERTAIN = 1
    FAILED = 2
    NOT_FINITE = 3


class Rule(enum.IntEnum):
    """The rules of the verdict. The first that holds decides."""

    NOT_FINITE = 0
    PARTIAL = 1
    IMPROVABLE = 2
    CLEAR = 3
    TIE_BROKEN = 4
    RANKS = 5
    DICTIONARY = 6
    AMBIGUOUS = 7
    WEAK = 8
    CLUSTERS = 9
    CHANCE = 10

    @property
    def code(self) -> Code:
        """The `Status.code` that the rule gives."""
        if Rule.CLEAR <= self <= Rule.DICTIONARY:
            return Code.ALIGNED
        return {Rule.NOT_FINITE: Code.NOT_FINITE, Rule.CHANCE: Code.FAILED}.get(self, Code.UNCERTAIN)


class Status(NamedTuple):
    """A verdict and its evidence. Every field is an array, so it passes through `jit` and `vmap`.

    Attributes:
        code: 0 aligned, 1 uncertain, 2 failed, 3 failed on numbers that are not finite.
        rule: The `Rule` that decided.
        starts: How many starts were made; 0 from `assess`.
        agreement: How well the two sides correspond, on words that the fit left out.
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
        words: How many words of the smaller side were looked at.
        dimension: The smaller of the two dimensions.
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

    @property
    def aligned(self) -> Bool[Array, ""]:
        """Whether the mapping can be trusted. This works inside compiled code and on a batch."""
        return self.code == Code.ALIGNED.value

    @property
    def verdict(self) -> str:
        """One run's verdict: "aligned", "uncertain" or "failed"."""
        return ("aligned", "uncertain", "failed", "failed")[int(self.code)]

    @property
    def message(self) -> str:
        """One run's verdict in words, with advice that fits the input and what was tried."""
        rule = Rule(int(self.rule))
        shares = f"accounts for {self.source_share:.0%} of the source and {self.target_share:.0%} of the target"
        better = f"the map fits better than wrong maps (contrast {self.contrast:.2f})"
        cause = {
            Rule.NOT_FINITE: "a vector, the map or a setting is not finite, or a variance is not positive",
            Rule.PARTIAL: f"the map fits closely, but {shares}, as when one side holds a copy of the other",
            Rule.IMPROVABLE: f"a better map lies near this one, which has only {self.kept:.0%} of its translations",
            Rule.CLEAR: f"the map fits far better than wrong maps (contrast {self.contrast:.2f}), and {shares}",
            Rule.TIE_BROKEN: f"several maps fit, and the dictionary picks this one, which {shares}",
            Rule.RANKS: f"{better}, its partners are alike in frequency, and it {shares}",
            Rule.DICTIONARY: f"{better}, the dictionary bears it out, and it {shares}",
            Rule.AMBIGUOUS: "two different maps fit equally well",
            Rule.WEAK: f"{better}, but not by enough to be sure on {self.words:,} rows",
            Rule.CLUSTERS: "the clouds overlay cluster by cluster, but single rows do not correspond",
            Rule.CHANCE: f"the map fits no better than wrong maps (contrast {self.contrast:.2f})",
        }[rule]
        dispute = f"The dictionary disagrees with the map: {self.held_out:.0%} of its pairs hold."
        return " ".join([f"{self.verdict}: {cause}.", *[dispute] * bool(self.disputed), *self._advice(rule)])

    def _advice(self, rule: Rule) -> list[str]:
        if self.aligned or rule == Rule.NOT_FINITE:
            return []
        if rule == Rule.PARTIAL:
            without = ", or without the pairs of identical words" * bool(self.pairs)
            return [f"If that part is the one you mean, use the map. If not, try without its rows{without}."]
        if rule == Rule.IMPROVABLE:
            return ["Try aligning from this map, with initial= or --initial."]
        if rule == Rule.CLUSTERS:
            return ["Unrelated clusters can overlay too. Try the map on a few rows whose cluster you know."]
        if rule == Rule.AMBIGUOUS:
            return [f"Try {'more' if self.pairs else 'a few'} known pairs, which can tell them apart."]
        words = not by_distance(int(self.dimension))
        ways = {
            "a small dictionary": not self.pairs,
            "a larger dictionary": 0 < self.pairs < self.words // 4,
            "rows sorted by frequency": words and not self.ordered,
            "a search, by jgalign.align": not self.starts,
            "more starts": self.starts > 0,
            "vectors trained on more alike data": words,
        }
        *others, last = (way for way, fits in ways.items() if fits)
        trust = ["If you trust the pairs, fit maps by them alone."] * bool(self.pairs)
        return [f"Try {', '.join(others)}{' or ' * bool(others)}{last}.", *trust]
