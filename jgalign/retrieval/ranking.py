"""Translations by all that two vocabularies hold, each with the chance that it is right.

Spelling, frequency rank and dispersion weigh by how well they agree with the geometry, which never sees them. So
their weights fall to zero for ids, unrelated scripts and shuffled rows.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from jgalign.embedding import Embedding, as_embedding, usable
from jgalign.ops.compiling import stage
from jgalign.ops.control import fetched
from jgalign.ops.neighbours import CSLS_NEIGHBOURS, by_distance, hubness, in_blocks
from jgalign.ops.normalise import median, unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.retrieval import confidence, spelling
from jgalign.retrieval.criteria import best_targets, check_one_space, checked_rows, dispersions
from jgalign.retrieval.shortlist import CANDIDATES, SAMPLE, Shortlist, best_claims, comparable, shortlist

# Partners' distances vary as those of normal noise in this many dimensions do, if the space has so many.
FREEDOM = 16
# While the weights are learned: the log-odds of no partner, against a candidate with a CSLS of 0.
ELSEWHERE = 1.5
# However exact a copy is, partners are allowed this share of the squared distance between neighbours.
ROUNDING = 0.002
# A candidate loses this share of the log-odds by which another row wants it more.
RIVALRY = 0.3
# A row has no partner if the chance that any of its candidates is right is under this.
HOPELESS = 0.001
# The weights' prior is normal, with this precision.
PRECISION = 40.0
LEARNING_RATES = np.linspace(0.2, 0.02, 40)
# Past so many pairs, a few words are ranked among the first rows' claims, and not among those of all.
MAX_PAIRS, HEAD_WORDS = 25_000**2, 10_000

# Each side's words, or `spelling.letters` of them.
Words = tuple[Sequence[str] | ArrayLike, Sequence[str] | ArrayLike]
Letters = tuple[Int[Array, "n length"], Int[Array, "m length"]]


class Translations(NamedTuple):
    """For each word, its likeliest translations, the best first.

    Attributes:
        indices: Their rows in the target, or -1 for no partner.
        confidence: The chance that each is right. The rest of 1 is the chance that none is, because the word has no
            partner or because the spaces are not aligned. Translations past the first 30 have 0.
        mutual: Whether no other word wants that translation more.
    """

    indices: Int[Array, "n k"]
    confidence: Float[Array, "n k"]
    mutual: Bool[Array, "n k"]


class Ranking(NamedTuple):
    """Translations whose confidence assumes that the spaces are aligned, and the chance that they are."""

    if_aligned: Translations
    aligned: Float[Array, ""]

    @property
    def translations(self) -> Translations:
        """The translations, with a confidence that assumes nothing."""
        xp, (chances, aligned) = fetched((self.if_aligned.confidence, self.aligned))
        return self.if_aligned._replace(confidence=jax.device_put(xp.multiply(chances, aligned)))


@usual_promotion
def rank_translations(
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    rows: Int[Array | np.ndarray, " n"] | None = None,
    k: int = 1,
    *,
    words: Words | None = None,
) -> Translations:
    """The `k` best translations of some `rows` of the source, or of all. Both sides are whole, mapped vocabularies.

    This is pure, and no gradient passes into it. `words` are each side's words or, inside compiled code, the arrays
    that `retrieval.spelling.letters` makes of them.

    >>> x = jax.random.normal(jax.random.key(0), (100, 12))
    >>> found = rank_translations(x, x[:0:-1], jnp.array([0, 1]))
    >>> found.indices.tolist(), found.confidence.round(2).tolist()
    ([[-1], [98]], [[0.0], [1.0]])
    """
    return rank(source, target, rows, k, words=words).translations


@usual_promotion
def rank(
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    rows: Int[Array | np.ndarray, " n"] | None = None,
    k: int = 1,
    *,
    words: Words | None = None,
) -> Ranking:
    """`rank_translations`, with the chance that the spaces are aligned kept apart."""
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    check_one_space(source, target)
    asked = None if rows is None else checked_rows(rows, len(source.mean), "rows")
    sides = jax.lax.stop_gradient((source, target))
    found: Ranking = _rank(*sides, asked, as_letters(words, source, target), k)
    return found


def check_words(words: Words, source: Embedding, target: Embedding) -> None:
    """Refuse words unless there is one for each row."""
    if [len(side) for side in words] != [len(source.mean), len(target.mean)]:  # type: ignore[arg-type]
        raise ValueError(f"words must be two lists, of {len(source.mean)} and {len(target.mean)} words")


def as_letters(words: Words | None, source: Embedding, target: Embedding) -> Letters | None:
    """`words` as arrays."""
    if words is None:
        return None
    check_words(words, source, target)
    left, right = (side if getattr(side, "ndim", 1) == 2 else spelling.letters(side) for side in words)  # type: ignore[arg-type]
    return jax.device_put((left, right))  # type: ignore[no-any-return]


@functools.partial(stage, static=("k",))
def _rank(source: Embedding, target: Embedding, rows: Array | None, letters: Letters | None, k: int) -> Ranking:
    count = len(source.mean)
    few = rows is not None and 10 * len(rows) < count and count * len(target.mean) > MAX_PAIRS
    head = slice(HEAD_WORDS if few else None)
    x, y = comparable(*((side.mean[head], there(side.mean[head])) for side in (source, target)))
    found = shortlist(x, y, CANDIDATES)
    rows = places = found.rows if rows is None else rows
    width = found.indices.shape[1]
    longer = min(k, len(target.mean)) > width
    if few or longer:
        asked = _of_few(source, target, rows, max(k, width))
        found = found._replace(scores=found.scores.at[rows].set(-jnp.inf, mode="drop"))
        first = Shortlist(rows, *(part[:, :width] for part in asked[1:]))
        found = jax.tree.map(lambda *parts: jnp.concatenate(parts), found, first)
        places = len(x[0]) + jnp.arange(len(rows))
    ranked, aligned = weigh(found, (source, target), letters, k)
    ranked = jax.tree.map(lambda part: part[places], ranked)
    if longer:
        later = jnp.where(jnp.isfinite(asked.scores) & (ranked.indices[:, :1] >= 0), asked.indices, -1)[:, width:]
        padded = (jnp.pad(part, ((0, 0), (0, later.shape[1]))) for part in ranked[1:])
        ranked = Translations(jnp.hstack([ranked.indices, later]), *padded)
    return Ranking(_only(((rows >= 0) & (rows < count))[:, None], ranked), aligned)


def _only(kept: Array, found: Translations) -> Translations:
    return Translations(*(jnp.where(kept, part, none) for part, none in zip(found, (-1, 0, False), strict=True)))


def _of_few(source: Embedding, target: Embedding, rows: Array, k: int) -> Shortlist:
    """The `k` best by CSLS among twice as many nearest, whose hubness takes one pass over the source."""
    flat = by_distance(source.mean.shape[1])
    if flat or 2 * k * len(rows) >= len(target.mean):
        indices, scores = best_targets(source, target, rows, k, "euclidean" if flat else "csls")
    else:
        indices, cosines = best_targets(source, target, rows, 2 * k, "nn")
        hubs = hubness(target.mean[indices.ravel()], source.mean, mask=there(source.mean))
        scores = 2 * cosines - hubs.reshape(cosines.shape) - cosines[:, :CSLS_NEIGHBOURS].mean(axis=1, keepdims=True)
        scores, order = jax.lax.top_k(jnp.where(jnp.isfinite(scores), scores, -jnp.inf), k)
        indices = jnp.take_along_axis(indices, order, axis=1)

    def squared_distances(queries: Array, columns: Array) -> Array:
        ends = [side if flat else unit(side) for side in (queries[:, None], target.mean[columns])]
        return jnp.sum((ends[0] - ends[1]) ** 2, axis=-1)

    gaps = in_blocks(squared_distances, CANDIDATES * source.mean.shape[1], source.mean[rows], indices[:, :CANDIDATES])
    return Shortlist(rows, indices, jnp.where(there(source.mean[rows])[:, None], scores, -jnp.inf), gaps)


def there(vectors: Float[Array, "n d"], dimension: int | None = None) -> Bool[Array, " n"]:
    """Which rows are finite and, in a shared space of many dimensions, have a direction."""
    flat = by_distance(dimension or vectors.shape[1])
    return jnp.isfinite(vectors).all(axis=1) & (flat | jnp.any(vectors != 0, axis=1))


def weigh(found: Shortlist, sides: tuple[Embedding, Embedding], letters: Letters | None, k: int) -> Ranking:
    """The `k` best of each row's candidates, by the geometry and by all else that the mapped `sides` hold."""
    (x, y), listed = (side.mean for side in sides), jnp.isfinite(found.scores)
    flat, eps = by_distance(x.shape[1]), jnp.finfo(x.dtype).eps
    # Where the source is the larger side, few of its rows can have a partner, so more of them are sampled.
    size = min(SAMPLE * max(1, len(x) // len(y)), len(listed))
    sample = listed[:, 0] & (jnp.cumsum(listed[:, 0]) <= size)
    runner_up = min(1, listed.shape[1] - 1)
    spacing = median(found.gaps[:, runner_up], sample & listed[:, runner_up]) + eps**2
    gaps = jnp.where(listed, found.gaps + ROUNDING * spacing, jnp.inf)
    around = confidence.strangers(gaps, sample, x.shape[1])

    # The geometry's log-odds are its scores at a temperature that follows from the noise, as if that were normal.
    mutual = listed[:, 0] & (found.scores[:, 0] >= best_claims(found.scores, found.indices, len(y))[:, 0])
    noise = median(gaps[:, 0], mutual) + eps**2
    if flat:
        # In a crowd, a stranger is often nearer than the partner, so the nearest distances understate the noise.
        noise /= jnp.maximum(1 - 2 * noise / spacing, 0.1)
    freedom = min(x.shape[1], FREEDOM)
    geometry = found.scores * freedom / (2 * noise)

    def rivalry(odds: Array) -> Array:
        return jnp.where(listed, RIVALRY * (odds - best_claims(odds, found.indices, len(y))), 0)

    none = jnp.where(listed[:, :1] & flat, -jnp.inf, ELSEWHERE).astype(x.dtype)
    chances = jax.nn.softmax(jnp.hstack([geometry + rivalry(geometry), none]))[:, :-1]
    describe = _describer(found, chances, sides, letters)
    weights, gain = _agreeing(describe(jnp.arange(len(chances[:SAMPLE]))), chances[:SAMPLE])

    def log_ratios(places: Array) -> Array:
        scores = matmul(describe(places), weights)
        # The later candidates are nearly all wrong, so they show what a wrong one scores.
        wrong = scores[:, scores.shape[1] // 2 :]
        return scores - jax.nn.logsumexp(wrong, axis=1, keepdims=True, b=1 / wrong.shape[1])

    evidence = in_blocks(log_ratios, chances.shape[1] * len(weights) * spelling.LENGTH, jnp.arange(len(chances)))
    lost = rivalry(geometry + evidence)
    scores = geometry + evidence + lost
    partnered = confidence.partner_chances(around, evidence, lost, sample)[:, None]
    # In a cloud of a higher local dimension, the same scores tell candidates apart more surely.
    sharpness = jnp.clip(2 / around.scale, freedom, x.shape[1]) / freedom
    ranked = Translations(found.indices, partnered * jax.nn.softmax(sharpness * scores), lost == 0)
    ranked = _only(listed & (partnered >= HOPELESS), ranked)
    order = jax.lax.top_k(scores, min(k, scores.shape[1]))[1]

    reached = jnp.zeros(len(y), bool).at[found.indices].max(listed).sum(dtype=x.dtype)
    rows = jnp.maximum(jnp.minimum(listed[:, 0].sum(dtype=x.dtype), reached), 1)
    sampled = jnp.clip(sample.sum(dtype=x.dtype), 1, rows)
    ends = [side if flat else unit(side) for side in (x[found.rows[:size]], y[found.indices[:size, 0]])]
    excess = confidence.standing_out(around, sample, sampled)
    excess -= confidence.overfitting(ends[0], ends[1], sample[:size], rows) / around.scale
    return Ranking(
        jax.tree.map(lambda part: jnp.take_along_axis(part, order, axis=1), ranked),
        confidence.aligned_chance(excess, gain / sampled, sampled),
    )


def _describer(
    found: Shortlist, chances: Array, sides: tuple[Embedding, Embedding], letters: Letters | None
) -> Callable[[Int[Array, " b"]], Float[Array, "b k features"]]:
    """A function from places in the shortlist to what their candidates show, apart from the geometry."""
    gaussian = all(side.gaussian for side in sides)
    widths = [dispersions(usable(side)) for side in sides if gaussian]
    if letters is not None:
        known = spelling.learn(letters[0][found.rows[:SAMPLE]], letters[1][found.indices[:SAMPLE]], chances[:SAMPLE])

    def describe(places: Array) -> Array:
        rows, columns = found.rows[places], found.indices[places]
        # The very first ranks differ little in how surely they match.
        rarer = jnp.log((columns + 20).astype(chances.dtype) / (rows[:, None] + 20).astype(chances.dtype)) / 2
        features = [rarer, jnp.abs(rarer), rarer**2 / 2]
        if gaussian:
            features.append(jnp.abs(widths[0][rows, None] - widths[1][columns]))
        if letters is not None:
            counted = jnp.where(places[:, None] < SAMPLE, chances[places], 0)
            features += spelling.features(known, letters[0][rows], letters[1][columns], counted)
        return jnp.stack(features, axis=-1)

    return describe


def _agreeing(features: Float[Array, "n k f"], chances: Float[Array, "n k"]) -> tuple[Float[Array, " f"], Array]:
    """The weights under which the features best predict the geometry's picks, and the log-likelihood that they gain."""
    import optax

    none, adam = jnp.maximum(1 - chances.sum(axis=1), HOPELESS), optax.scale_by_adam()

    def loss(weights: Array) -> Array:
        ratios = chances.shape[1] * jax.nn.softmax(matmul(features, weights))
        return PRECISION / 2 * jnp.sum(weights**2) - jnp.sum(jnp.log(none + jnp.sum(chances * ratios, axis=1)))

    def step(carry: tuple[Array, optax.OptState], rate: Array) -> tuple[tuple[Array, optax.OptState], None]:
        change, state = adam.update(jax.grad(loss)(carry[0]), carry[1])
        return (carry[0] - rate * change, state), None

    zeros = jnp.zeros(features.shape[-1], chances.dtype)
    weights = jax.lax.scan(step, (zeros, adam.init(zeros)), jnp.asarray(LEARNING_RATES, chances.dtype))[0][0]
    return weights, loss(zeros) - loss(weights)
