"""`jgalign links` without --load: the priors, the encoder and the training."""

import argparse
import itertools
from pathlib import Path

import numpy as np

from jgalign.bitext.batches import Prepared, prepare
from jgalign.bitext.config import Config
from jgalign.bitext.encoded import with_encoder
from jgalign.bitext.priors import with_pairs
from jgalign.bitext.spans import whole_words, word_numbers
from jgalign.bitext.text import Bitext
from jgalign.bitext.training import EncoderNote, Trained, train
from jgalign.bitext.vector_prior import with_vectors
from jgalign.cli.console import ProgressLine
from jgalign.cli.inputs import read_vectors
from jgalign.io.encoder import read_encoder
from jgalign.io.errors import InputError
from jgalign.io.lexicon import known_pairs, read_lexicon
from jgalign.io.links import read_gold
from jgalign.io.lookup import finder, folded
from jgalign.options import Subwords

# A saved model recognises its encoder by the states of this many words from each side.
PROBE_WORDS = 8


def trained_on(
    text: Bitext, config: Config, options: argparse.Namespace, progress: ProgressLine
) -> tuple[Trained, Prepared]:
    """The model, and the text as it was trained on."""
    vectors = [_vectors(path, side.words, options) for path, side in zip(options.vectors or (), text, strict=False)]
    if vectors and vectors[0].shape[1] != vectors[1].shape[1]:
        raise InputError(options.vectors[1], f"has another dimension than {options.vectors[0]}; give aligned vectors")
    known = _listed(options.dictionary, text, options.encoding, options.subwords) if options.dictionary else []
    if options.gold:
        known += _linked(options.gold, text, options.encoding, options.subwords)
    encoder = options.encoder and read_encoder(options.encoder, options.layer, progress=progress, announce=progress.say)
    progress("pairing words")
    prepared, note = prepare(text, config), None
    if vectors:
        prepared = prepared._replace(table=with_vectors(prepared.table, *vectors))
    if known:
        prepared = prepared._replace(table=with_pairs(prepared.table, *np.array(known).T))
    if encoder:
        prepared, metric = with_encoder(prepared, encoder, progress=progress)
        folder = Path(options.encoder)
        name = str(folder.resolve()) if folder.is_dir() else options.encoder
        words = [word for side in text for word in side.words[:PROBE_WORDS]]
        probe = (words, encoder([words])[0].states) if options.save else None
        note = EncoderNote._make([name, len(encoder.layers), metric, encoder.revision, probe])
    return train(prepared, config, progress)._replace(encoder=note), prepared


def _vectors(path: Path, words: list[str], options: argparse.Namespace) -> np.ndarray:
    table = read_vectors(path, options)
    vectors = table.lookup(words)
    if not vectors.any():
        raise InputError(path, f"has a vector for none of its side's {len(words):,} words")
    return vectors


def _listed(path: Path, text: Bitext, encoding: str, subwords: Subwords | None) -> list[tuple[int, int]]:
    """The vocabulary rows of a dictionary's pairs, in every letter case that the text has.

    With `subwords`, an entry names whole words, and joins every piece of the two.
    """
    forms = dict[str, set[int]](), dict[str, set[int]]()
    for rows, side in zip(forms, text, strict=True):
        words = whole_words(side, subwords) if subwords else [(word, [row]) for row, word in enumerate(side.words)]
        for word, pieces in words:
            rows.setdefault(folded(word), set()).update(pieces)
    entries = list(dict.fromkeys((folded(left), folded(right)) for left, right in read_lexicon(path, encoding)))
    in_source, in_target = (finder(list(rows), exact=True) for rows in forms)
    source, target = (list(rows.values()) for rows in forms)
    found = known_pairs(path, entries, in_source, in_target, inputs="texts")
    return [pair for left, right in found for pair in itertools.product(source[left], target[right])]


def _linked(path: Path, text: Bitext, encoding: str, subwords: Subwords | None) -> list[tuple[int, int]]:
    """The vocabulary rows of the two tokens of each sure link.

    With `subwords`, positions count words, as in the output, and a link joins every piece of its two words.
    """
    source, pairs = text.source, list[tuple[int, int]]()
    starts = [side.starts() for side in text]
    numbers = [word_numbers(side, subwords) for side in text] if subwords else None

    def tokens_at(side: int, line: int, position: int) -> list[int]:
        sentence = slice(starts[side][line], starts[side][line] + text[side].lengths[line])
        tokens = text[side].tokens[sentence]
        return list(tokens[numbers[side][sentence] == position] if numbers else tokens[position : position + 1])

    gold = {line: sure for line, (sure, _) in read_gold(path, encoding)[0].items() if sure}
    if not gold:
        raise InputError(path, "holds no sure links")
    for line, links in gold.items():
        if line >= len(source.lengths):
            raise InputError(path, f"has links for pair {line + 1:,}, but the text has {len(source.lengths):,} pairs")
        for i, j in sorted(links) if source.lengths[line] else ():
            if not (joined := list(itertools.product(tokens_at(0, line, i), tokens_at(1, line, j)))):
                advice = f"positions count {'whole words' if subwords else 'tokens'} from 0, with the source first"
                raise InputError(path, f"has the link {i}-{j}, which lies outside pair {line + 1:,}; {advice}")
            pairs += joined
    return pairs
