"""`jgalign translate`."""

import argparse

import jax
import numpy as np

from jgalign.cli.console import DONE, warn
from jgalign.cli.lookups import asked_words, name_missing, name_unscored, print_answers, with_rows
from jgalign.cli.tables import check_criterion, embedding_of, read_aligned_pair
from jgalign.evaluation.retrieval import translate
from jgalign.io.errors import InputError
from jgalign.ops.neighbours import Neighbours
from jgalign.options import RANKED
from jgalign.retrieval.ranking import rank


def run(options: argparse.Namespace) -> int:
    """Translate the words that have vectors, and name those that get no translation."""
    for name in ("min_confidence", "mutual"):
        if getattr(options, name) and options.criterion != RANKED:
            raise InputError(f"--{name.replace('_', '-')}", f"needs confidences, which only --criterion {RANKED} gives")
    asked = asked_words(options)
    source, target = read_aligned_pair(options)
    path = options.target if options.reverse else options.source
    words, rows = with_rows(path, source, asked)
    sides = embedding_of(source), embedding_of(target)
    if options.criterion == RANKED:
        ranking = rank(*sides, rows, options.top, words=(source.words, target.words))
        indices, confidence, mutual = map(np.asarray, ranking.translations)
        if float(ranking.aligned) < 0.5:
            advice = "Give the files that align or fit wrote, or their raw inputs with --mapping."
            warn(f"{options.source} and {options.target} do not look aligned, so no translation is sure. {advice}")
        alone = [word for word, index in zip(words, indices[:, 0], strict=True) if index < 0]
        name_missing(path, "no partner on the other side", alone, len(words), fault=False)
        kept = (indices >= 0) & (confidence >= options.min_confidence) & (mutual | (not options.mutual))
        found = Neighbours._make([indices, np.where(kept, confidence, -np.inf)])
    else:
        check_criterion(options.criterion, *sides)
        found = jax.device_get(translate(*sides, rows, options.top, options.criterion))
        name_unscored(path, words, found)
    print_answers(options, "translations", words, target.words, found)
    return DONE
