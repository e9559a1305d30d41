"""Translations ranked by all that two vocabularies hold, each with the chance that it is right."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from jgalign.embedding import Embedding, as_embedding
from jgalign.ops.compiling import stage
from jgalign.ops.control import fetched
from jgalign.ops.normalise import unit
from jgalign.ops.promotion import usual_promotion
from jgalign.retrieval import confidence, spelling
from jgalign.retrieval.covariances import gaussian_sides, has_gaussian, have_factors
from jgalign.retrieval.criteria import check_one_space, checked_rows, searched_sides
from jgalign.retrieval.odds import MAX_FREEDOM, SAMPLE, Letters, log_odds
from jgalign.retrieval.shortlist import Shortlist, shortlist
from jgalign.retrieval.sides import MatchCriterion, has_vector, match_criterion

# A row has no partner if the chance that any of its candidates is right is under this.
MIN_CHANCE = 0.001
# With more pairs than `MAX_PAIRS`, and under this share of the source asked for, the model is fitted to the first
# `HEAD_WORDS` rows of each side. Only those rows and the asked ones then compete for a translation.
MAX_PAIRS, MAX_ASKED_SHARE, HEAD_WORDS = 25_000**2, 0.1, 10_000

# Each side's words, or `spelling.letters` of them.
Words = tuple[Sequence[str] | ArrayLike, Sequence[str] | ArrayLike]


class Translations(NamedTuple):
    """For each word, its likeliest translations, the best first.

    Attributes:
        indices: Their rows in the target, or -1 for no partner.
        confidence: The chance that each is right. The rest of 1 is the chance that none is, because the word has no
            partner or because the spaces are not aligned. Translations past the first 30 have 0.
        mutual: Whether no other word gives that translation higher log-odds.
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
    criterion: MatchCriterion | None = None,
) -> Translations:
    """The `k` best translations of some `rows` of the source, or of all. Both sides are whole, mapped vocabularies.

    This is pure, and no gradient passes into it. `words` are each side's words or, inside compiled code, the arrays
    that `retrieval.spelling.letters` makes of them. `criterion` finds the candidates. It is "csls" or "euclidean",
    and by default "euclidean" in up to 8 dimensions. If both sides have a `factor`, it compares their covariances too.

    >>> x = jax.random.normal(jax.random.key(0), (100, 12))
    >>> found = rank_translations(x, x[:0:-1], jnp.array([0, 1]))
    >>> found.indices.tolist(), found.confidence.round(2).tolist()
    ([[-1], [98]], [[0.0], [1.0]])
    """
    return rank(source, target, rows, k, words=words, criterion=criterion).translations


@usual_promotion
def rank(
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    rows: Int[Array | np.ndarray, " n"] | None = None,
    k: int = 1,
    *,
    words: Words | None = None,
    criterion: MatchCriterion | None = None,
) -> Ranking:
    """`rank_translations`, with the chance that the spaces are aligned kept apart."""
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    check_one_space(source, target)
    criterion = match_criterion(criterion, source.mean.shape[1])
    asked = None if rows is None else checked_rows(rows, len(source.mean), "rows")
    sides = jax.lax.stop_gradient((source, target))
    found: Ranking = _rank(*sides, asked, as_letters(words, source, target), k, criterion)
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


@functools.partial(stage, static=("k", "criterion"))
def _rank(
    source: Embedding, target: Embedding, rows: Array | None, letters: Letters | None, k: int, criterion: MatchCriterion
) -> Ranking:
    covariance_rank = None
    if have_factors(source, target):
        present = _present_gaussians(source, criterion), _present_gaussians(target, criterion)
        x, y, (source, target), covariance_rank = gaussian_sides(source, target, present, criterion)
    else:
        x, y = searched_sides(source, target, criterion)
    sources, targets = len(source.mean), len(target.mean)
    few = rows is not None and len(rows) < MAX_ASKED_SHARE * sources and sources * targets > MAX_PAIRS
    head = slice(HEAD_WORDS if few else None)
    found = shortlist(x.take(head), y.take(head), criterion)
    rows = found.rows if rows is None else rows
    width = found.indices.shape[1]
    long_list = min(k, targets) > width
    places = rows
    if few or long_list:
        # The asked rows are searched again, among all targets and as deep as `k`. They replace their first entries.
        # Proving all 30 places costs many times more than proving the first, and ranks words no better.
        asked = shortlist(x, y, criterion, rows, max(k, width), exact=k if long_list else 1)
        places = len(found.rows) + jnp.arange(len(rows))
        found = found._replace(scores=found.scores.at[rows].set(-jnp.inf, mode="drop"))
        first = Shortlist(rows, *(part[:, :width] for part in asked[1:]))
        found = jax.tree.map(lambda *parts: jnp.concatenate(parts), found, first)
    ranked, aligned = weigh(found, (source, target), letters, k, criterion, covariance_rank)
    ranked = jax.tree.map(lambda part: part[places], ranked)
    if long_list:
        later = jnp.where(jnp.isfinite(asked.scores) & (ranked.indices[:, :1] >= 0), asked.indices, -1)[:, width:]
        padded = (jnp.pad(part, ((0, 0), (0, later.shape[1]))) for part in ranked[1:])
        ranked = Translations(jnp.hstack([ranked.indices, later]), *padded)
    return Ranking(_only(((rows >= 0) & (rows < sources))[:, None], ranked), aligned)


