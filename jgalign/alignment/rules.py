"""The rules of the verdict, as the one table from which the status, the report and the docs come."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int

# The wrong maps that a search finds reach a contrast of 0.25. Partly right maps and noisy right ones reach 0.3.
# So between these two contrasts, the geometry needs confirmation from ranks or known pairs.
CLEAR_CONTRAST, MIN_CONTRAST = 0.4, 0.23
MIN_SIGNIFICANCE = 4.5
MIN_RANKS = 0.25
# Known pairs may have been mined under a wrong map, so they confirm a map only from this contrast on.
DICTIONARY_CONTRAST = (MIN_CONTRAST + CLEAR_CONTRAST) / 2
# Chance translates one known pair in thousands. A fit can memorise a few.
MIN_HELD_OUT, MIN_HELD_PAIRS = 0.04, MIN_SIGNIFICANCE**2
# Where several maps fit a copy, the known pairs must mostly agree with the chosen one.
TIE_HELD_OUT = 0.5
# A close fit to a smaller share of a side is a fit to one of its parts.
MIN_SHARE = 0.6
# A map with half the accuracy of the best map near it shares less than this of that map's sure translations.
MIN_KEPT = 0.65
# Unrelated clusters overlay by up to 0.3. In two samples of one cloud, half of the rows mingle.
MIN_OVERLAY, MIN_MINGLED = 1 / 3, 0.25
# Unrelated samples reach a quality of 0.2.
MIN_QUALITY = 0.3
# Swapping two of ten clusters puts this share of the pairs far apart. Two more are counted, to allow for a small test.
MAX_FAR, FAR_ALLOWANCE = 0.1, 2
# A region fits badly if the two sides' covariances agree by less than this. Rightly paired clusters reach 0.5 or
# more, and wrongly paired ones 0.3 or less. One of ten clusters holds more rows than the second number allows.
MIN_AGREEMENT, MAX_MISFIT = 0.4, 0.06


class Code(enum.IntEnum):
    """The values of `Status.code`."""

    ALIGNED = 0
    UNCERTAIN = 1
    FAILED = 2
    NOT_FINITE = 3

    @property
    def verdict(self) -> str:
        """The word that users see."""
        return "failed" if self is Code.NOT_FINITE else self.name.lower()


class Rule(enum.IntEnum):
    """The values of `Status.rule`. `RULES` defines them."""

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
    UNDETERMINED = 11
    CONFIRMED = 12
    PATCHY = 13

    @property
    def entry(self) -> "Entry":
        """The rule's row in the table."""
        return RULES[self]


class Facts(NamedTuple):
    """What the rules look at. `Status` explains the fields that it shares.

    Attributes:
        share: The smaller of the two sides' shares.
        ranks_significance: `ranks` in standard errors.
        tested_pairs: How many known pairs were held out from the making of the map.
        far: The share of those whose partner is farther away than half of the other side.
        quality: `Regions.quality`, where `misfit` is measured, and else 0.
        copy: Whether the sides lie so closely on each other that one is a copy of the other.
        better_as_given: Whether the map measures better before self-learning than after it.
        overlay: By what share the sides lie closer under the map than under its mirror images.
        mingled: The share of rows that lie nearer to a row of the other side than that row's own neighbours do.
    """

    finite: Bool[Array, ""]
    contrast: Float[Array, ""]
    significance: Float[Array, ""]
    share: Float[Array, ""]
    kept: Float[Array, ""]
    ranks: Float[Array, ""]
    ranks_significance: Float[Array, ""]
    ordered: Bool[Array, ""]
    held_out: Float[Array, ""]
    pairs: Int[Array, ""]
    tested_pairs: Int[Array, ""]
    far: Float[Array, ""]
    quality: Float[Array, ""]
    misfit: Float[Array, ""]
    copy: Bool[Array, ""]
    better_as_given: Bool[Array, ""]
    overlay: Float[Array, ""]
    mingled: Float[Array, ""]
    on_sphere: Bool[Array, ""]
    open_directions: Int[Array, ""]


