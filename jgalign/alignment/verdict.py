"""The last stage: whether a finished map is right, whoever made it. docs/verdict.md has the calibration."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgalign.alignment.config import Config
from jgalign.alignment.evidence import MIN_KEPT, Evidence, Measure, enter, examine, unexamined
from jgalign.alignment.matchers import ORDERED
from jgalign.alignment.problem import Problem, prepare
from jgalign.alignment.status import Code, Rule, Status
from jgalign.embedding import Embedding
from jgalign.mapping import Mapping, check_mapping
from jgalign.ops.compiling import stage
from jgalign.ops.control import blank, choose, fetched, finite_only, repeat, traced
from jgalign.ops.neighbours import MAX_DISTANCE_DIMENSION
from jgalign.ops.promotion import usual_promotion

# The wrong maps that a search finds reach a contrast of 0.25, and partly right ones 0.3, as do noisy right ones.
# So between these two, the geometry needs a witness that it never saw.
CLEAR_CONTRAST, MIN_CONTRAST = 0.4, 0.23
MIN_SIGNIFICANCE = 4.5
MIN_RANKS = 0.25
# Chance translates one known pair in thousands.
MIN_HELD_OUT = 0.04
# A close fit to less of a side than this is a fit to one of its parts.
MIN_SHARE = 0.6
# Unrelated clusters overlay by up to 0.3. Two samples of one cloud mingle by a half, and unrelated words by far less.
MIN_OVERLAY, MIN_MINGLED = 1 / 3, 0.25


@usual_promotion
def assess(
    key: PRNGKeyArray,
    mapping: Mapping,
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    config: Config | None = None,
    *,
    dictionary: ArrayLike | None = None,
    source_mask: ArrayLike | None = None,
    target_mask: ArrayLike | None = None,
) -> Status:
    """The verdict on any `mapping` between two raw spaces. The other arguments are those of `align`.

    This is pure, and works under `jit` and `vmap`. No gradient passes into it.

    >>> x = jax.random.normal(jax.random.key(0), (200, 2))
    >>> turn = jnp.array([[0.6, 0.8], [-0.8, 0.6]])
    >>> [assess(jax.random.key(1), Mapping.from_matrix(m), x, x @ turn).verdict for m in (turn, -turn)]
    ['aligned', 'failed']
    """
    check_mapping(mapping, "mapping")
    problem = prepare(
        source, target, config, dictionary=dictionary, source_mask=source_mask, target_mask=target_mask, padded=True
    )
    arguments = jax.lax.stop_gradient((key, mapping, problem))
    status: Status = (_compiled if traced(arguments) else judge)(*arguments)
    return jax.device_put(status)


def judge(key: PRNGKeyArray, mapping: Mapping, problem: Problem) -> Status:
    """`assess` on a prepared problem. Rows that are in no order are judged under each guess at the frequent ones."""
    every_word = max(len(cloud.present) for cloud in problem[:2]) <= problem.config.search_words
    guesses = 1 if every_word else len(problem.source.orders)

    def turn(carry: tuple[Array, Status]) -> tuple[Array, Status]:
        guess, best = carry
        ordered = reordered(problem, guess)
        status = conclude(examine(key, enter(mapping, ordered), ordered, False).evidence)
        status = status._replace(ordered=status.ordered & (guess == 0))
        return guess + 1, choose((guess == 0) | (standing(status) > standing(best)), status, best)

    def undecided(carry: tuple[Array, Status]) -> Array:
        guess, best = carry
        return (guess == 0) | ((guess < guesses) & (best.code != Code.NOT_FINITE.value) & ~best.aligned & ~best.ordered)

    return repeat(undecided, turn, fetched(_before(key, problem))[1])[1]


@stage
def _before(key: PRNGKeyArray, problem: Problem) -> tuple[Array, Status]:
    return jnp.zeros((), jnp.int32), blank(conclude, unexamined(key, problem).evidence)


_compiled = jax.jit(judge)
reordered = stage(Problem.reordered)


def standing(status: Status) -> Float[Array, ""]:
    """A number by which maps of one pair compare: those that are aligned first, and then by contrast."""
    xp, status = fetched(status)
    return xp.where(
        status.aligned, status.contrast + 2, xp.where(status.code == Code.NOT_FINITE.value, -2, status.contrast)
    )


def _gain(measure: Measure, words: Array) -> tuple[Array, Array]:
    """A measure's contrast and significance. What passes a space's agreement with itself counts for nothing."""
    xp, (measure, words) = fetched((measure, words))
    found, wrong = xp.clip(measure.found, 0, xp.maximum(measure.own, 0)), measure.wrong
    # On this scale a share has the same standard error whatever its size.
    angles = xp.arcsin(xp.sqrt(xp.clip(xp.stack([found, wrong]), 0, 1)))
    # A space whose neighbourhoods have no finer structure leaves no room between the two.
    contrast = xp.maximum((found - wrong) / xp.maximum(measure.own - wrong, 0.08), -1)
    return contrast, 2 * xp.sqrt(words.astype(found.dtype)) * (angles[0] - angles[1])


def confirms(status: Status | Evidence) -> Bool[Array, ""]:
    """Whether so many known pairs hold that chance, or a fit that has learned them by heart, cannot explain it."""
    count = status.held_out * status.pairs.astype(status.held_out.dtype)
    return (status.held_out >= MIN_HELD_OUT) & (count >= MIN_SIGNIFICANCE**2)


def conclude(evidence: Evidence) -> Status:
    """Apply the rules."""
    xp, evidence = fetched(evidence)
    points, neighbourhoods, words = evidence.points, evidence.neighbourhoods, evidence.words
    # The measure that is nearest to a clear result, or furthest past it, decides.
    measure, (contrast, significance) = points, _gain(points, words)
    for other, usable in ((evidence.twins, True), (neighbourhoods, evidence.dimension > MAX_DISTANCE_DIMENSION)):
        gains = (contrast, significance), _gain(other, words)
        old, new = (xp.minimum(gain[0] / CLEAR_CONTRAST, gain[1] / MIN_SIGNIFICANCE) for gain in gains)
        measure, (contrast, significance) = choose(usable & (new > old), (other, gains[1]), (measure, gains[0]))
    above = (significance >= MIN_SIGNIFICANCE) & (contrast >= MIN_CONTRAST)
    clear = above & (contrast >= CLEAR_CONTRAST)
    # Whatever the map, up to two thirds of the points of two samples of one cloud are partnered.
    copy_contrast, copy_significance = _gain(points._replace(wrong=2 * points.own / 3), words)
    copy = (copy_contrast >= CLEAR_CONTRAST) & (copy_significance >= MIN_SIGNIFICANCE)
    ordered = evidence.order >= ORDERED
    holding = {
        Rule.CLEAR: clear,
        Rule.TIE_BROKEN: copy & (evidence.held_out > 0.5),
        Rule.RANKS: above
        & (evidence.ranks >= xp.maximum(MIN_RANKS, MIN_SIGNIFICANCE / xp.sqrt(words.astype(contrast.dtype) + 1))),
        # Pairs may have been mined under a wrong map, so they are a weak witness, and none where ranks can speak.
        Rule.DICTIONARY: above & (2 * contrast >= MIN_CONTRAST + CLEAR_CONTRAST) & confirms(evidence) & ~ordered,
    }
    fits = xp.stack(list(holding.values())).any()
    # Where words have no exact partners, two good maps translate differently, and the given one may be the better.
    inexact = _gain(points, words)[0] < MIN_CONTRAST
    better = inexact & (evidence.unlearned > 1.2 * xp.maximum(neighbourhoods.found, 0))
    holding |= {
        Rule.NOT_FINITE: ~evidence.finite,
        Rule.PARTIAL: clear & (xp.minimum(evidence.source_share, evidence.target_share) < MIN_SHARE),
        Rule.IMPROVABLE: fits & (evidence.kept < MIN_KEPT) & ~better,
        Rule.AMBIGUOUS: copy,
        Rule.WEAK: (contrast >= MIN_CONTRAST) & (significance >= MIN_SIGNIFICANCE / 2),
        Rule.CLUSTERS: (evidence.overlay >= MIN_OVERLAY)
        & (points.found >= MIN_MINGLED)
        & (evidence.dimension > MAX_DISTANCE_DIMENSION),
        Rule.CHANCE: xp.array(True),
    }
    rule = xp.stack([holding[rule] for rule in Rule]).argmax().astype(xp.int32)
    status = Status(
        code=xp.array([rule.code.value for rule in Rule], xp.int32)[rule],
        rule=rule,
        starts=xp.zeros((), xp.int32),
        agreement=measure.found,
        rivalry=measure.wrong / xp.maximum(measure.found, 1e-3),
        contrast=contrast,
        significance=significance,
        kept=evidence.kept,
        ranks=evidence.ranks,
        source_share=evidence.source_share,
        target_share=evidence.target_share,
        held_out=evidence.held_out,
        pairs=evidence.pairs,
        disputed=(evidence.pairs > 0) & (evidence.held_out < MIN_HELD_OUT) & evidence.finite,
        ordered=ordered,
        words=words,
        dimension=evidence.dimension,
    )
    return finite_only(status)
