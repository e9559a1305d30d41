"""Score aligned vectors against a test lexicon."""

import argparse
import json
from pathlib import Path

import numpy as np

from jgalign.cli.common import DONE, add_aligned_pair, read_aligned_pair
from jgalign.evaluation.translation import mean_reciprocal_rank, precision_at_k, translation_ranks
from jgalign.io.lexicon import known_pairs, read_lexicon
from jgalign.ops.neighbours import is_flat

CUTOFFS = (1, 5, 10)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_aligned_pair(parser)
    parser.add_argument("lexicon", type=Path, metavar="LEXICON", help="a source word and a target word a line")
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def run(options: argparse.Namespace) -> int:
    """Print P@1, P@5, P@10 and MRR in per cent, with unknown words left out and counted wrong."""
    lexicon = [(right, left) if options.reverse else (left, right) for left, right in read_lexicon(options.lexicon)]
    source, target = read_aligned_pair(options)
    gold: dict[int, list[int]] = {}
    for row, answer in known_pairs(options.lexicon, lexicon, source.rows(), target.rows()):
        gold.setdefault(row, []).append(answer)
    answers = np.full((len(gold), max(map(len, gold.values()))), -1)
    for padded, right in zip(answers, gold.values(), strict=True):
        padded[: len(right)] = right
    words = len({left for left, _ in lexicon})
    coverage = len(gold) / words

    scores = {}
    for criterion in ("nn", "csls", "euclidean")[: 3 if is_flat(source.vectors.shape[1]) else 2]:
        ranks = translation_ranks(source.vectors, target.vectors, np.array(list(gold)), answers, criterion)
        shares = {**{f"P@{k}": precision_at_k(ranks, k) for k in CUTOFFS}, "MRR": mean_reciprocal_rank(ranks)}
        scores[criterion] = {
            unknown: {name: round(100 * float(share) * scale, 4) for name, share in shares.items()}
            for unknown, scale in (("unknown_left_out", 1), ("unknown_counted_wrong", coverage))
        }
    if options.json:
        print(json.dumps({"words": words, "known": len(gold), "coverage": round(100 * coverage, 4), **scores}))
        return DONE
    print(f"coverage {coverage:.1%}: {len(gold)} of {words} words have a vector, and a translation that has one")
    print(" " * 32 + "".join(f"{name:>7}" for name in shares))
    for criterion, readings in scores.items():
        for unknown, values in readings.items():
            print(
                f"{criterion:10}{unknown.replace('_', ' '):22}" + "".join(f"{value:7.1f}" for value in values.values())
            )
    return DONE
