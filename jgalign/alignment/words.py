"""`align` for vocabularies, where spelling helps a hard pair. This is a host loop over the pure stages."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jgalign.alignment import search
from jgalign.alignment.align import concluded, refined
from jgalign.alignment.config import Config
from jgalign.alignment.paired import fit
from jgalign.alignment.parts import fitted_part
from jgalign.alignment.problem import Dictionary, Problem, prepare
from jgalign.alignment.status import Rule, Status
from jgalign.embedding import Embedding, as_embedding
from jgalign.mapping import Mapping, check_mapping
from jgalign.ops.buckets import bucket, padded_to
from jgalign.ops.compiling import stage
from jgalign.ops.control import traced
from jgalign.ops.neighbours import nearest_neighbours
from jgalign.ops.promotion import usual_promotion
from jgalign.retrieval.ranking import check_words, rank
from jgalign.settings import Progress, silent
from jgalign.text.spelling import letters, signatures

# Two words are a guess if the cosine of their letter pairs is this high, and neither has a liker one.
ALIKE = 0.65
# What begins with a letter and has no digit. Numbers are often only ids.
WORD = re.compile(r"[^\W\d_]\D*")
# Component starts that are told the guesses.
GUIDED_STARTS = 2
# A hard pair's map is fitted to so many translations a word, so many times.
FEEDBACK_PARTNERS, FEEDBACK_ROUNDS = 3, 3

Vocabularies = tuple[Sequence[str], Sequence[str]]
# Source rows, target rows and weights.
Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]


class WordResult(NamedTuple):
    """A `Result`, and which rows of each side took part. The verdict is on those."""

    mapping: Mapping
    status: Status
    source_mask: Bool[np.ndarray, " n"]
    target_mask: Bool[np.ndarray, " m"]


@usual_promotion
def align_words(
    key: PRNGKeyArray,
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    words: Vocabularies,
    config: Config | None = None,
    *,
    dictionary: ArrayLike | None = None,
    initial: Mapping | None = None,
    progress: Progress = silent,
    searched: Callable[[search.State], None] = silent,
) -> WordResult:
    """`align_with_progress`, with each side's `words`. This is what the command runs. It cannot be traced.

    An easy pair gets the same result as without them. Where the transport starts fail, words that are spelled alike
    guide the next ones. If those show that part of a side is a copy of the other, the rest is tried without it.
    A hard pair's map is at last fitted to the translations that `rank_translations` finds.

    >>> x = jax.random.normal(jax.random.key(0), (200, 2))
    >>> names = [f"item {row}" for row in range(200)]
    >>> align_words(jax.random.key(1), x, -x, (names, names)).status.verdict
    'aligned'
    """
    config = Config() if config is None else config
    sides = as_embedding(source, "source"), as_embedding(target, "target")
    check_words(words, *sides)
    if initial is not None:
        check_mapping(initial, "initial")
    whole = problem = prepare(*sides, config, dictionary=dictionary, padded=True)
    if traced((key, problem, initial)):
        raise TypeError("align_words reads words on the host; under jit or vmap, use align")
    counts = len(words[0]), len(words[1])
    masks = everything = [np.ones(count, bool) for count in counts]
    plan = search.schedule(problem, initial, None, counts)
    cheap = len(plan.slots.kind) - search.costly_starts(problem, counts)  # type: ignore[arg-type]
    state = first = search.run(key, problem, plan, progress, until=cheap)
    view, extra = problem, 0
    # Once with all rows, and once more if a part of them has to go.
    for _ in range(2 * (cheap < len(first.contrasts) and not first.status.aligned)):
        if (pairs := _guesses(problem, words)) is None:
            break
        view = problem._replace(dictionary=pairs)
        state = search.run(key, view, search.guided(view, GUIDED_STARTS), progress)
        extra += int(state.starts)
        if state.status.rule != Rule.PARTIAL or masks is not everything:
            break
        side = int(state.status.target_share < state.status.source_share)
        masks = everything.copy()
        masks[side] = ~np.asarray(fitted_part(state.mapping, problem, side))[: counts[side]]
        problem = prepare(
            *sides, config, dictionary=dictionary, source_mask=masks[0], target_mask=masks[1], padded=True
        )
    if not state.status.aligned:
        state, view, problem, masks = search.run(key, whole, plan, progress, first), whole, whole, everything
    searched(state)
    progress("refinement", 0, 1)
    mapping, (chosen, hard) = refined(key, state, view), search.outcome(state, view)
    if hard and search.costly_starts(problem, counts) and not config.orthogonal:
        # Known pairs that the search has found to be wrong stay out.
        known = chosen.dictionary if view is whole else problem.dictionary
        mapping = _fed_back(mapping, chosen._replace(dictionary=known), words)
    starts = np.int32(extra + (state if view is whole else first).starts)
    return WordResult(*concluded(key, mapping, problem, starts, progress), *masks)


def _guesses(problem: Problem, words: Vocabularies) -> Dictionary | None:
    """The problem's known pairs, and frequent words that are spelled alike."""
    heads = [
        np.array(
            [
                row
                for row in np.flatnonzero(cloud.present)[: 2 * problem.config.search_words]
                if WORD.fullmatch(side[row])
            ]
        )
        for cloud, side in zip(problem[:2], words, strict=True)
    ]
    pairs = np.empty((0, 2), np.int32)
    if all(map(len, heads)):
        bits = (signatures([side[row] for row in head]).T.copy() for side, head in zip(words, heads, strict=True))
        size = bucket(max(map(len, heads)))
        partners = np.asarray(_alike(*(padded_to(np.unpackbits(side.view(np.uint8), axis=1), size) for side in bits)))
        pairs = np.column_stack([heads[0][np.flatnonzero(partners >= 0)], heads[1][partners[partners >= 0]]])
    if problem.dictionary is not None:
        rows, columns, known = jax.device_get(problem.dictionary)
        pairs = np.concatenate([np.column_stack([rows, columns])[known], pairs])
    size = bucket(max(len(pairs), problem.config.start_words))
    parts = *pairs.astype(np.int32).T, np.ones(len(pairs), bool)
    return Dictionary(*jax.device_put([padded_to(part, size) for part in parts])) if len(pairs) else None


