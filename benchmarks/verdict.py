"""Accuracy and verdicts of the default pipeline, on real pairs and on pairs that cannot be aligned.

Each run is added to --log as it ends, and a run that is already there is not made again.
"""

import argparse
import json
import time
from pathlib import Path

import jax
import numpy as np

import jgalign
from benchmarks.data import accuracy, add_data_argument, as_rows, load_pair, pair_names

SEEDS = 3
# Each shape's number of seeds. Only the last is large enough for costly starts.
SYNTHETIC_SHAPES = {(200, 2): 4, (200, 3): 4, (900, 24): 4, (2000, 40): 2}


def random_rotation(random, dimension):
    return np.linalg.qr(random.normal(size=(dimension, dimension)))[0]


def look_alike(random, vectors):
    """Gaussian noise with the covariance of `vectors` and the trend of their mean and length over rank."""
    basis = np.vander(np.log(np.arange(len(vectors)) + 20.0), 3)
    trend = basis @ np.linalg.lstsq(basis, vectors, rcond=None)[0]
    noise = random.normal(size=vectors.shape) @ np.linalg.cholesky(np.cov((vectors - trend).T)).T
    noise *= np.linalg.norm(vectors - trend, axis=1, keepdims=True) / np.linalg.norm(noise, axis=1, keepdims=True)
    return (trend + noise) @ random_rotation(random, vectors.shape[1])


def synthetic(random, kind, shape):
    spectrum = np.arange(1, shape[1] + 1) ** -0.5
    if kind == "noise":
        return random.normal(size=shape)
    if kind == "clusters":
        centres = random.normal(size=(12, shape[1]))
        return (centres[random.integers(12, size=shape[0])] + 0.3 * random.normal(size=shape)) * spectrum
    trend = np.log(np.arange(shape[0]) + 20.0)[:, None] * np.eye(shape[1])[0]
    return (random.exponential(size=shape) * spectrum + trend) @ random_rotation(random, shape[1])


def cases(data):
    """Each run's kind, name, seed, two sides, dictionary, and what scores a mapping if there is a right one."""
    for name in pair_names(data):
        pair = load_pair(data, name)
        x, y, known = pair.source.vectors, pair.target.vectors, as_rows(pair.train)

        def score(mapping, x=x, y=y, test=pair.test):
            return accuracy(mapping.map_source(x), mapping.map_target(y), test)

        random = np.random.default_rng(list(name.encode()))
        yield "whole dictionary", name, 0, x, y, known, score
        for seed in range(SEEDS):
            yield "no dictionary", name, seed, x, y, None, score
        yield "25 pairs", name, 0, x, y, random.permutation(known[:1000])[:25], score
        if not name.endswith("-ru"):
            yield "shuffled rows", name, 0, random.permutation(x), random.permutation(y), None, score
        if name.endswith("-fr"):
            yield "same spectrum and trend", name, 0, look_alike(random, x), look_alike(random, x), None, None
    for shape, seeds in SYNTHETIC_SHAPES.items():
        for kind in ("noise", "clusters", "skewed with a trend"):
            for seed in range(seeds):
                random = np.random.default_rng([seed, len(kind), *shape])
                sides = synthetic(random, kind, shape), synthetic(random, kind, shape)
                yield f"unrelated: {kind}", str(shape), seed, *sides, None, None
                if shape[0] >= jgalign.Config().start_words:
                    made_up = random.integers(shape[0], size=(25, 2))
                    yield "unrelated, 25 made-up pairs", f"{kind} {shape}", seed, *sides, made_up, None


def summarise(runs):
    supervised = {run["name"]: run["csls"] for run in runs if run["kind"] == "whole dictionary"}
    kinds = ("no dictionary", "25 pairs", "whole dictionary", "shuffled rows")
    print("| Pair |", " | ".join(kinds), "|\n" + "|---" * 5 + "|")
    for name in supervised:
        cells = []
        for kind in kinds:
            chosen = [run for run in runs if (run["kind"], run["name"]) == (kind, name)]
            scores = sorted(run["csls"] for run in chosen)
            span = " to ".join(dict.fromkeys(f"{score:.1f}" for score in scores[:1] + scores[-1:]))
            cells.append(" ".join([span, *{f"({run['verdict']})" for run in chosen if run["verdict"] != "aligned"}]))
        print(f"| {name} |", " | ".join(cells), "|")
    print("\n| Runs | Good, aligned | Good, refused | Bad, aligned | Bad, refused |\n" + "|---" * 5 + "|")
    for kind in [*dict.fromkeys(run["kind"] for run in runs), "all"]:
        outcomes = [
            (run["csls"] is not None and run["csls"] >= supervised[run["name"]] / 2, run["verdict"] == "aligned")
            for run in runs
            if kind in (run["kind"], "all")
        ]
        counts = (outcomes.count((good, aligned)) for good in (True, False) for aligned in (True, False))
        print(f"| {kind} |", " | ".join(map(str, counts)), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--log", type=Path, required=True)
    options = parser.parse_args()
    options.log.touch()
    runs = list(map(json.loads, options.log.read_text().splitlines()))
    for kind, name, seed, source, target, dictionary, score in cases(options.data):
        if any((run["kind"], run["name"], run["seed"]) == (kind, name, seed) for run in runs):
            continue
        began = time.perf_counter()
        mapping, status = jgalign.align_with_progress(
            jax.random.key(seed), source, target, dictionary=dictionary, progress=lambda *_: None
        )
        run = {"kind": kind, "name": name, "seed": seed, "verdict": status.verdict}
        run |= {"seconds": round(time.perf_counter() - began), "csls": score and round(score(mapping), 2)}
        runs.append(run | {field: round(value.item(), 2) for field, value in status._asdict().items()})
        with options.log.open("a") as file:
            print(json.dumps(runs[-1]), file=file)
    summarise(runs)


if __name__ == "__main__":
    main()
