"""Benchmark pairs from a data folder. docs/benchmarks.md describes its layout."""

import json
import lzma
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jgalign.evaluation.translation import precision_at_k, translation_ranks
from jgalign.io.vectors import Table, read_table
from jgalign.retrieval.answers import padded_answers

LEXICON_WORDS = 5000


class Pair(NamedTuple):
    """Two tables, and lexicons that give each source row its right target rows."""

    source: Table
    target: Table
    train: dict[int, list[int]]
    test: dict[int, list[int]]


def add_data_argument(parser):
    parser.add_argument("--data", type=Path, required=True, help="the folder with pairs.json")


def pair_names(data):
    return list(json.loads((data / "pairs.json").read_text()))


def load_pair(data, name):
    source, target, languages = json.loads((data / "pairs.json").read_text())[name]
    return with_lexicons(data, *(read_table(data / "vectors" / f"{side}.npz") for side in (source, target)), languages)


def with_lexicons(data, source, target, languages):
    """Every third of the 5,000 most frequent translatable source words is for testing, the rest for training."""
    sources, targets, gold = source.rows(), target.rows(), {}
    with lzma.open(data / "dictionaries" / f"{languages}.txt.xz", "rt", encoding="utf-8") as file:
        for words in map(str.split, file):
            if len(words) == 2 and words[0] in sources and words[1] in targets:
                gold.setdefault(sources[words[0]], []).append(targets[words[1]])
    parts = {}, {}
    for place, row in enumerate(sorted(gold)[:LEXICON_WORDS]):
        parts[place % 3 == 1][row] = sorted(set(gold[row]))
    return Pair(source, target, *parts)


def as_rows(lexicon):
    return np.array([(row, answer) for row, answers in lexicon.items() for answer in answers])


def accuracy(source, target, lexicon, criterion="csls"):
    """P@1 in per cent, of mapped vectors."""
    answers = padded_answers(lexicon.values())
    return 100 * float(precision_at_k(translation_ranks(source, target, np.array(list(lexicon)), answers, criterion)))
