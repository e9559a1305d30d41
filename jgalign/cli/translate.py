"""`jgalign translate`."""

import argparse
import json
import sys

import jax
import numpy as np

from jgalign.cli.console import DONE
from jgalign.cli.tables import check_criterion, embedding_of, read_aligned_pair
from jgalign.evaluation.retrieval import translate
from jgalign.io.errors import InputError
from jgalign.io.text import numbered_lines
from jgalign.ops.neighbours import by_distance

UNKNOWN_SHOWN = 5


def run(options: argparse.Namespace) -> int:
    """Translate the words that have vectors, and name those that have none."""
    asked = list(options.words)
    if options.word_file:
        asked += [line for _, line in numbered_lines(options.word_file, options.encoding)]
        if not asked:
            raise InputError(options.word_file, "holds no words")
    source, target = read_aligned_pair(options)
    present = np.atleast_1d(source.vectors.any(axis=1) | by_distance(source.vectors.shape[1]))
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
        best = [
            (target.words[index], float(score))
            for index, score in zip(indices, scores, strict=True)
            if np.isfinite(score)
        ]
        if options.json:
            print(json.dumps({"word": word, "translations": {name: round(score, 4) for name, score in best}}))
        else:
            sys.stdout.writelines(f"{word}\t{name}\t{score:.4f}\n" for name, score in best)
    return DONE