@stage
def _alike(source: Int[Array, "n bits"], target: Int[Array, "n bits"]) -> Int[Array, " n"]:
    x, y = source.astype("float32"), target.astype("float32")
    (partners, scores), back = nearest_neighbours(x, y), nearest_neighbours(y, x).indices[:, 0]
    mutual = back[partners[:, 0]] == jnp.arange(len(x))
    return jnp.where(mutual & (scores[:, 0] >= ALIKE), partners[:, 0], -1)


def _fed_back(mapping: Mapping, problem: Problem, words: Vocabularies) -> Mapping:
    """The map fitted to the guesses, and to both sides' likely translations by their chances.

    A word that both sides have may be untranslated text, which would pull the map further onto itself at each round.
    So such a pair keeps the chance that it has under the first map.
    """
    raw = [np.asarray(cloud.embedding.mean) for cloud in problem[:2]]
    heads = [np.asarray(cloud.head(2 * problem.config.refine_words)) for cloud in problem[:2]]
    names = [np.array([*side, ""], object) for side in words]
    spelled = [letters(side.take(head, mode="clip").tolist()) for side, head in zip(names, heads, strict=True)]

    def translations(way: int) -> Pairs:
        mapped = [space.apply(side[head]) for space, side, head in zip(mapping, raw, heads, strict=True)]
        (first, second), (left, right), (own, other) = mapped[::way], spelled[::way], heads[::way]
        found = rank(first, second, k=FEEDBACK_PARTNERS, words=(left, right)).if_aligned
        rows, columns = [np.repeat(own, found.indices.shape[1]), other[np.ravel(found.indices)]][::way]
        return rows, columns, np.ravel(found.confidence)

    def only(pairs: Pairs, *, same: bool) -> Pairs:
        rows, columns, weights = pairs
        equal = names[0].take(rows, mode="clip") == names[1].take(columns, mode="clip")
        return rows, columns, weights * (equal == same)

    fixed = [] if (guesses := _guesses(problem, words)) is None else [only(jax.device_get(guesses), same=False)]
    for done in range(FEEDBACK_ROUNDS):
        found = [translations(way) for way in (1, -1)]
        fixed += [only(pairs, same=True) for pairs in found if not done]
        found = [only(pairs, same=False) for pairs in found]
        rows, columns, weights = map(np.concatenate, zip(*fixed, *found, strict=True))
        used = weights > 0
        mapping = fit(raw[0][rows[used]], raw[1][columns[used]], weights[used]) if used.any() else mapping
    return mapping
