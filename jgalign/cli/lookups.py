"""What `translate` and `neighbours` share: the words that are asked for, and the lines that answer them."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from jgalign.cli.console import warn
from jgalign.cli.tables import row_finder
from jgalign.io.columns import read_word_list, row_writer
from jgalign.io.errors import InputError
from jgalign.io.text import numbered_lines
from jgalign.io.vectors import Table
from jgalign.ops.neighbours import Neighbours

WORDS_SHOWN = 5


def asked_words(options: argparse.Namespace) -> list[str]:
    """The words on the command line and in --words."""
    asked = list(options.words)
    if options.word_file:
        lines = [line for _, line in numbered_lines(options.word_file, options.encoding)]
        asked += filter(None, read_word_list(options.word_file, lines)[0])
        if not asked:
            raise InputError(options.word_file, "holds no words")
    return asked


def with_rows(path: Path, table: Table, asked: list[str]) -> tuple[list[str], np.ndarray]:
    """Those of the words that have vectors, or all words if none is asked for, and their rows."""
    asked, find = asked or table.words, row_finder(table)
    rows = {word: row for word in asked if (row := find(word)) is not None}
    words = [word for word in asked if word in rows]
    name_missing(path, "no vector", [word for word in asked if word not in rows], len(asked))
    return words, np.array([rows[word] for word in words])


def name_unscored(path: Path, words: list[str], found: Neighbours) -> None:
    """Name the words to which a criterion gives no score."""
    lost = [word for word, score in zip(words, found.scores[:, 0], strict=True) if not np.isfinite(score)]
    name_missing(path, "no finite score, as with a singular covariance or only zero vectors,", lost, len(words))


def name_missing(path: Path, lack: str, words: list[str], total: int, *, fault: bool = True) -> None:
    """Name the words that get no answer. With `fault`, it is an error if no word gets one."""
    shown = ", ".join(map(repr, words[:WORDS_SHOWN])) + ", ..." * (len(words) > WORDS_SHOWN)
    error = InputError(path, f"has {lack} for {len(words)} of {total} words: {shown}")
    if fault and len(words) == total:
        raise error
    if words:
        warn(str(error))


def print_answers(
    options: argparse.Namespace, kind: str, words: list[str], names: list[str], found: Neighbours
) -> None:
    """Each word's answers with a finite score, as lines of three columns or as JSON under the key `kind`."""
    write = row_writer(sys.stdout)
    for word, indices, scores in zip(words, found.indices.tolist(), found.scores.tolist(), strict=True):
        best = [(names[index], score) for index, score in zip(indices, scores, strict=True) if score > -np.inf]
        if options.json:
            print(json.dumps({"word": word, kind: {name: round(score, 4) for name, score in best}}))
        else:
            for name, score in best:
                write((word, name), f"{score:.4f}")
