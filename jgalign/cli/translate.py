"""Print translations as lines of word, translation and score, with tabs between."""

import argparse
import sys
from pathlib import Path

import jax
import numpy as np

from jgalign.cli.common import DONE, add_pair_options, check_criterion, embedding_of, integer, read_aligned_pair
from jgalign.evaluation.retrieval import CRITERIA, translate
from jgalign.io.errors import InputError
from jgalign.io.text import numbered_lines
from jgalign.ops.neighbours import is_flat

MAX_TOP = 1000
UNKNOWN_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("source", type=Path, metavar="SRC", help="aligned source vectors, such as DIR/src.vec")
    parser.add_argument("target", type=Path, metavar="TGT", help="aligned target vectors, such as DIR/tgt.vec")
    add_pair_options(parser)
    # With nargs="*", argparse would refuse words that come after an option.
    words = parser.add_argument("words", nargs="+", default=[], metavar="WORD", help="what to translate (default: all)")
    words.required = False
    parser.add_argument("--words", dest="word_file", type=Path, metavar="FILE", help="more words, one a line")
    parser.add_argument("--top", type=integer(1, MAX_TOP), default=1, metavar="K", help="lines a word (default: 1)")
    parser.add_argument(
        "--criterion",
        choices=CRITERIA,
        help="(default: csls; dispersion for Gaussians; euclidean in up to 8 dimensions)",
    )


def run(options: argparse.Namespace) -> int:
    """Translate the words that have vectors, and name those that have none."""
    asked = list(options.words)
    if options.word_file:
        asked += [line for _, line in numbered_lines(options.word_file)]
        if not asked:
            raise InputError(options.word_file, "holds no words")
    source, target = read_aligned_pair(options)
    present = np.atleast_1d(source.vectors.any(axis=1) | is_flat(source.vectors.shape[1]))
    rows = {word: row for word, row in source.rows().items() if present[row]}
    asked = asked or source.words
    words = [word for word in asked if word in rows]
    if unknown := [word for word in asked if word not in rows]:
        path = options.target if options.reverse else options.source
        shown = ", ".join(map(repr, unknown[:UNKNOWN_SHOWN])) + (", ..." if len(unknown) > UNKNOWN_SHOWN else "")
        error = InputError(path, f"has no vector for {len(unknown)} of {len(asked)} words: {shown}")
        if not words:
            raise error
        print(f"jgalign: {error}", file=sys.stderr)
    sides = embedding_of(source), embedding_of(target)
    check_criterion(options.criterion, *sides)
    queries = np.array([rows[word] for word in words])
    found = jax.device_get(translate(*sides, queries, options.top, options.criterion))
    for word, indices, scores in zip(words, found.indices, found.scores, strict=True):
        for index, score in zip(indices, scores, strict=True):
            if np.isfinite(score):
                print(word, target.words[index], f"{score:.4f}", sep="\t")
    return DONE
