"""`jgalign evaluate`."""

import argparse
import itertools
import json
from typing import Any

import numpy as np

from jgalign.cli import evaluate_words
from jgalign.cli.console import DONE
from jgalign.cli.tables import check_criterion, embedding_of, gold_rows, read_aligned_pair
from jgalign.evaluation.links import link_scores
from jgalign.evaluation.retrieval import default_criterion
from jgalign.evaluation.translation import mean_reciprocal_rank, padded_answers, precision_at_k, translation_ranks
from jgalign.io.errors import InputError
from jgalign.io.lexicon import finder, read_lexicon
from jgalign.io.links import read_links
from jgalign.io.vectors import read_table

CUTOFFS = (1, 5, 10)


def run(options: argparse.Namespace) -> int:
    """Print the scores."""
    monolingual = bool(options.similarity or options.entailment)
    if len(options.files) != (1 if monolingual or options.gold else 3) or (monolingual and options.gold):
        raise InputError(
            "evaluate", "takes SRC TGT LEXICON, VECTORS with --similarity or --entailment, or LINKS with --gold"
        )
    report = (_links if options.gold else _words if monolingual else _translation)(options)
    if options.json:
        print(json.dumps(report))
    elif options.gold:
        print(
            "AER {aer:.1f}, precision {precision:.1f}, recall {recall:.1f}, on {sentences} sentences".format(**report)
        )
    elif monolingual:
        for name, result in report.items():
            print(f"{name}: {result.pop('known')} of {result.pop('pairs')} pairs have vectors")
            for metric, values in result.items():
                print(
                    f"  {metric.replace('_', ' '):18}",
                    *(f"{measure} {value:.3f} " for measure, value in values.items()),
                )
    else:
        coverage, known, words = (report.pop(name) for name in ("coverage", "known", "words"))
        print(f"coverage {coverage:.1f}%: {known} of {words} words have a vector, and a translation that has one")
        print(" " * 34 + "".join(f"{name:>7}" for name in report["nn"]["unknown_left_out"]))
        for criterion, readings in report.items():
            for unknown, values in readings.items():
                print(
                    f"{criterion:12}{unknown.replace('_', ' '):22}"
                    + "".join(f"{value:7.1f}" for value in values.values())
                )
    return DONE


def _links(options: argparse.Namespace) -> dict[str, Any]:
    gold = list(read_links(options.gold, options.encoding))
    # Blank lines at the end of a file are not sentences that were judged to have no links.
    while gold and not any(gold[-1]):
        gold.pop()
    if not any(sure for sure, _ in gold):
        raise InputError(options.gold, "holds no sure links")
    lines = itertools.islice(read_links(options.files[0], options.encoding), options.skip, options.skip + len(gold))
    found = [sure | possible for sure, possible in lines]
    if len(found) < len(gold):
        raise InputError(options.files[0], f"has lines for only {len(found)} of the {len(gold)} in {options.gold}")
    scores = link_scores(found, gold)._asdict()
    return {"sentences": len(gold), **{name: round(100 * share, 4) for name, share in scores.items()}}


def _words(options: argparse.Namespace) -> dict[str, Any]:
    table = read_table(options.files[0], options.max_words, options.encoding)
    report = {str(path): evaluate_words.similarity(table, path, options.encoding) for path in options.similarity}
    if options.entailment:
        report["entailment"] = evaluate_words.entailment(
            table, options.entailment[0], options.entailment[1], options.encoding
        )
    return report


def _translation(options: argparse.Namespace) -> dict[str, Any]:
    """P@1, P@5, P@10 and MRR in per cent, with unknown words left out and counted wrong."""
    options.source, options.target, path = options.files
    lexicon = [
        (right, left) if options.reverse else (left, right) for left, right in read_lexicon(path, options.encoding)
    ]
    source, target = read_aligned_pair(options)
    sides = embedding_of(source), embedding_of(target)
    criteria = dict.fromkeys(["nn", "csls", default_criterion(*sides), *options.criterion])
    for criterion in criteria:
        check_criterion(criterion, *sides)
    gold = gold_rows(path, lexicon, source, target)
    answers = padded_answers(gold.values())
    find = finder(source.rows())
    words = len({left if find(left) is None else find(left) for left, _ in lexicon})
    coverage = len(gold) / words

    report: dict[str, Any] = {"words": words, "known": len(gold), "coverage": round(100 * coverage, 4)}
    for criterion in criteria:
        ranks = translation_ranks(*sides, np.array(list(gold)), answers, criterion)
        shares = {**{f"P@{k}": precision_at_k(ranks, k) for k in CUTOFFS}, "MRR": mean_reciprocal_rank(ranks)}
        report[criterion] = {
            unknown: {name: round(100 * float(share) * scale, 4) for name, share in shares.items()}
            for unknown, scale in (("unknown_left_out", 1), ("unknown_counted_wrong", coverage))
        }
    return report