def _present_gaussians(side: Embedding, criterion: MatchCriterion) -> Bool[Array, " n"]:
    """The rows that have a Gaussian. Under CSLS a zero mean marks an absent row, unless all the means are zero."""
    return has_gaussian(side) & (has_vector(side.mean, criterion) | jnp.all(side.mean == 0))


def _only(kept: Array, found: Translations) -> Translations:
    """`found`, with no translation wherever `kept` is false."""
    return Translations(*(jnp.where(kept, part, none) for part, none in zip(found, (-1, 0, False), strict=True)))


def weigh(
    found: Shortlist,
    sides: tuple[Embedding, Embedding],
    letters: Letters | None,
    k: int,
    criterion: MatchCriterion,
    covariance_rank: Float[Array, ""] | None = None,
) -> Ranking:
    """The `k` best of each row's candidates by their log-odds, with their confidence. The `sides` are mapped.

    `covariance_rank` is `GaussianSides.rank`, if the candidates are Gaussians.
    """
    (x, y), listed = (side.mean for side in sides), jnp.isfinite(found.scores)
    # Where the source is the larger side, few of its rows can have a partner, so more of them are sampled.
    size = min(SAMPLE * max(1, len(x) // len(y)), len(listed))
    sample = listed[:, 0] & (jnp.cumsum(listed[:, 0]) <= size)
    odds = log_odds(found, sides, letters, sample, criterion)

    around = confidence.strangers(odds.gaps, sample, x.shape[1])
    partnered = confidence.partner_chances(around, odds.evidence, odds.rivalry, sample)[:, None]
    # In a cloud of a higher local dimension, the same scores tell candidates apart more surely.
    freedom = min(x.shape[1], MAX_FREEDOM)
    sharpness = jnp.clip(2 / around.scale, freedom, x.shape[1]) / freedom
    ranked = Translations(found.indices, partnered * jax.nn.softmax(sharpness * odds.total), odds.rivalry == 0)
    ranked = _only(listed & (partnered >= MIN_CHANCE), ranked)
    order = jax.lax.top_k(odds.total, min(k, listed.shape[1]))[1]

    # No more rows can be paired than there are targets on the shortlist.
    reached = jnp.zeros(len(y), bool).at[found.indices].max(listed).sum(dtype=x.dtype)
    pairable = jnp.maximum(jnp.minimum(listed[:, 0].sum(dtype=x.dtype), reached), 1)
    sampled = jnp.clip(sample.sum(dtype=x.dtype), 1, pairable)
    words, partners = x[found.rows[:size]], y[found.indices[:size, 0]]
    if criterion == "csls":
        words, partners = unit(words), unit(partners)
    overfitting = confidence.overfitting(words, partners, sample[:size], pairable)
    if covariance_rank is not None:
        # The map may have been fitted to these covariances, each of which is worth as many vectors as its rank.
        fitted = confidence.largest_overfitting(x.shape[1], pairable * jnp.maximum(covariance_rank, 1))
        overfitting = jnp.where(covariance_rank > 0, fitted, overfitting)
    excess = confidence.standing_out(around, sample, sampled) - overfitting / around.scale
    return Ranking(
        jax.tree.map(lambda part: jnp.take_along_axis(part, order, axis=1), ranked),
        confidence.aligned_chance(excess, odds.gain / sampled, sampled),
    )
