"""The paper's Table 1 with its missing controls, from text to P@1, over seeds.

Trained embeddings and finished runs are kept in --work, so the command resumes where it stopped.
"""

import argparse
import collections
import dataclasses
import itertools
import json
from pathlib import Path

import jax
import numpy as np
from scipy import stats

import jgalign
from benchmarks.controls import with_controls
from benchmarks.data import accuracy, add_data_argument, with_lexicons
from benchmarks.process import JGALIGN, measure
from jgalign import Embedding
from jgalign.alignment import paper
from jgalign.io.vectors import read_table
from jgalign.settings import silent


def trained(options, language):
    path = options.work / f"{language}.npz"
    if not path.exists():
        corpus, vectors = (options.data / name.format(language) for name in (options.corpus, options.vectors))
        measure([*JGALIGN, "train", corpus, "--preset", "paper", "--init", vectors, "--out", path])
    return read_table(path)


def papers_rows(pair, sides, row, seed, config):
    """From the convex start, by nearest neighbours, as the paper scores."""
    if row == "μ":
        config = dataclasses.replace(config, covariance_steps=0)
    else:
        sides = with_controls(sides, seed)[row.removeprefix("μ, ")]
    mapping = paper.train(jax.random.key(seed), *sides, config, silent)
    return {row: accuracy(mapping.map_source(sides[0].mean), mapping.map_target(sides[1].mean), pair.test, "nn")}


def defaults_rows(pair, sides, row, seed, _):
    mapping, status, *_ = jgalign.align_words(jax.random.key(seed), *sides, (pair.source.words, pair.target.words))
    x, y = mapping.map_source(sides[0]), mapping.map_target(sides[1])
    rows = {f"{row}: {criterion}": accuracy(x, y, pair.test, criterion) for criterion in ("nn", "csls")}
    for name, each in with_controls(sides, seed).items():
        x, y = mapping.map_source(each[0]), mapping.map_target(each[1])
        rows[f"{row}: dispersion, {name}"] = accuracy(x, y, pair.test, "dispersion")
    return rows | {f"{row}: % aligned": 100.0 * bool(status.aligned)}


def column(options, languages):
    """Each row's score for every seed. The controls are run if Welch's test tells μ from (μ, Σ) at the 5% level."""
    config = jgalign.PaperConfig(epochs=options.epochs, steps=options.steps)
    pair = with_lexicons(options.data, *(trained(options, side) for side in languages.split("-")), languages)
    sides, rows = [Embedding(table.vectors, table.variances) for table in pair[:2]], collections.defaultdict(list)

    def add(method, *names):
        for name, seed in itertools.product(names, range(options.seeds)):
            path = options.work / f"{languages} {name} {seed} {options.epochs} {options.steps}.json"
            if not path.exists():
                path.write_text(json.dumps(method(pair, sides, name, seed, config)))
            for row, score in json.loads(path.read_text()).items():
                rows[row].append(score)

    add(papers_rows, "μ", "μ, Σ")
    if stats.ttest_ind(rows["μ"], rows["μ, Σ"], equal_var=False).pvalue < 0.05:
        add(papers_rows, "μ, shuffled Σ", "μ, log frequency")
    add(defaults_rows, "default")
    return rows


def summary(scores):
    """The mean, and half of its 95% interval by Student's t."""
    half = stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores) if len(scores) > 1 else np.nan
    return f"{np.mean(scores):.1f} ± {half:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--corpus", default="corpora/novels.{}.txt.xz", help="under --data; {} is the language")
    parser.add_argument("--vectors", default="vectors/novels.{}.npz", help="the first means, likewise")
    parser.add_argument("--languages", nargs="+", default=["fr", "es", "de", "ru"], help="each is paired with en")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=jgalign.PaperConfig.epochs)
    parser.add_argument("--steps", type=int, default=jgalign.PaperConfig.steps)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    directions = [name for other in options.languages for name in (f"en-{other}", f"{other}-en")]
    columns = [column(options, languages) for languages in directions]
    print("| |", " | ".join(directions), "|\n" + "|---" * (len(directions) + 1) + "|")
    for row in max(columns, key=len):
        print(f"| {row} |", " | ".join(summary(each[row]) if row in each else "" for each in columns), "|")


if __name__ == "__main__":
    main()
