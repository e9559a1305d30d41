"""Accuracy and verdicts on real pairs, with right maps and with wrong ones.

Each run is added to --log as it ends, and a run that is already there is not made again.
"""

import argparse
import functools
import json
import time
from pathlib import Path

import jax
import numpy as np
import scipy.linalg

import jgalign
from benchmarks.data import accuracy, add_data_argument, as_rows, load_pair, pair_names
from jgalign.alignment.rules import Rule
from jgalign.alignment.starts import Recipe, dictionary_start, transport_start
from jgalign.evaluation.retrieval import translate

# The verdict's thresholds were set on these pairs. The others are held out.
CALIBRATION = "web-en-fr wiki-es-en help-en-es novels-en-fr help-en-hu help-en-ru novels-en-ru".split()
DEFAULT_KINDS = ("no dictionary", "rows shuffled", "25 pairs", "whole dictionary")
MINED_WORDS = 2000


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def random_start(key, problem):
    rotation = jax.random.orthogonal(key, problem.source.axes.shape[1])
    return jgalign.Mapping(problem.source.frame.then(rotation), problem.target.frame)


def cases(pair, name):
    """Each run's kind, its seed, and a function from a key to its mapping and verdict."""
    x, y, known = pair.source.vectors, pair.target.vectors, as_rows(pair.train)
    random = np.random.default_rng(list(name.encode()))

    def run(source=x, target=y, pairs=None, **options):
        # Dictionaries of one length share their compiled code.
        padded = None if pairs is None else np.pad(pairs, ((0, len(known) - len(pairs)), (0, 0)), constant_values=-1)
        return functools.partial(jgalign.align, source=source, target=target, dictionary=padded, **options)

    def mined(make):
        def go(key):
            mapping, count = make(key), min(MINED_WORDS, len(known))
            rows = np.arange(count)
            partners = translate(mapping.map_source(x[:count]), mapping.map_target(y[: 2 * MINED_WORDS]), rows).indices
            return run(pairs=np.column_stack([rows, partners]), starts=[dictionary_start])(key)

        return go

    def foreign(pairs):
        matrix = scipy.linalg.orthogonal_procrustes(unit(x[pairs[:, 0]]), unit(y[pairs[:, 1]]))[0]
        mapping = jgalign.Mapping.from_matrix(matrix)
        return lambda key: (mapping, jgalign.assess(key, mapping, x, y))

    yield "whole dictionary", 0, run(pairs=known)
    words = pair.source.words, pair.target.words
    yield "no dictionary", 0, lambda key: jgalign.align_words(key, x, y, words)[:2]
    few, shuffled = random.permutation(known[:1000])[:25], (random.permutation(x), random.permutation(y))
    # On the other pairs these two take minutes each.
    if not name.endswith(("-ru", "-hu")):
        yield "25 pairs", 0, run(pairs=few)
        yield "rows shuffled", 0, run(*shuffled)
    short = jgalign.Config(costly_starts=0)
    for seed in range(3):
        start = functools.partial(transport_start, recipe=Recipe(*np.float32([seed / 2, 0, 0.6, 0.1])))
        yield "one transport start", seed, run(config=short, starts=[start])
        yield "one random start", seed, run(config=short, starts=[random_start])
    for seed in range(3):
        yield "pairs mined under a random rotation", seed, mined(lambda key: random_start(key, jgalign.prepare(x, y)))
        wrong = np.column_stack([known[:, 0], random.permutation(known[:, 1])])
        yield "a wrong dictionary", seed, run(pairs=wrong, starts=[dictionary_start])
    yield "pairs mined under a refined random map", 0, mined(lambda key: run(starts=[random_start])(key).mapping)
    for seed, count in enumerate((25, 100, len(known), len(known) // 2)):
        yield "SciPy's Procrustes on 25 pairs to all, by assess", seed, foreign(random.permutation(known)[:count])


def summarise(runs):
    supervised = {run["name"]: run["csls"] for run in runs if run["kind"] == "whole dictionary"}
    print("| Pair |", " | ".join(DEFAULT_KINDS), "|\n" + "|---" * 5 + "|")
    for name in supervised:
        chosen = {run["kind"]: run for run in runs if run["name"] == name}
        cells = (
            ("{:.1f}" if run["verdict"] == "aligned" else "({:.1f})").format(run["csls"]) if run else ""
            for run in map(chosen.get, DEFAULT_KINDS)
        )
        print(f"| {name} |", " | ".join(cells), "|")
    for title, calibration in (("Calibration", True), ("Held out", False)):
        part = [run for run in runs if (run["name"] in CALIBRATION) == calibration]
        print(f"\n| {title} | Good, aligned | Good, refused | Bad, aligned | Bad, refused |\n" + "|---" * 5 + "|")
        for kind in [*dict.fromkeys(run["kind"] for run in part), "all"]:
            outcomes = [
                (run["csls"] >= supervised[run["name"]] / 2, run["verdict"] == "aligned")
                for run in part
                if kind in (run["kind"], "all")
            ]
            counts = (outcomes.count((good, aligned)) for good in (True, False) for aligned in (True, False))
            print(f"| {kind} |", " | ".join(map(str, counts)), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--pairs", nargs="*", help="(default: all)")
    options = parser.parse_args()
    options.log.touch()
    runs = list(map(json.loads, options.log.read_text().splitlines()))
    for name in pair_names(options.data) if options.pairs is None else options.pairs:
        pair = load_pair(options.data, name)
        rows = as_rows(pair.train)
        fitted = jgalign.fit(pair.source.vectors[rows[:, 0]], pair.target.vectors[rows[:, 1]])
        mapped = fitted.map_source(pair.source.vectors), fitted.map_target(pair.target.vectors)
        print(f"{name}, fit: {accuracy(*mapped, pair.test):.1f}", flush=True)
        for kind, seed, make in cases(pair, name):
            if any((run["kind"], run["name"], run["seed"]) == (kind, name, seed) for run in runs):
                continue
            began = time.perf_counter()
            mapping, status = make(jax.random.key(seed))
            run = {"kind": kind, "name": name, "seed": seed, "verdict": status.verdict}
            run["seconds"] = round(time.perf_counter() - began, 1)
            mapped = mapping.map_source(pair.source.vectors), mapping.map_target(pair.target.vectors)
            run["csls"] = round(accuracy(*mapped, pair.test), 2)
            run |= {field: round(value.item(), 2) for field, value in status._asdict().items()}
            runs.append(run | {"rule": Rule(int(status.rule)).name})
            with options.log.open("a") as file:
                print(json.dumps(runs[-1]), file=file)
    summarise(runs)


if __name__ == "__main__":
    main()
