"""From the evidence on a map to its verdict. docs/verdict.md has the calibration."""

from jaxtyping import Array, Bool, Float

from jgalign.alignment.evidence import Evidence, Measure
from jgalign.alignment.matchers import ORDERED
from jgalign.alignment.regions import RegionalFit
from jgalign.alignment.rules import (
    CLEAR_CONTRAST,
    MIN_CONTRAST,
    MIN_HELD_OUT,
    MIN_SIGNIFICANCE,
    RULES,
    Code,
    Facts,
    Rule,
)
from jgalign.alignment.status import Status
from jgalign.ops.control import choose, fetched, finite_only

# Whatever the map, up to this share of the rows of two samples of one cloud mingle.
MINGLED_BY_CHANCE = 2 / 3
# The least gap between a space's agreement with itself and that of a wrong map. It is smaller only where
# neighbourhoods have no finer structure, and would then inflate the contrast.
MIN_RANGE = 0.08
# A map is better as given if it then measures this many times what it does after self-learning.
BETTER_AS_GIVEN = 1.2
# Under a random map, half of the known pairs are far apart. They dispute a map only above this share.
DISPUTED_FAR = 0.25


def conclude(
    evidence: Evidence, held_out_pairs: Bool[Array, ""] | bool = False, regional: RegionalFit | None = None
) -> Status:
    """Apply the rules. `held_out_pairs` says that the map was made without the pairs that `evidence.far` counts."""
    xp, evidence = fetched(evidence)
    measure, (contrast, significance) = _strongest(evidence)
    points, words = evidence.points, evidence.words
    copy_contrast, copy_significance = _gain(points._replace(wrong=MINGLED_BY_CHANCE * points.own), words)
    # Where rows have no exact partners, two good maps translate differently, and the given one may be the better.
    inexact = ~exact_partners(evidence)
    quality, misfit = regional or xp.zeros(2, contrast.dtype)
    facts = Facts(
        finite=evidence.finite,
        contrast=contrast,
        significance=significance,
        share=xp.minimum(evidence.source_share, evidence.target_share),
        kept=evidence.kept,
        ranks=evidence.ranks,
        ranks_significance=evidence.ranks * xp.sqrt(words.astype(contrast.dtype) + 1),
        ordered=evidence.order >= ORDERED,
        held_out=evidence.held_out,
        pairs=evidence.pairs,
        tested_pairs=evidence.pairs // 2 * held_out_pairs,
        far=evidence.far,
        quality=quality,
        misfit=misfit,
        copy=(copy_contrast >= CLEAR_CONTRAST) & (copy_significance >= MIN_SIGNIFICANCE),
        better_as_given=inexact & (evidence.unlearned > BETTER_AS_GIVEN * xp.maximum(evidence.neighbourhoods.found, 0)),
        overlay=evidence.overlay,
        mingled=points.found,
        on_sphere=evidence.on_sphere,
        open_directions=evidence.open_directions,
    )
    first = xp.stack([entry.holds(facts) for entry in RULES.values()]).argmax()
    status = Status(
        code=xp.array([entry.code.value for entry in RULES.values()], xp.int32)[first],
        rule=xp.array([rule.value for rule in RULES], xp.int32)[first],
        starts=xp.zeros((), xp.int32),
        agreement=measure.found,
        rivalry=measure.wrong / xp.maximum(measure.found, xp.finfo(contrast.dtype).eps),
        contrast=contrast,
        significance=significance,
        kept=evidence.kept,
        ranks=evidence.ranks,
        source_share=evidence.source_share,
        target_share=evidence.target_share,
        held_out=evidence.held_out,
        pairs=evidence.pairs,
        disputed=(evidence.pairs > 0)
        & (evidence.held_out < MIN_HELD_OUT)
        & (evidence.far > DISPUTED_FAR)
        & evidence.finite,
        ordered=facts.ordered,
        words=words,
        dimension=evidence.dimension,
        open_directions=evidence.open_directions,
        covariances=evidence.covariances,
        misfit=facts.misfit,
    )
    return finite_only(status)


def standing(status: Status) -> Float[Array, ""]:
    """A number by which maps of one pair compare: matched maps come first, and then those of higher contrast."""
    xp, status = fetched(status)
    finite = xp.where(status.code == Code.NOT_FINITE.value, -2, status.contrast)
    return xp.where(status.matched, status.contrast + 2, finite)  # type: ignore[no-any-return]


def start_standing(status: Status, far: Float[Array, ""], closeness: Float[Array, ""]) -> Float[Array, ""]:
    """`standing` for a start. `closeness` is its `transport_closeness` if it is a coarse map of samples, and else 0.

    Between coarse maps, contrast is noise. So they compare by closeness, less their share of `far` pairs, and a
    confirmed one comes first. All come after the maps whose rows are matched, which stand above 2.
    """
    xp, (status, far, closeness) = fetched((status, far, closeness))
    coarse = (1 + closeness - far) / 2 + (status.rule == Rule.CONFIRMED.value).astype(far.dtype)
    return xp.where(closeness > 0, coarse, standing(status))  # type: ignore[no-any-return]


def exact_partners(evidence: Evidence) -> Bool[Array, ""]:
    """Whether many rows lie nearer to a row of the other side than that row's own neighbours do."""
    return _gain(evidence.points, evidence.words)[0] >= MIN_CONTRAST


def _strongest(evidence: Evidence) -> tuple[Measure, tuple[Array, Array]]:
    """The measure that is nearest to a clear result or furthest past it, with its contrast and significance."""
    xp, evidence = fetched(evidence)

    def clarity(gain: tuple[Array, Array]) -> Array:
        return xp.minimum(gain[0] / CLEAR_CONTRAST, gain[1] / MIN_SIGNIFICANCE)  # type: ignore[no-any-return]

    best = evidence.points, _gain(evidence.points, evidence.words)
    for measure, measured in ((evidence.twins, True), (evidence.neighbourhoods, evidence.on_sphere)):
        gain = _gain(measure, evidence.words)
        best = choose(measured & (clarity(gain) > clarity(best[1])), (measure, gain), best)
    return best


def _gain(measure: Measure, rows: Array) -> tuple[Array, Array]:
    """A measure's contrast and significance. The measure is capped at a space's agreement with itself."""
    xp, (measure, rows) = fetched((measure, rows))
    found, wrong = xp.clip(measure.found, 0, xp.maximum(measure.own, 0)), measure.wrong
    contrast = xp.maximum((found - wrong) / xp.maximum(measure.own - wrong, MIN_RANGE), -1)
    # After the arcsine transform, a share's standard error is 1 / (2 √rows) whatever its size.
    angles = xp.arcsin(xp.sqrt(xp.clip(xp.stack([found, wrong]), 0, 1)))
    return contrast, 2 * xp.sqrt(rows.astype(found.dtype)) * (angles[0] - angles[1])