class Entry(NamedTuple):
    """One rule.

    Attributes:
        code: The verdict that it gives.
        holds: Its condition.
        condition: The same in words.
        finding: What the status says, as a template over the status's fields.
        advice: What to try. If this is empty and the verdict is not `aligned`, the status lists general remedies.
    """

    code: Code
    holds: Callable[[Facts], Any]
    condition: str
    finding: str
    advice: str = ""


def pairs_hold(facts: Any) -> Bool[Array, ""]:
    """Whether so many known pairs hold, by `Facts` or a `Status`, that neither chance nor memorising explains it."""
    count = facts.held_out * facts.pairs.astype(facts.held_out.dtype)
    return (facts.held_out >= MIN_HELD_OUT) & (count >= MIN_HELD_PAIRS)  # type: ignore[no-any-return]


def _significant(facts: Facts, contrast: float, significance: float = MIN_SIGNIFICANCE) -> Array:
    return (facts.contrast >= contrast) & (facts.significance >= significance)


def _ranks_agree(facts: Facts) -> Array:
    return (facts.ranks >= MIN_RANKS) & (facts.ranks_significance >= MIN_SIGNIFICANCE)


def _clusters_overlay(facts: Facts) -> Array:
    overlay = facts.on_sphere & (facts.overlay >= MIN_OVERLAY) & (facts.mingled >= MIN_MINGLED)
    return overlay | (facts.quality >= MIN_QUALITY)


def _confirmed(facts: Facts) -> Array:
    # Pairs choose among maps that the geometry allows. They cannot confirm one under which the clusters do not overlay.
    return _clusters_overlay(facts) & (
        (MAX_FAR - facts.far) * facts.tested_pairs.astype(facts.far.dtype) >= FAR_ALLOWANCE
    )


def _accepted(facts: Facts) -> Array:
    """Whether a rule holds under which single rows correspond."""
    fine = (entry for rule, entry in RULES.items() if entry.code is Code.ALIGNED and rule is not Rule.CONFIRMED)
    return sum(entry.holds(facts) * 1 for entry in fine) > 0  # type: ignore[return-value]


