"""A trained model's probabilities for the words of any text. Nothing is cached, so memory stays flat."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jgalign.bitext.batches import cell_keys, keys_of, numbered, pair_keys, split_keys
from jgalign.bitext.config import Config
from jgalign.bitext.model import Batch, Counts, State, next_positions
from jgalign.bitext.shapes import padded_table, resized
from jgalign.bitext.table import Emitted, Given, Side, Table, margins, null_translation, probabilities
from jgalign.bitext.text import Bitext, Sentences
from jgalign.bitext.training import Trained
from jgalign.ops.compiling import stage
from jgalign.ops.promotion import usual_promotion
from jgalign.text import spelling
from jgalign.text.words import plain_spelling, split_form

# Sides count as swapped if each gains this much log-likelihood in the other language, plus 0.5 for each token.
SWAP_EVIDENCE = 3.0
SWAPPED = "the text's sides are swapped: its source is in the model's target language; swap them"


class Way(NamedTuple):
    """One direction's three `margins`, and its null word's translations."""

    given: Given
    emitted: Emitted
    groups: Array
    null: Array


class Lookup:
    """A model with its per-word totals precomputed, so that any pair of words can be scored.

    A word that the model lacks takes the row of another spelling of it, or of a form that contains it, such as l'homme.
    Failing that, it takes a stand-in row with no counts. There is one for each known prefix, and one for all others.
    """

    def __init__(self, trained: Trained) -> None:
        self.config, own = trained.config, jax.device_get(trained.table)
        self.rows = [_word_rows(words, side.counts) for words, side in zip(trained.words, own[:2], strict=True)]
        self.stand_ins = [
            {
                word.casefold()[: self.config.prefix]: len(words) + n
                for word, n in zip(words, side.prefixes.tolist(), strict=True)
            }
            for words, side in zip(trained.words, own[:2], strict=True)
        ]
        self.sides = source, target = [_with_stand_ins(side) for side in (own.source, own.target)]
        table = padded_table(own._replace(source=source, target=target))
        ways, self.positions = _summed(resized(trained.counts, table), trained.positions, table, self.config)
        self.ways: list[Way] = jax.device_get(ways)
        self.keys, self.prior, self.counts = keys_of(own), own.prior, jax.device_get(trained.counts.pairs)
        self.groups, self.group_keys = own.groups, np.empty(own.groups.max() + 1, np.int64)
        self.group_keys[own.groups] = pair_keys(source.prefixes[source.words], target.prefixes[target.words])

    def swapped(self, text: Bitext) -> bool:
        """Whether each side of a text is far likelier in the model's other language."""

        def log_likelihood(side: Sentences, language: int) -> float:
            counts = self.sides[language].counts[[self.rows[language].get(word, -1) for word in side.words]]
            known = counts / self.sides[language].counts.sum(dtype=float)
            return float(side.counts() @ np.log(known + 0.5 / self.sides[0].counts.sum(dtype=float)))

        gains = [log_likelihood(side, 1 - place) - log_likelihood(side, place) for place, side in enumerate(text)]
        return all(gain > SWAP_EVIDENCE + len(side.tokens) / 2 for gain, side in zip(gains, text, strict=True))

    def for_text(self, text: Bitext) -> Callable[[Batch], tuple[State, Batch]]:
        """The text's `Localiser`: it gives a batch a state with only the batch's word pairs, and indices into that."""
        # With the text's words sorted by their rows in the model, a batch's keys ascend, which speeds up the search.
        rows = [self._rows(side.words, language) for language, side in enumerate(text)]
        orders = [np.argsort(each, kind="stable") for each in rows]
        ranks, rows = [order.argsort() for order in orders], [each[o] for each, o in zip(rows, orders, strict=True)]
        signatures = [
            spelling.signatures(side.words)[:, order].copy() for side, order in zip(text, orders, strict=True)
        ]

        def localised(batch: Batch) -> tuple[State, Batch]:
            tokens = ranks[0][np.asarray(batch.source)], ranks[1][np.asarray(batch.target)]
            wanted, real = cell_keys(batch._replace(source=tokens[0], target=tokens[1]))
            distinct, places = numbered(wanted)
            source_words, target_words = split_keys(distinct)
            cells = np.zeros(real.shape, np.int32)
            cells[real] = places
            likeness = spelling.likeness(signatures[0], signatures[1], source_words, target_words)
            size = 1 << (real.size - 1).bit_length()
            translation = self._translation(rows[0][source_words], rows[1][target_words], likeness, size)
            # The null word's probabilities are listed by token, so each token's word becomes its own index.
            forward, reverse = self.ways
            null = forward.null[rows[1][tokens[1].ravel()]], reverse.null[rows[0][tokens[0].ravel()]]
            source, target = (np.arange(side.size, dtype=np.int32).reshape(side.shape) for side in tokens)
            local = State(translation, null, self.positions)
            return local, batch._replace(cells=cells, source=source, target=target)  # type: ignore[arg-type]

        return localised

    def _translation(self, source: np.ndarray, target: np.ndarray, likeness: np.ndarray, size: int) -> jax.Array:
        """`State.translation` for pairs of rows, which need not be in the table, padded to `size`."""
        pairs, known = _found(self.keys, pair_keys(source, target))
        # A pair that the table lacks may still share its two prefixes with a group of the table's pairs.
        groups, grouped, new = self.groups[pairs], known.copy(), np.flatnonzero(~known)
        prefixes = self.sides[0].prefixes[source[new]], self.sides[1].prefixes[target[new]]
        groups[new], grouped[new] = _found(self.group_keys, pair_keys(*prefixes))
        granted = np.float32(self.config.spelling) * likeness + self.prior[pairs] * known
        counts = [part[pairs] * known for part in self.counts]

        def arguments(way: Way, counts: np.ndarray, given: np.ndarray, emitted: np.ndarray) -> tuple[Any, ...]:
            by_given = Given(*(part[given] for part in way.given))
            by_emitted = Emitted(*(part[emitted] for part in way.emitted))
            return counts, granted, way.groups[groups] * grouped, by_given, by_emitted

        # After joint training there is one array of counts, which serves both directions.
        forward, reverse = self.ways
        both = [arguments(forward, counts[0], source, target), arguments(reverse, counts[-1], target, source)]
        translation: jax.Array = _probabilities(jax.tree.map(functools.partial(_padded, size=size), both), self.config)
        return translation

    def _rows(self, words: list[str], language: int) -> np.ndarray:
        rows, stand_ins, last = self.rows[language], self.stand_ins[language], len(self.sides[language].counts) - 1
        spellings = (word if word in rows else plain_spelling(word) for word in words)
        found = (rows[w] if w in rows else stand_ins.get(w.casefold()[: self.config.prefix], last) for w in spellings)
        return np.fromiter(found, np.int32, len(words))


