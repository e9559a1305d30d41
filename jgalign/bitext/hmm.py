"""The HMM of Vogel, Ney and Tillmann (1996): a word's position depends on the jump from the one before.

The hidden state is called a place: place 0 lies before the sentence, and place i + 1 is position i. A word that is
aligned to the null word keeps the previous word's place (Och and Ney 2003).
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.bitext.scores import NULL, Posterior, Scores, places, reweighted
from jgalign.ops.control import scan, varying_like
from jgalign.ops.promotion import usual_promotion
from jgalign.settings import Scalar

# Longer jumps than this share one weight each way.
REACH = 12
WIDTHS = 2 * REACH + 1
# The rows of the weights: jumps inside the sentence, into it, and from the last place to its end.
INNER, FIRST, LAST = range(3)
INITIAL_DECAY = 1.5
# A sentence longer than MAX_DENSE has its transitions computed in blocks of BLOCK positions. BLOCK must be >= REACH.
MAX_DENSE, BLOCK = 256, 16
# The index of a zero that is appended to the flattened weights.
NO_JUMP = 3 * WIDTHS

# The weights of all jumps, or their indices into the flattened weights; see `_arriving`.
Moves = tuple[Array, ...]


@usual_promotion
def init() -> Float[Array, "3 widths"]:
    """Weights for jumps from -REACH to REACH that favour a step of one forward."""
    return jnp.tile((1.0 + jnp.abs(jnp.arange(-REACH, REACH + 1) - 1)) ** -INITIAL_DECAY, (3, 1))


@jax.jit
@usual_promotion
def forward_backward(jumps: Float[Array, "3 widths"], scores: Scores, null_rate: Scalar) -> Posterior:
    """Posteriors and the log-likelihood, differentiable in all numbers given.

    >>> scores = Scores(jnp.array([[0.9, 0.1], [0.2, 0.8]]), jnp.full(2, 0.01), jnp.array(2), jnp.array(2))
    >>> forward_backward(init(), scores, 0.1).links.argmax(axis=1).tolist()
    [0, 1]
    """
    kinds = (_block_kinds if len(scores.position_mask) > MAX_DENSE else _dense_kinds)(len(scores.position_mask))
    moves, leaving, ending = _chain(jumps, kinds, scores, null_rate)
    emissions, staying = _masked(scores, null_rate)
    dtype = emissions.dtype

    def forward(place: Array, word: tuple[Array, Array]) -> tuple[Array, tuple[Array, ...]]:
        emission, stay = word
        departing = place * leaving
        arriving = _arriving(moves, departing)
        place = _after_start(arriving * emission) + place * stay
        total = jnp.maximum(place.sum(axis=0), jnp.finfo(dtype).tiny ** 0.5)
        return place / total, (departing, arriving, total)

    def backward(
        carry: tuple[Array, Moves, Array], word: tuple[Array, ...]
    ) -> tuple[tuple[Array, Moves, Array], Array]:
        (future, taken, departed), (emission, stay, departing, arriving, total) = carry, word
        entering = emission * future[1:] / total
        taking, onward = _back(moves, departing, entering)
        taken = jax.tree.map(jnp.add, taken, taking)
        return (onward * leaving + future * (stay / total), taken, departed + departing * onward), arriving * entering

    start = jnp.zeros_like(leaving).at[0].set(1)
    trail: tuple[Array, ...]
    place, trail = scan(forward, start, (emissions, staying))
    ends = jnp.maximum(jnp.sum(place * ending, axis=0), jnp.finfo(dtype).tiny ** 0.5)
    carry = ending / ends, jax.tree.map(jnp.zeros_like, moves), jnp.zeros_like(leaving)
    words = emissions, staying, *trail
    (_, taken, departed), links = scan(backward, carry, words, reverse=True)

    offered = _back(moves, departed * leaving / (1 - null_rate), scores.position_mask.astype(dtype))[0]
    last = _last_kinds(scores)
    counted = jnp.stack([place * ending / ends, ending / jumps.ravel()[last]]) * (scores.words > 0)
    values = jnp.stack([_flat(taken, counted[0]) * _flat(moves, jnp.ones_like(ending)), _flat(offered, counted[1])])
    statistics = jax.ops.segment_sum(values.T, _flat(kinds, last), jumps.size).T.reshape(2, *jumps.shape)
    return Posterior(links, jnp.where(scores.words > 0, jnp.log(trail[-1]).sum(axis=0) + jnp.log(ends), 0), statistics)


@jax.jit
@usual_promotion
def viterbi(jumps: Float[Array, "3 widths"], scores: Scores, null_rate: Scalar) -> Int[Array, " words *batch"]:
    """Each word's position on the likeliest path, or -1 for the null word and for padding."""
    (moves,), leaving, ending = jax.tree.map(
        jnp.log, _chain(jumps, _dense_kinds(scores.emissions.shape[1]), scores, null_rate)
    )
    emissions, staying = map(jnp.log, _masked(scores, null_rate))
    spread = moves.reshape(moves.shape + (1,) * scores.words.ndim)

    def forward(best: Array, word: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        emission, stay = word
        moved = _after_start(jnp.max((best + leaving)[:, None] + spread, axis=0) + emission, -jnp.inf)
        after = jnp.maximum(moved, best + stay)
        return after - after.max(axis=0), (best, moved > best + stay)

    def backward(place: Array, word: tuple[Array, Array]) -> tuple[Array, Array]:
        best, moved = word
        moved = jnp.take_along_axis(moved, place[None], axis=0)[0]
        before = jnp.argmax(best + leaving + moves[:, place - 1], axis=0)
        return jnp.where(moved, before, place), jnp.where(moved, place - 1, NULL)

    best, trail = scan(forward, jnp.full_like(leaving, -jnp.inf).at[0].set(0), (emissions, staying))
    return scan(backward, jnp.argmax(best + ending, axis=0), trail, reverse=True)[1]


update = reweighted


def _dense_kinds(positions: int) -> Moves:
    """For each place and position, the index of that jump's weight in the flattened weights."""
    place = jnp.arange(positions + 1)[:, None]
    return (jnp.where(place == 0, FIRST, INNER) * WIDTHS + _column(jnp.arange(positions) + 1 - place),)


def _block_kinds(positions: int) -> Moves:
    """The weights' indices for jumps from place 0, from a block or its two neighbours, and between distant blocks."""
    blocks = jnp.arange(-(-positions // BLOCK))
    apart = blocks - blocks[:, None]
    return (
        FIRST * WIDTHS + _column(jnp.arange(positions) + 1),
        INNER * WIDTHS + _column(jnp.arange(BLOCK) + BLOCK - jnp.arange(3 * BLOCK)[:, None]),
        jnp.where(jnp.abs(apart) > 1, INNER * WIDTHS + _column(apart * BLOCK), NO_JUMP),
    )


def _arriving(moves: Moves, departing: Float[Array, " places *batch"]) -> Float[Array, " positions *batch"]:
    """The probability mass that jumps to each position. Long jumps share a weight, so distant blocks are summed."""
    if len(moves) == 1:
        return _product("mi,m...->i...", moves[0], departing)
    (first, near, far), batch = moves, departing.shape[1:]
    padding = [(BLOCK, (len(far) + 1) * BLOCK - len(first))] + [(0, 0)] * len(batch)
    blocks = jnp.pad(departing[1:], padding).reshape(-1, BLOCK, *batch)
    arriving = _product("mi,bm...->bi...", near, jnp.concatenate([blocks[:-2], blocks[1:-1], blocks[2:]], axis=1))
    arriving += _product("ab,a...->b...", far, blocks[1:-1].sum(axis=1))[:, None]
    return arriving.reshape(-1, *batch)[: len(first)] + first.reshape(-1, *[1] * len(batch)) * departing[0]


def _back(moves: Moves, departing: Array, entering: Array) -> tuple[Moves, Array]:
    """The transpose of `_arriving`: departing times entering summed for each weight, and each place's backward mass."""
    moves, departing, entering = varying_like((moves, departing, entering), ())
    found: tuple[Moves, Array] = jax.vjp(_arriving, moves, departing)[1](entering)
    return found


def _flat(moves: Moves, last: Array) -> Array:
    return jnp.concatenate([part.ravel() for part in (*moves, last)])


def _last_kinds(scores: Scores) -> Array:
    return LAST * WIDTHS + _column(scores.positions + 1 - places(scores.emissions.shape[1] + 1, scores.positions))


def _column(width: Array) -> Array:
    return jnp.clip(width, -REACH, REACH) + REACH


def _chain(jumps: Array, kinds: Moves, scores: Scores, null_rate: Scalar) -> tuple[Moves, Array, Array]:
    """The weights of all jumps, each place's factor that normalises them, and the chance of ending at each place.

    Only the last two depend on the sentence, so one matrix product steps a whole batch.
    """
    weights, valid = jnp.pad(jumps.astype(scores.emissions.dtype).ravel(), (0, 1)), scores.position_mask
    moves, allowed = tuple(weights[part] for part in kinds), valid.astype(weights.dtype)
    offered = _back(moves, _after_start(allowed), allowed)[1]
    ending = weights[_last_kinds(scores)] * _after_start(valid, True)
    return moves, (1 - null_rate) / jnp.where(offered > 0, offered, 1), ending / ending.sum(axis=0)


def _masked(scores: Scores, null_rate: Scalar) -> tuple[Array, Array]:
    """The emissions and the weights of the null word. A word that is padding keeps its place with probability 1."""
    return jnp.where(scores.cell_mask, scores.emissions, 0), jnp.where(scores.word_mask, null_rate * scores.null, 1)


def _after_start(values: Array, fill: float = 0) -> Array:
    return jnp.concatenate([jnp.full_like(values[:1], fill), values])


def _product(axes: str, left: Array, right: Array) -> Array:
    return jnp.einsum(axes, left, right, precision=jax.lax.Precision.HIGHEST)
