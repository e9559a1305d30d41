"""`evaluate --similarity` and `--entailment`: one embedding against people's judgements of word pairs."""

import argparse
import itertools
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jgalign.cli.tables import embedding_of, row_finder
from jgalign.embedding import Embedding, as_array
from jgalign.evaluation.lexical import average_precision, best_f1, spearman
from jgalign.io.errors import InputError
from jgalign.io.judgements import find_untagged, read_similarities
from jgalign.io.lexicon import read_lexicon
from jgalign.io.vectors import Table
from jgalign.ops.compiling import stage
from jgalign.ops.normalise import unit
from jgalign.retrieval.criteria import SIMILARITIES, similarity_by


def similarity(table: Table, path: Path, options: argparse.Namespace) -> dict[str, Any]:
    """Spearman's correlation of each measure with the scores in `path`."""
    triples = read_similarities(path, options.encoding)
    known, measures = _measures(table, path, [triple[:2] for triple in triples], options)
    judgements = np.array([triple[2] for triple in triples], np.float32)[known]
    scores = {name: round(float(spearman(values, judgements)), 4) for name, values in measures.items()}
    return {"pairs": len(triples), "known": int(known.sum()), "spearman": scores}


def entailment(table: Table, options: argparse.Namespace) -> dict[str, Any]:
    """How well each measure tells the pairs whose first word is a kind of the second from the others."""
    (known_yes, yes), (known_no, no) = (
        _measures(table, path, read_lexicon(path, options.encoding), options) for path in options.entailment
    )
    known = np.concatenate([known_yes, known_no])
    measures = {name: as_array(np.concatenate([yes[name], no[name]])) for name in yes}
    truth = np.arange(known.sum()) < known_yes.sum()
    scores = {
        metric.__name__: {name: round(float(metric(values, truth)), 4) for name, values in measures.items()}
        for metric in (average_precision, best_f1)
    }
    return {"pairs": len(known), "known": int(known.sum()), **scores}


def _measures(
    table: Table, path: Path, pairs: list[tuple[str, str]], options: argparse.Namespace
) -> tuple[np.ndarray, dict[str, Array]]:
    """A mask of the pairs that have vectors, and those pairs' scores by each measure."""
    find = row_finder(table, exact=options.case == "exact")
    rows = [(find_untagged(left, find), find_untagged(right, find)) for left, right in pairs]
    known = np.array([None not in pair for pair in rows])
    if not known.any():
        raise InputError(path, f"none of its {len(pairs)} pairs has vectors for both words")
    first, second = (embedding_of(table, column) for column in np.array(list(itertools.compress(rows, known))).T)
    scores = _scores(first, second)
    return known, {name: scores[name] for name in ("cosine", *SIMILARITIES) if name in scores}


@stage
def _scores(first: Embedding, second: Embedding) -> dict[str, Array]:
    gaussian = {name: similarity_by(name, first, second) for name in SIMILARITIES if first.gaussian}
    return {"cosine": jnp.sum(unit(first.mean) * unit(second.mean), axis=1), **gaussian}