def _word_rows(words: list[str], counts: Any) -> dict[str, int]:
    """Each word's row, and for each plain word that the model has only in other forms, the commonest form's row."""
    rows = {word: row for row, word in enumerate(words)}
    forms = [row for row in np.argsort(-counts, kind="stable").tolist() if not _is_plain(words[row])]
    for row in forms:
        rows.setdefault(plain_spelling(words[row]), row)
    for row in forms:
        for word, _, _ in split_form(words[row].strip()):
            rows.setdefault(word, row)
    return rows


def _is_plain(word: str) -> bool:
    return word.isalnum() and plain_spelling(word) == word


def _with_stand_ins(side: Any) -> Any:
    prefixes = np.arange(side.prefixes.max() + 2, dtype=np.int32)
    return Side._make([side.words, np.concatenate([side.prefixes, prefixes]), np.pad(side.counts, (0, len(prefixes)))])


def _found(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of each `wanted` key in the sorted `keys`, and a mask of those that were found."""
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return places, keys[places] == wanted


def _padded(part: np.ndarray, size: int) -> np.ndarray:
    """Pad with zeros. The overhead of `np.pad` would be most of the time that a single pair takes."""
    whole = np.zeros(size, part.dtype)
    whole[: len(part)] = part
    return whole


# These two run in worker threads too, which a public caller's promotion rules do not reach.
@usual_promotion
def _sum_up(counts: Counts, positions: jax.Array, table: Table, config: Config) -> tuple[list[Way], jax.Array]:
    def way(pairs: Array, null: Array, given: Side, emitted: Side) -> Way:
        return Way(*margins(pairs, table, given, emitted, config), null_translation(null, emitted, config))

    ways = [
        way(counts.pairs[0], counts.null[0], table.source, table.target),
        way(counts.pairs[-1], counts.null[1], table.target, table.source),
    ]
    return ways, next_positions(positions, counts, config)


@usual_promotion
def _both(arguments: list[tuple[Array, Array, Array, Given, Emitted]], config: Config) -> jax.Array:
    return jnp.stack([probabilities(*way, config) for way in arguments], axis=1)


_summed, _probabilities = stage(_sum_up, effort="reduced", long_sums=True), stage(_both, effort="reduced")
