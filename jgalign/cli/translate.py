"""`jgalign translate`."""

import argparse
import json
import sys
from pathlib import Path

import jax
import numpy as np

from jgalign.cli.console import DONE, warn
from jgalign.cli.tables import check_criterion, embedding_of, read_aligned_pair
from jgalign.evaluation.retrieval import translate
from jgalign.io.columns import read_word_list, row_writer
from jgalign.io.errors import InputError
from jgalign.io.lookup import finder
from jgalign.io.text import numbered_lines
from jgalign.ops.neighbours import by_distance

WORDS_SHOWN = 5


def run(options: argparse.Namespace) -> int:
    """Translate the words that have vectors, and name those that have none."""
    asked = list(options.words)
    if options.word_file:
        lines = [line for _, line in numbered_lines(options.word_file, options.encoding)]
        asked += filter(None, read_word_list(options.word_file, lines)[0])
        if not asked:
            raise InputError(options.word_file, "holds no words")
    source, target = read_aligned_pair(options)
    path = options.target if options.reverse else options.source
    present = np.atleast_1d(source.vectors.any(axis=1) | by_distance(source.vectors.shape[1]))
    asked, find = asked or source.words, finder(source.words)
    rows = {word: row for word in asked if (row := find(word)) is not None and present[row]}
    words = [word for word in asked if word in rows]
    _name_missing(path, "no vector", [word for word in asked if word not in rows], len(asked))
    sides = embedding_of(source), embedding_of(target)
    check_criterion(options.criterion, *sides)
    found = jax.device_get(translate(*sides, np.array([rows[word] for word in words]), options.top, options.criterion))
    lost = [word for word, score in zip(words, found.scores[:, 0], strict=True) if not np.isfinite(score)]
    _name_missing(path, "no finite score, as with a singular covariance or only zero vectors,", lost, len(words))
    write = row_writer(sys.stdout)
    for word, indices, scores in zip(words, found.indices.tolist(), found.scores.tolist(), strict=True):
        best = [(target.words[index], score) for index, score in zip(indices, scores, strict=True) if score > -np.inf]
        if options.json:
            print(json.dumps({"word": word, "translations": {name: round(score, 4) for name, score in best}}))
        else:
            for name, score in best:
                write((word, name), f"{score:.4f}")
    return DONE


def _name_missing(path: Path, lack: str, words: list[str], total: int) -> None:
    """Name the words that get no translation. If that is all of them, it is an error."""
    shown = ", ".join(map(repr, words[:WORDS_SHOWN])) + ", ..." * (len(words) > WORDS_SHOWN)
    error = InputError(path, f"has {lack} for {len(words)} of {total} words: {shown}")
    if len(words) == total:
        raise error
    if words:
        warn(str(error))
