"""`jgalign evaluate`."""

import argparse
import json
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from tabulate import tabulate

from jgalign.cli import evaluate_links, evaluate_words
from jgalign.cli.console import DONE
from jgalign.cli.inputs import read_vectors
from jgalign.cli.tables import check_criterion, embedding_of, gold_rows, read_aligned_pair, row_finder
from jgalign.evaluation.translation import (
    listed_ranks,
    mean_reciprocal_rank,
    precision_at_k,
    precision_by_confidence,
    translation_ranks,
)
from jgalign.io.errors import InputError
from jgalign.io.lexicon import read_lexicon
from jgalign.io.vectors import Table
from jgalign.options import RANKED
from jgalign.retrieval.answers import padded_answers
from jgalign.retrieval.criteria import checked_criterion
from jgalign.retrieval.ranking import rank_translations
from jgalign.retrieval.shortlist import CANDIDATES

CUTOFFS = (1, 5, 10)


def run(options: argparse.Namespace) -> int:
    """Print the scores."""
    monolingual = bool(options.similarity or options.entailment)
    if len(options.files) != (1 if monolingual or options.gold else 3) or (monolingual and options.gold):
        raise InputError(
            "evaluate", "takes SRC TGT LEXICON, VECTORS with --similarity or --entailment, or LINKS with --gold"
        )
    report = (evaluate_links.scores if options.gold else _words if monolingual else _translation)(options)
    if options.json:
        print(json.dumps(report))
    elif options.gold:
        scores = "AER {aer:.1f}, precision {precision:.1f}, recall {recall:.1f}, on {sentences} sentences"
        if report["unscored"]:
            scores += "; {unscored} more lines of links have no gold, and were not scored"
        print(scores.format(**report))
    elif monolingual:
        for name, result in report.items():
            print(f"{name}: {result.pop('known')} of {result.pop('pairs')} pairs have vectors")
            _print_table([{"": metric.replace("_", " "), **values} for metric, values in result.items()], ".3f")
    else:
        coverage, known, words = (report.pop(name) for name in ("coverage", "known", "words"))
        print(f"coverage {coverage:.1f}%: {known} of {words} words have a vector, and a translation that has one")
        confidence = report.pop("confidence")
        rows = [
            {"": criterion, " ": unknown.replace("_", " "), **values}
            for criterion, readings in report.items()
            for unknown, values in readings.items()
        ]
        _print_table(rows, ".1f")
        print()
        _print_table([{name.replace("_", " "): value for name, value in row.items()} for row in confidence], ".2f")
    return DONE


def _print_table(rows: list[dict[str, Any]], number_format: str) -> None:
    print(tabulate(rows, "keys", "plain", floatfmt=number_format))


def _cased(table: Table, options: argparse.Namespace) -> Table:
    if options.case != "lower":
        return table
    return table._replace(words=[word.lower() for word in table.words]).distinct()


def _words(options: argparse.Namespace) -> dict[str, Any]:
    table = _cased(read_vectors(options.files[0], options), options)
    report = {str(path): evaluate_words.similarity(table, path, options) for path in options.similarity}
    if options.entailment:
        report["entailment"] = evaluate_words.entailment(table, options)
    return report


def _translation(options: argparse.Namespace) -> dict[str, Any]:
    """P@1, P@5, P@10 and MRR in per cent, with unknown words left out and counted wrong."""
    options.source, options.target, path = options.files
    lexicon = [
        (right, left) if options.reverse else (left, right) for left, right in read_lexicon(path, options.encoding)
    ]
    source, target = (_cased(table, options) for table in read_aligned_pair(options))
    sides = embedding_of(source), embedding_of(target)
    default = checked_criterion(None, *sides)
    criteria: dict[Any, None] = dict.fromkeys(["nn", "csls", default, *options.criterion, RANKED])
    for criterion in criteria:
        check_criterion(criterion, *sides)
    gold = gold_rows(path, lexicon, source, target, exact=options.case == "exact")
    answers = padded_answers(gold.values())
    find = row_finder(source, exact=options.case == "exact")
    words = len({left if find(left) is None else find(left) for left, _ in lexicon})
    coverage = len(gold) / words

    report: dict[str, Any] = {"words": words, "known": len(gold), "coverage": round(100 * coverage, 4)}
    rows = np.array(list(gold))
    listed = jax.device_get(rank_translations(*sides, rows, CANDIDATES, words=(source.words, target.words)))
    found = listed_ranks(np.asarray(listed.indices), answers)
    for criterion in criteria:
        ranks = jnp.asarray(found) if criterion == RANKED else translation_ranks(*sides, rows, answers, criterion)
        shares = {**{f"P@{k}": precision_at_k(ranks, k) for k in CUTOFFS}, "MRR": mean_reciprocal_rank(ranks)}
        report[criterion] = {
            unknown: {name: round(100 * float(share) * scale, 4) for name, share in shares.items()}
            for unknown, scale in (("unknown_left_out", 1), ("unknown_counted_wrong", coverage))
        }
    return report | {"confidence": precision_by_confidence(np.asarray(listed.confidence)[:, 0], found == 1)}
