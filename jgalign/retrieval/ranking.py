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
from jgalign.evaluation.retrieval import check_one_space, checked_rows, dispersions, translate
from jgalign.ops.compiling import stage
from jgalign.ops.neighbours import CSLS_NEIGHBOURS, Neighbours, by_distance, hubness, in_blocks
from jgalign.ops.normalise import unit
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.retrieval import spelling
from jgalign.retrieval.shortlist import (
    CANDIDATES,
    SAMPLE,
    Odds,
    Shortlist,
    Side,
    best_claims,
    comparable,
    odds,
    shortlist,
)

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
        confidence: The chance that each is right, if the spaces are aligned. The rest of 1 is the chance that none is.
        mutual: Whether no other word wants that translation more.
    """

    indices: Int[Array, "n k"]
    confidence: Float[Array, "n k"]
    mutual: Bool[Array, "n k"]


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
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    check_one_space(source, target)
    asked = None if rows is None else checked_rows(rows, len(source.mean), "rows")
    sides = jax.lax.stop_gradient((source, target))
    found: Translations = _rank(*sides, asked, as_letters(words, source, target), k)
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
def _rank(source: Embedding, target: Embedding, rows: Array | None, letters: Letters | None, k: int) -> Translations:
    count, flat = len(source.mean), by_distance(source.mean.shape[1])
    few = rows is not None and 10 * len(rows) < count and count * len(target.mean) > MAX_PAIRS
    head = slice(HEAD_WORDS if few else None)
    x, y = comparable(*((side.mean[head], there(side.mean[head])) for side in (source, target)))
    found, places = shortlist(x, y, max(k, CANDIDATES)), rows
    if few and rows is not None:
        indices, scores = _of_few(source, target, rows, found.indices.shape[1])
        ends = [side if flat else unit(side) for side in (source.mean[rows], target.mean[indices[:, 0]])]
        scores = jnp.where(there(source.mean[rows])[:, None], scores, -jnp.inf)
        asked = Shortlist(rows, indices, scores, jnp.sum((ends[0] - ends[1]) ** 2, axis=1))
        found = found._replace(scores=found.scores.at[rows].set(-jnp.inf, mode="drop"))
        found = jax.tree.map(lambda *parts: jnp.concatenate(parts), found, asked)
        places = len(x[0]) + jnp.arange(len(rows))
    ranked = weigh(found, y, (source, target), letters, k)
    if rows is None or places is None:
        return ranked
    inside = ((rows >= 0) & (rows < count))[:, None]
    return Translations(
        *(jnp.where(inside, part[places], none) for part, none in zip(ranked, (-1, 0, False), strict=True))
    )


def _of_few(source: Embedding, target: Embedding, rows: Array, k: int) -> Neighbours:
    """The `k` best by CSLS among twice as many nearest, whose hubness takes one pass over the source."""
    flat = by_distance(source.mean.shape[1])
    if flat or 2 * k * len(rows) >= len(target.mean):
        return translate(source, target, rows, k, "euclidean" if flat else "csls")
    indices, cosines = translate(source, target, rows, 2 * k, "nn")
    hubs = hubness(target.mean[indices.ravel()], source.mean, mask=there(source.mean))
    scores = 2 * cosines - hubs.reshape(cosines.shape) - cosines[:, :CSLS_NEIGHBOURS].mean(axis=1, keepdims=True)
    scores, order = jax.lax.top_k(jnp.where(jnp.isfinite(scores), scores, -jnp.inf), k)
    return Neighbours(jnp.take_along_axis(indices, order, axis=1), scores)


def there(vectors: Float[Array, "n d"], dimension: int | None = None) -> Bool[Array, " n"]:
    """Which rows are finite and, in a shared space of many dimensions, have a direction."""
    flat = by_distance(dimension or vectors.shape[1])
    return jnp.isfinite(vectors).all(axis=1) & (flat | jnp.any(vectors != 0, axis=1))


def weigh(
    found: Shortlist, target: Side, sides: tuple[Embedding, Embedding], letters: Letters | None, k: int
) -> Translations:
    """The `k` best of each row's candidates, by the geometry and by all else that the mapped `sides` hold."""
    targets = len(sides[1].mean)
    geometry = odds(found, target, targets)
    chances = _chances(geometry, found.indices, targets)[0]
    describe = _describer(found, chances, sides, letters)
    weights = _agreeing(describe(jnp.arange(len(chances[:SAMPLE]))), chances[:SAMPLE])

    def evidence(places: Array) -> Array:
        scores = matmul(describe(places), weights)
        # The later candidates are nearly all wrong, so they show what a wrong one scores.
        wrong = scores[:, min(scores.shape[1], CANDIDATES) // 2 : CANDIDATES]
        return scores - jax.nn.logsumexp(wrong, axis=1, keepdims=True, b=1 / wrong.shape[1])

    width = chances.shape[1] * len(weights) * spelling.LENGTH
    both = geometry._replace(candidates=geometry.candidates + in_blocks(evidence, width, jnp.arange(len(chances))))
    chances, scores, mutual = _chances(both, found.indices, targets)
    scores, order = jax.lax.top_k(scores, min(k, chances.shape[1]))
    kept = jnp.isfinite(scores) & (chances.sum(axis=1, keepdims=True) >= HOPELESS)
    parts = zip((found.indices, chances, mutual), (-1, 0, False), strict=True)
    return Translations(*(jnp.where(kept, jnp.take_along_axis(part, order, axis=1), none) for part, none in parts))


def _chances(given: Odds, indices: Array, targets: int) -> tuple[Array, Array, Array]:
    """Each candidate's chance and log-odds once rivals are heard, and whether it has no stronger one."""
    best = best_claims(given.candidates, indices, targets)
    scores = jnp.where(jnp.isfinite(given.candidates), given.candidates + RIVALRY * (given.candidates - best), -jnp.inf)
    return jax.nn.softmax(jnp.column_stack([scores, given.none]))[:, :-1], scores, given.candidates >= best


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


def _agreeing(features: Float[Array, "n k f"], chances: Float[Array, "n k"]) -> Float[Array, " f"]:
    """The weights under which the features most probably pick the candidate that the geometry picks."""
    import optax

    features, chances = features[:, :CANDIDATES], chances[:, :CANDIDATES]
    none, adam = jnp.maximum(1 - chances.sum(axis=1), HOPELESS), optax.scale_by_adam()

    def loss(weights: Array) -> Array:
        ratios = chances.shape[1] * jax.nn.softmax(matmul(features, weights))
        return PRECISION / 2 * jnp.sum(weights**2) - jnp.sum(jnp.log(none + jnp.sum(chances * ratios, axis=1)))

    def step(carry: tuple[Array, optax.OptState], rate: Array) -> tuple[tuple[Array, optax.OptState], None]:
        change, state = adam.update(jax.grad(loss)(carry[0]), carry[1])
        return (carry[0] - rate * change, state), None

    zeros = jnp.zeros(features.shape[-1], chances.dtype)
    return jax.lax.scan(step, (zeros, adam.init(zeros)), jnp.asarray(LEARNING_RATES, chances.dtype))[0][0]
