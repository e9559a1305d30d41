"""`jgalign neighbours`."""

import argparse

import numpy as np

from jgalign.cli.console import DONE, ProgressLine
from jgalign.cli.inputs import read_vectors
from jgalign.cli.lookups import asked_words, name_unscored, print_answers, with_rows
from jgalign.cli.tables import check_criterion, embedding_of
from jgalign.evaluation.retrieval import translate
from jgalign.ops.neighbours import Neighbours, by_distance
from jgalign.options import Criterion


def run(options: argparse.Namespace) -> int:
    """Print each word's nearest other words."""
    asked = asked_words(options)
    with ProgressLine(quiet=options.quiet) as progress:
        table = read_vectors(options.vectors, options, progress=progress)
    words, rows = with_rows(options.vectors, table, asked)
    space = embedding_of(table)
    criterion: Criterion = options.criterion or ("euclidean" if by_distance(table.vectors.shape[1]) else "nn")
    check_criterion(criterion, space, space)
    indices, scores = map(np.asarray, translate(space, space, rows, options.top + 1, criterion))
    name_unscored(options.vectors, words, Neighbours._make([indices, scores]))
    others = indices != rows[:, None]
    scores = np.where(others & (others.cumsum(axis=1) <= options.top), scores, -np.inf)
    print_answers(options, "neighbours", words, table.words, Neighbours._make([indices, scores]))
    return DONE
