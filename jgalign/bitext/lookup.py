"""A trained model's probabilities for the words of any text. What is looked up is not kept, so memory stays flat."""

import functools
from collections.abc import Callable
from typing import Any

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
from jgalign.text import spelling
from jgalign.text.words import plain_spelling, split_form

# In nats, beyond half of one for each token.
SWAP_EVIDENCE = 3.0
SWAPPED = "the text's sides are swapped: its source is in the model's target language; swap them"
# One direction's `margins`, and its null word's translations.
Way = tuple[Given, Emitted, Array, Array]


class Lookup:
    """The model, summed up by word.

    A word that the model lacks takes the row of another spelling of it, or of a form that contains it, such as l'homme.
    Failing that, it has a stand-in: one for each prefix, and one for no prefix.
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
        self.ways: list[Any] = jax.device_get(ways)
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
        """A function from a batch of the text to a state of just its pairs, and the batch in those terms."""
        # In the model's order, the pairs of a batch are found in one sweep over its table.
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
            own, cells = split_keys(distinct), np.zeros(real.shape, np.int32)
            cells[real] = places
            ends = rows[0][own[0]], rows[1][own[1]]
            pairs, known = _found(self.keys, pair_keys(*ends))
            groups, grouped, new = self.groups[pairs], known.copy(), np.flatnonzero(~known)
            prefixes = (side.prefixes[end[new]] for side, end in zip(self.sides, ends, strict=True))
            groups[new], grouped[new] = _found(self.group_keys, pair_keys(*prefixes))
            likeness = spelling.likeness(signatures[0], signatures[1], *own)
            granted = np.float32(self.config.spelling) * likeness + self.prior[pairs] * known
            counts = [part[pairs] * known for part in self.counts]
            arguments = [
                (
                    counts[-way],
                    granted,
                    sums[groups] * grouped,
                    Given(*(part[ends[way]] for part in given)),
                    Emitted(*(part[ends[1 - way]] for part in emitted)),
                )
                for way, (given, emitted, sums, _) in enumerate(self.ways)
            ]
            padded = jax.tree.map(functools.partial(_padded, size=1 << (real.size - 1).bit_length()), arguments)
            null = [self.ways[way][-1][rows[1 - way][tokens[1 - way].ravel()]] for way in (0, 1)]
            source, target = (np.arange(side.size, dtype=np.int32).reshape(side.shape) for side in tokens)
            local = State(_probabilities(padded, self.config), (null[0], null[1]), self.positions)
            return local, batch._replace(cells=cells, source=source, target=target)  # type: ignore[arg-type]

        return localised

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
    """The places of the `wanted` among the sorted `keys`, and whether each is there at all."""
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return places, keys[places] == wanted


def _padded(part: np.ndarray, size: int) -> np.ndarray:
    """As `np.pad`, which takes longer than all else for one pair."""
    whole = np.zeros(size, part.dtype)
    whole[: len(part)] = part
    return whole


def _sum_up(counts: Counts, positions: jax.Array, table: Table, config: Config) -> tuple[list[Way], jax.Array]:
    ways = [
        (
            *margins(counts.pairs[-way], table, given, emitted, config),
            null_translation(counts.null[way], emitted, config),
        )
        for way, (given, emitted) in enumerate([(table.source, table.target), (table.target, table.source)])
    ]
    return ways, next_positions(positions, counts, config)


def _both(arguments: list[tuple[Array, Array, Array, Given, Emitted]], config: Config) -> jax.Array:
    return jnp.stack([probabilities(*way, config) for way in arguments], axis=1)


_summed, _probabilities = stage(_sum_up, effort="reduced"), stage(_both, effort="reduced")
