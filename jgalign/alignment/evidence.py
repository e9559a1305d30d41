"""The evidence on a map: how well it matches rows that its fit left out, compared with how well wrong maps do."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgalign.alignment import measures
from jgalign.alignment.fits import DEWHITENING
from jgalign.alignment.matchers import closest
from jgalign.alignment.points import Points
from jgalign.alignment.problem import AXES, Dictionary, Problem
from jgalign.alignment.refinement import loop
from jgalign.alignment.refinement.splits import split_words
from jgalign.alignment.rules import MIN_KEPT, MIN_SIGNIFICANCE
from jgalign.alignment.shapes import means_significance
from jgalign.mapping import Mapping
from jgalign.ops.compiling import stage
from jgalign.ops.control import both_ways, fori_loop, scan
from jgalign.ops.neighbours import CSLS_NEIGHBOURS
from jgalign.ops.normalise import average, unit
from jgalign.ops.products import matmul
from jgalign.ops.sampling import sample_rows
from jgalign.ops.spectral import principal_axes
from jgalign.retrieval.covariances import with_covariances
from jgalign.retrieval.sides import Side

# Rounds of self-learning before a map is measured, and the same for a large cloud, which converges sooner.
ROUNDS, LARGE_ROUNDS = loop.CURVE_ROUNDS, 3
# A mirror image that ends with this share of the map's matches has converged to the map, and is not counted as wrong.
RETURNED = 0.5
# A start has failed if a mirror image's `Plan.distance` is within this factor of its own. To save time, the remaining
# images then get only one round.
LOST = 1.1
# The signs of this many leading principal axes are flipped in every combination, where that is affordable.
MIRRORED_AXES = 3
# Whether a known pair is far apart is judged against this many rows.
FAR_SAMPLE = 200


class Measure(NamedTuple):
    """One measure's value for the map, for the best wrong map, and for a space that is compared with itself."""

    found: Float[Array, ""]
    wrong: Float[Array, ""]
    own: Float[Array, ""]


class Evidence(NamedTuple):
    """What `examine` has seen. `Status` explains the fields that it shares.

    Attributes:
        points: The share of words whose `measures.relative_gaps` are under 1.
        twins: The share of words whose relative gaps are under a half.
        neighbourhoods: The `measures.halves_correlation`; 0 where points are compared by distance.
        unlearned: That correlation for the map as it was given, before self-learning. It is computed only if `kept`
            is under `MIN_KEPT`, and is 0 otherwise.
        overlay: By what share the sides lie closer under the map than under its mirror images, on average.
        far: Of `every_other` known pair, the share whose partner is farther away than half of the target's rows.
        order: The correlation of partners' log ranks, which shows whether the rows are in frequency order.
    """

    points: Measure
    twins: Measure
    neighbourhoods: Measure
    unlearned: Float[Array, ""]
    kept: Float[Array, ""]
    overlay: Float[Array, ""]
    order: Float[Array, ""]
    ranks: Float[Array, ""]
    source_share: Float[Array, ""]
    target_share: Float[Array, ""]
    held_out: Float[Array, ""]
    far: Float[Array, ""]
    pairs: Int[Array, ""]
    words: Int[Array, ""]
    dimension: Int[Array, ""]
    on_sphere: Bool[Array, ""]
    finite: Bool[Array, ""]
    open_directions: Int[Array, ""]
    covariances: Float[Array, ""]


class Examined(NamedTuple):
    """The evidence on a map, the map after self-learning, and the `Plan.distance` of each round of that learning."""

    evidence: Evidence
    mapping: Mapping
    distances: Float[Array, " rounds"]