_SHARES = "accounts for {source_share:.0%} of the source and {target_share:.0%} of the target"
_BETTER = "the map fits better than wrong maps (contrast {contrast:.2f})"
# The first rule that holds decides.
RULES = {
    Rule.NOT_FINITE: Entry(
        Code.NOT_FINITE,
        lambda facts: ~facts.finite,
        "A number is not finite.",
        "a vector, the map or a setting is not finite, or a variance is not positive",
        "Check the input.",
    ),
    Rule.PARTIAL: Entry(
        Code.UNCERTAIN,
        lambda facts: _significant(facts, CLEAR_CONTRAST) & (facts.share < MIN_SHARE),
        f"The condition of `clear` holds, but a side's share is under {MIN_SHARE}.",
        f"the map fits closely, but {_SHARES}, as when one side holds a copy of the other",
        "If that part is the one you mean, use the map. If not, try without its rows, and without pairs among them.",
    ),
    Rule.IMPROVABLE: Entry(
        Code.UNCERTAIN,
        lambda facts: _accepted(facts) & (facts.kept < MIN_KEPT) & ~facts.better_as_given,
        f"A rule for `aligned` other than `confirmed` holds, but `kept` is under {MIN_KEPT} "
        "and self-learning has found a better map.",
        "a better map lies near this one, which has only {kept:.0%} of its translations",
        "Try aligning from this map, with initial= or --initial.",
    ),
    Rule.UNDETERMINED: Entry(
        Code.UNCERTAIN,
        lambda facts: _accepted(facts) & (facts.open_directions > 0),
        "A rule for `aligned` other than `confirmed` holds, but the data leave directions of the map open.",
        "the rows are matched (contrast {contrast:.2f}), but they leave {open_directions} of the map's {dimension} "
        "directions open",
        "Use the matches, but do not map new points. Try more rows or fewer dimensions. Gaussians need means that "
        "differ, to fix the map's sign.",
    ),
    Rule.PATCHY: Entry(
        Code.UNCERTAIN,
        lambda facts: _accepted(facts) & (facts.misfit > MAX_MISFIT) & ~_confirmed(facts),
        f"A rule for `aligned` holds and `confirmed` does not, but `misfit` is over {MAX_MISFIT}.",
        _BETTER + ", but {misfit:.0%} of the rows lie in regions that fit badly",
        "Some clusters may be wrongly paired; jgalign.regions and the report name their rows. Try a few known pairs.",
    ),
    Rule.CLEAR: Entry(
        Code.ALIGNED,
        lambda facts: _significant(facts, CLEAR_CONTRAST),
        f"Contrast is at least {CLEAR_CONTRAST}, and significance at least {MIN_SIGNIFICANCE}.",
        "the map fits far better than wrong maps (contrast {contrast:.2f}), and " + _SHARES,
    ),
    Rule.TIE_BROKEN: Entry(
        Code.ALIGNED,
        lambda facts: facts.copy & (facts.held_out > TIE_HELD_OUT),
        f"One side is a copy of the other, and over {TIE_HELD_OUT:.0%} of the known pairs hold.",
        f"several maps fit, and the dictionary picks this one, which {_SHARES}",
    ),
    Rule.RANKS: Entry(
        Code.ALIGNED,
        lambda facts: _significant(facts, MIN_CONTRAST) & _ranks_agree(facts),
        f"Contrast is at least {MIN_CONTRAST} and `ranks` at least {MIN_RANKS}, "
        f"both with a significance of {MIN_SIGNIFICANCE}.",
        f"{_BETTER}, its partners are alike in frequency, and it {_SHARES}",
    ),
    Rule.DICTIONARY: Entry(
        Code.ALIGNED,
        lambda facts: _significant(facts, DICTIONARY_CONTRAST) & pairs_hold(facts) & ~facts.ordered,
        f"Contrast is at least {DICTIONARY_CONTRAST:g} and significance at least {MIN_SIGNIFICANCE}, the rows are in "
        f"no order, and {MIN_HELD_OUT:.0%} and over {int(MIN_HELD_PAIRS)} of the known pairs hold.",
        f"{_BETTER}, the dictionary bears it out, and it {_SHARES}",
    ),
    Rule.CONFIRMED: Entry(
        Code.ALIGNED,
        _confirmed,
        "The condition of `clusters` holds, and the search held out known pairs. "
        f"Those that lie far apart, plus {FAR_ALLOWANCE}, are at most "
        f"{MAX_FAR:.0%} of them. A pair is far apart if half of the other side is nearer.",
        "single rows need not correspond, but held-out pairs confirm that the clusters are rightly paired",
    ),
    Rule.AMBIGUOUS: Entry(
        Code.UNCERTAIN,
        lambda facts: facts.copy,
        "One side is a copy of the other, but under a wrong map too.",
        "two different maps fit equally well",
        "Try more known pairs, which can tell them apart.",
    ),
    Rule.WEAK: Entry(
        Code.UNCERTAIN,
        lambda facts: _significant(facts, MIN_CONTRAST, MIN_SIGNIFICANCE / 2),
        f"Contrast is at least {MIN_CONTRAST}, and significance at least {MIN_SIGNIFICANCE / 2}.",
        _BETTER + ", but not by enough to be sure on {words:,} rows",
    ),
    Rule.CLUSTERS: Entry(
        Code.UNCERTAIN,
        _clusters_overlay,
        f"On the sphere, {MIN_MINGLED:.0%} of the rows mingle with the other side, and the sides lie "
        f"{MIN_OVERLAY:.0%} closer than under mirror images of the map; or samples have a quality of {MIN_QUALITY}.",
        "the clouds overlay cluster by cluster, but single rows do not correspond",
        "Unrelated clusters can overlay too. Try a small dictionary or class labels, which can confirm the map.",
    ),
    Rule.CHANCE: Entry(
        Code.FAILED,
        lambda facts: facts.finite,
        "No other rule holds.",
        "the map fits no better than wrong maps (contrast {contrast:.2f})",
    ),
}


def markdown_table() -> str:
    """The rules, as docs/verdict.md shows them."""
    rows = [f"| `{rule.name.lower()}` | {entry.condition} | `{entry.code.verdict}` |" for rule, entry in RULES.items()]
    return "\n".join(["| Rule | When | Verdict |", "|---|---|---|", *rows])