def trial_frames(problem: Problem) -> Mapping:
    """The frames in which maps are examined: the leading principal axes, whitened as far as in a final map.

    Without whitening the broad topics would decide, and a wrong map can match those with each other.
    """
    whitening = 0 if problem.by_distance else 1 - DEWHITENING
    return Mapping(*(cloud.whitened_frame(AXES // 2, whitening) for cloud in problem.clouds))


@stage
def enter(mapping: Mapping, problem: Problem) -> tuple[Array, ...]:
    """The rows that `examine` looks at, under a map of any form."""
    # Where points are compared by distance, every mirror image is tried, so half as many rows are used.
    words = -(-problem.config.search_words // 2) if problem.by_distance else problem.config.search_words
    return loop.placed(mapping, problem, words, min(problem.source.axes.shape[1], AXES // 2))


@stage
def examine(
    key: PRNGKeyArray,
    entered: tuple[Array, ...],
    problem: Problem,
    dictionary: Dictionary | None,
    rough: Bool[Array, ""],
) -> Examined:
    """Self-learn from a map and from mirror images of it, and measure each. `dictionary` serves only as a test.

    A start's map is `rough`. It gets all `ROUNDS`, and its self-learning uses the problem's known pairs. Finished maps
    and mirror images learn without those pairs, so that the evidence from the geometry is independent of them.
    """
    state = loop.placed_state(entered, problem, trial_frames(problem))
    (source, target), dtype = state.spaces, state.mapped[0].dtype
    trials = _trials(key, state, problem, jnp.asarray(rough))
    given, last, distances = jax.tree.map(lambda leaf: leaf[0], trials)
    plan, partners = last.plans[0], last.plans[0].forward[:, 0]
    mutual = source.present & plan.mutual
    kept = average((given.forward[:, 0] == partners).astype(dtype), jnp.where(mutual, plan.forward_weights[:, 0], 0))
    wrong = average((trials.last.plans[0].forward[..., 0] == partners).T.astype(dtype), source.present) < RETURNED

    def measure(values: Array, own: Array | float = 1.0) -> Measure:
        return Measure(values[0], jnp.max(values, where=wrong, initial=0), jnp.asarray(own, dtype))

    gaussian = problem.geometry.covariances
    near = _own_neighbours(last.matched if gaussian else state.spaces)

    def relative_gaps(info: loop.Info) -> tuple[Array, Array]:
        # Each trial weighs the covariances in its own way, which changes a Gaussian's neighbours.
        neighbours = _own_neighbours(info.matched) if gaussian else near
        sides = zip(info.matched, (info.plans[0].forward, info.plans[0].backward), neighbours, strict=True)
        return both_ways(lambda side, other: measures.relative_gaps(side[0], other[0], side[1], other[2]), *sides)

    forth, back = jax.lax.map(relative_gaps, trials.last)
    words = jnp.minimum(source.present.sum(dtype=jnp.int32), target.present.sum(dtype=jnp.int32))

    def within(gap: float) -> Array:
        """For each trial, the share of the smaller side's rows whose relative gap is under `gap`."""
        counts = [(side < gap).sum(axis=1, dtype=dtype) for side in (forth, back)]
        return jnp.where(source.present.sum() == words, counts[0], counts[1]) / jnp.maximum(words, 1).astype(dtype)

    halves = jnp.zeros(len(wrong) + 2, dtype)
    if not problem.by_distance:
        halves = _halves(trials.last.matched, state.shared(), ~jnp.asarray(rough) & (kept < MIN_KEPT))
    both = jax.tree.map(lambda *plans: jnp.stack(plans), given, plan)
    order, ranks = jax.vmap(lambda plan: measures.rank_correlations(plan, source, target))(both).max(axis=0)
    sure = mutual & (forth[0] < 1)
    held_out, far, pairs = _held_out(last.mapping, problem._replace(dictionary=dictionary), len(target.vectors))
    evidence = Evidence(
        points=measure(within(1)),
        twins=measure(within(0.5)),
        neighbourhoods=measure(halves[:-2], halves[-2]),
        unlearned=halves[-1],
        kept=kept,
        overlay=1 - plan.distance / (trials.last.plans[0].distance[1:].mean() + jnp.finfo(dtype).eps),
        order=order,
        ranks=ranks,
        source_share=measures.covered(sure, source, near[0]),
        target_share=measures.covered(jnp.zeros_like(target.present).at[partners].max(sure), target, near[1]),
        held_out=held_out,
        far=far,
        pairs=pairs,
        words=words,
        dimension=jnp.array(problem.dimension, jnp.int32),
        on_sphere=jnp.array(problem.geometry.on_sphere),
        finite=problem.finite & jnp.isfinite(state.mapped[0]).all() & jnp.isfinite(state.mapped[1]).all(),
        open_directions=problem.open_directions,
        covariances=jnp.zeros((), dtype),
    )
    if gaussian:
        evidence = _with_sign(evidence, state, last)
    return Examined(evidence, last.mapping, distances)


def _own_neighbours(sides: tuple[Points, ...]) -> tuple[Array, Array]:
    """Each row's nearest rows on its own side."""
    return both_ways(lambda side, _: closest(side.vectors, side, CSLS_NEIGHBOURS).indices, *sides)


def _with_sign(evidence: Evidence, given: loop.State, last: loop.Info) -> Evidence:
    """The evidence on Gaussians. Covariances fit a map and its negative alike, so the means must tell the sign."""
    assert last.agreement is not None
    partners, weights = last.plans[0].forward[:, 0], last.plans[0].forward_weights[:, 0]
    # The compared vectors begin with the means.
    learned = [side.vectors[:, : given.mapped[0].shape[1]] for side in last.matched]
    sign_is_open = means_significance(learned[0], learned[1][partners], weights) < MIN_SIGNIFICANCE
    sign_is_wrong = means_significance(given.mapped[0], given.mapped[1][partners], weights) < -MIN_SIGNIFICANCE
    return evidence._replace(
        kept=jnp.where(sign_is_wrong, 0, evidence.kept),
        open_directions=jnp.maximum(evidence.open_directions, sign_is_open),
        covariances=last.agreement.covariances,
    )


def _trials(key: PRNGKeyArray, state: loop.State, problem: Problem, rough: Array) -> loop.Learned:
    """Self-learning from the map, which is the first trial, and then from each mirror image of it."""
    x, y = state.mapped
    size = x.shape[1]
    matcher, fit = problem.geometry.trial_matcher, problem.geometry.trial_fit
    # A symmetry of the cloud keeps its principal axes, so mirror images in those are the likeliest wrong maps.
    images = 2 ** min(size, MIRRORED_AXES) - 1
    # On the sphere, all the images together may cost as much as one does on `search_words` rows a side.
    affordable = images if problem.by_distance else problem.config.search_words**2 // (len(x) * len(y))
    count = 1 + min(images, affordable)
    settling = ROUNDS if affordable > 1 or problem.by_distance else LARGE_ROUNDS
    # Trial t flips the leading axes that the bits of t name, and a fixed random half of the other axes.
    mirrored = np.random.default_rng(0).integers(2, size=(count, size))
    mirrored[:, :MIRRORED_AXES] = (np.arange(count)[:, None] >> np.arange(min(size, MIRRORED_AXES))) & 1
    mirrored[0] = 0
    axes = principal_axes(y if problem.by_distance else unit(y), size)[1]

    def trial(carry: tuple[Array, Array], signs: Array) -> tuple[tuple[Array, Array], loop.Learned]:
        rounds, map_distance = carry
        first = jnp.all(signs > 0)
        known = jax.tree.map(lambda part: jnp.where(rough & first, part, 0), state.known)
        image = state.turned(matmul(axes * signs, axes.T))._replace(known=known)
        learned = loop.learn(key, image, rounds, matcher, fit, split_words)
        distance = learned.last.plans[0].distance
        lost = rough & ~first & ((rounds == 1) | (distance < LOST * map_distance))
        return (jnp.where(lost, 1, settling), jnp.where(first, distance, map_distance)), learned

    start = jnp.where(rough, ROUNDS, settling), jnp.zeros((), x.dtype)
    return scan(trial, start, jnp.asarray(1 - 2 * mirrored, x.dtype))[1]


def _halves(trials: tuple[Points, ...], given: tuple[Points, ...], doubted: Array) -> Float[Array, " trials+2"]:
    """`measures.halves_correlation`, averaged over both directions, for several comparisons in one compiled loop.

    The result has each trial's source with its target, then each side of the first trial with itself, and last the two
    `given` sides. That last one is computed only if the map is `doubted`.
    """
    count, length = len(trials[0].vectors), max(len(side.vectors) for side in given)

    def table(field: str) -> Array:
        """A field of `Points`, indexed by trial and then by side. `given` is the last trial."""
        sides = [
            jnp.concatenate([getattr(learned, field), getattr(unlearned, field)[None]])
            for learned, unlearned in zip(trials, given, strict=True)
        ]
        padding = [[(0, 0), (0, length - side.shape[1])] + [(0, 0)] * (side.ndim - 2) for side in sides]
        return jnp.stack(list(map(jnp.pad, sides, padding)), axis=1)

    vectors, present = table("vectors"), table("present")

    def measure(index: Array, found: Array) -> Array:
        place, way = divmod(index, 2)
        own = place == count
        trial = jnp.where(own, 0, jnp.minimum(place, count))
        other_way = jnp.where(own, way, 1 - way)
        side, other = (Points(vectors[trial, i], present[trial, i], given[0].frame) for i in (way, other_way))
        # The principal axes are dealt to the two halves in turn, and the halves swap roles with the direction.
        size = vectors.shape[-1] // 2
        axes = principal_axes(vectors[trial, 1], 2 * size)[1].reshape(-1, size, 2).transpose(2, 0, 1)
        return found.at[place].add(measures.halves_correlation(side, other, jnp.roll(axes, way, axis=0), own) / 2)

    return fori_loop(0, 2 * (count + 1 + doubted), measure, jnp.zeros(count + 2, vectors.dtype))


def every_other(known: Bool[Array, " p"]) -> Bool[Array, " p"]:
    """The second, fourth and so on of the known pairs, which a start can hold out."""
    return known & (known.cumsum() % 2 == 0)


def _held_out(mapping: Mapping, problem: Problem, words: int) -> tuple[Array, Array, Int[Array, ""]]:
    """The share of known pairs with no rival among the target's first `words`, `far`, and how many were tried."""
    if problem.dictionary is None:
        return jnp.zeros_like(mapping.source.length), jnp.ones_like(mapping.source.length), jnp.zeros((), jnp.int32)
    rows, columns, known = problem.dictionary
    tried = jax.lax.top_k(known.astype(jnp.float32), min(len(known), words))[1]
    head = problem.target.head(words)
    if problem.geometry.covariances:
        right = _nearest_gaussians(mapping, problem, rows[tried], columns[tried], known[tried], head) == columns[tried]
        share = average(right.astype(problem.source.axes.dtype), known[tried])
        return share, 1 - share, known[tried].sum(dtype=jnp.int32)
    queries = problem.source.points(rows[tried], mapping.source).vectors
    answers = problem.target.points(columns[tried], mapping.target).vectors
    candidates = problem.target.points(head, mapping.target)
    rivals = closest(queries, candidates).indices[:, 0]
    gaps = [jnp.sum((queries - side) ** 2, axis=1) for side in (answers, candidates.vectors[rivals])]
    right = (head[rivals] == columns[tried]) | (gaps[0] <= gaps[1])
    some = sample_rows(jax.random.key(0), len(head), FAR_SAMPLE, candidates.present.sum())
    others = candidates.vectors[some]
    nearer = (
        jnp.sum(others**2, axis=1) - 2 * matmul(queries, others.T) < (gaps[0] - jnp.sum(queries**2, axis=1))[:, None]
    )
    far = average(nearer.T.astype(queries.dtype), candidates.present[some]) > 0.5
    shares = (
        average(right.astype(queries.dtype), known[tried]),
        average(far.astype(queries.dtype), every_other(known)[tried]),
    )
    return *shares, known[tried].sum(dtype=jnp.int32)


def _nearest_gaussians(
    mapping: Mapping, problem: Problem, rows: Array, answers: Array, known: Array, head: Array
) -> Int[Array, " p"]:
    """For each source row of the `known` pairs, the nearest target row among the `answers` and the `head`."""
    columns = jnp.concatenate([answers, head])
    # A row that is listed twice would tie with itself, so only its first place counts.
    places = jnp.where(jnp.concatenate([known, jnp.ones(len(head), bool)]), jnp.arange(len(columns)), len(columns))
    first = jnp.full(len(problem.target.present), len(columns)).at[columns].min(places)[columns]
    source, target = problem.source.points(rows, mapping.source), problem.target.points(columns, mapping.target)
    target = target._replace(present=target.present & (first == jnp.arange(len(columns))))
    assert source.factors is not None
    assert target.factors is not None
    x, y, _ = with_covariances(
        Side(source.vectors, known), Side(target.vectors, target.present), (source.factors, target.factors)
    )
    return columns[closest(x.vectors, target._replace(vectors=y.vectors)).indices[:, 0]]
