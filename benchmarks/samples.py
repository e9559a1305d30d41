"""Two samples with no item in common: sentences, cells, objects and digits, aligned with no pairs.

`accuracy` scores the default on each case. `verdict` counts how right and wrong maps of them are judged. The digits
need scikit-learn.
"""

import argparse
import itertools
import json
import time
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial
from scipy.spatial.distance import cdist

import jgalign
from benchmarks.data import add_data_argument
from jgalign.alignment.rules import Rule
from jgalign.alignment.starts import Recipe, transport_start

SENTENCES = "minilm:e5", "para:minilm", "e5:para"
HALVES = "pbmc", "citeseq", "snare", "things"
WHOLE = "allen:all", "snare:all", "scgem:all", "arenas:all"
DIGITS = "digits:8", "digits:16", "digits:32"
TEST_SENTENCES, DIGIT_ROWS = 1000, 500


class Case(NamedTuple):
    """Two sides to align, paired rows to score the map on, and the classes of all four if they are known."""

    source: np.ndarray
    target: np.ndarray
    test_source: np.ndarray
    test_target: np.ndarray
    labels: tuple | None = None


def load_case(data, name, seed):
    first, _, second = name.partition(":")
    random = np.random.default_rng(seed)
    if first == "digits":
        from sklearn.datasets import load_digits
        from sklearn.decomposition import PCA

        pixels, labels = load_digits(return_X_y=True)
        x, y = (np.maximum((pixels - pixels.mean(0)) @ random.normal(size=(64, 256)), 0) for _ in range(2))
        x, y = (PCA(int(second), svd_solver="full").fit_transform(side) for side in (x, y))
        x, y = x.astype("f4"), y.astype("f4")
        rows, columns = np.split(random.permutation(len(x))[: 2 * DIGIT_ROWS], 2)
        return Case(x[rows], y[columns], x, y, (labels[rows], labels[columns], labels))
    if first == "planted":
        # Each of 300 clusters spreads in 8 directions of its own.
        count, shapes = int(second), np.random.default_rng(0).normal(size=(300, 9, 128)).astype("f4")
        x = np.concatenate(
            [shape[0] + 0.3 * random.standard_normal((count // 140, 8), "f4") @ shape[1:] for shape in shapes]
        )
        x = random.permutation(x) * np.arange(1, 129, dtype="f4") ** -0.5
        y = x @ np.linalg.qr(random.standard_normal((128, 128), "f4"))[0]
        x, y = (side + 0.1 * random.standard_normal(side.shape, "f4") for side in (x, y))
        return Case(x[:count], y[count : 2 * count], x[-TEST_SENTENCES:], y[-TEST_SENTENCES:])
    if second not in ("", "all"):
        x, y = (np.load(data / "sentences" / f"{each}.npz")["vectors"].astype("f4") for each in (first, second))
        half = (len(x) + TEST_SENTENCES) // 2
        return Case(x[TEST_SENTENCES:half], y[half:], x[:TEST_SENTENCES], y[:TEST_SENTENCES])
    files = [np.load(data / "clouds" / f"{first}.{side}.npz") for side in "ab"]
    orders = [file["words"].astype(int).argsort() for file in files]
    x, y = (file["vectors"][order] for file, order in zip(files, orders, strict=True))
    rows, columns = random.permutation(len(x)), random.permutation(len(y))
    if not second:
        rows, columns = rows[: len(x) // 2], rows[len(x) // 2 :]
    labels = np.unique(files[0]["labels"][orders[0]], return_inverse=True)[1] if "labels" in files[0] else None
    return Case(x[rows], y[columns], x, y, None if labels is None else (labels[rows], labels[columns], labels))


def distances(mapping, case):
    x, y = np.asarray(mapping.map_source(case.test_source)), np.asarray(mapping.map_target(case.test_target))
    return cdist(x, y, "cosine" if mapping.source.on_sphere else "euclidean")


def scores(mapping, case):
    """P@1 in per cent, FOSCTTM, and the lowest share of a class whose nearest row is of that class."""
    apart = distances(mapping, case)
    nearest, own = apart.argmin(axis=1), apart.diagonal()
    found = {
        "P@1": 100 * np.mean(nearest == np.arange(len(own))),
        "FOSCTTM": np.mean([apart < own, apart < own[:, None]]),
    }
    if case.labels:
        labels = case.labels[2]
        found["worst class"] = min(np.mean(labels[nearest[labels == each]] == each) for each in set(labels))
    return {name: round(float(value), 3) for name, value in found.items()}


def default_runs(case, key):
    yield "default", case, lambda: jgalign.align(key, case.source, case.target)


def guided_runs(case, key):
    """The default with the first test rows as known pairs, and with labels for 100 rows a side."""
    for count in (5, 60):
        sides = np.r_[case.test_source[:count], case.source], np.r_[case.test_target[:count], case.target]
        yield (
            f"{count} pairs",
            case,
            lambda sides=sides, count=count: jgalign.align(key, *sides, dictionary=np.c_[:count, :count]),
        )
    if case.labels:
        labels = tuple(np.where(np.arange(len(side)) < 100, side, -1) for side in case.labels[:2])
        yield "100 labels", case, lambda: jgalign.align(key, case.source, case.target, labels=labels)


def verdict_runs(case, key):
    """The default, and maps that are wrong by construction."""
    yield from default_runs(case, key)
    x, y, random = case.source, case.target, np.random.default_rng(jax.random.key_data(key).tolist())
    # The unrelated side keeps its clusters, but each is mirrored in its own way.
    groups = cdist(y, y[:10]).argmin(axis=1)
    signs = random.choice([-1, 1], (10, y.shape[1]))
    unrelated = ((y - y.mean(0)) * signs[groups] + y.mean(0)).astype("f4")
    yield "unrelated", case, lambda: jgalign.align(key, x, unrelated, jgalign.Config(costly_starts=0))
    # The two largest classes, or of ten clusters, exchange their partners.
    groups = cdist(case.test_source, case.test_source[:10]).argmin(axis=1) if case.labels is None else case.labels[2]
    first, second = (np.flatnonzero(groups == each) for each in np.bincount(groups).argsort()[-2:])
    partners = np.arange(len(groups))
    partners[first], partners[second] = random.choice(second, len(first)), random.choice(first, len(second))
    swapped = jgalign.fit(case.test_source, case.test_target[partners])
    yield "two clusters swapped", case, lambda: (swapped, jgalign.assess(key, swapped, x, y))
    for share in (0.75, 1.0):
        start = jgalign.Start(Partial(transport_start, recipe=Recipe(rank=0.0, profile=3.0, share=share)))
        yield "one transport start", case, lambda start=start: jgalign.align(key, x, y, starts=[start])


PARTS = {
    "accuracy": (default_runs, (*SENTENCES, *HALVES, *WHOLE)),
    "guided": (guided_runs, HALVES),
    "verdict": (verdict_runs, (*HALVES, *DIGITS)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument(
        "--cases", nargs="*", help="names such as minilm:e5, pbmc, allen:all, digits:16 or planted:20000"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--log", type=Path, required=True, help="each run is added here, and the table covers all")
    options = parser.parse_args()
    runs, names = PARTS[options.part]
    for name, seed in itertools.product(names if options.cases is None else options.cases, range(options.seeds)):
        case = load_case(options.data, name, seed)
        best = scores(jgalign.fit(case.test_source, case.test_target), case)
        for kind, scored, make in runs(case, jax.random.key(seed)):
            began = time.process_time()
            mapping, status = jax.block_until_ready(make())
            run = {"case": name, "kind": kind, "seed": seed, "CPU s": round(time.process_time() - began, 1)}
            run |= scores(mapping, scored) | {"supervised": best, "verdict": status.verdict}
            run |= {"rule": Rule(int(status.rule)).name.lower(), "starts": int(status.starts)}
            run |= {name: round(float(getattr(status, name)), 2) for name in ("contrast", "misfit")}
            quality = jgalign.regions(jax.random.key(seed), mapping, case.source, case.target).quality
            run |= {"quality": round(float(quality), 2)}
            with options.log.open("a") as file:
                print(json.dumps(run), file=file)
    summarise(list(map(json.loads, options.log.read_text().splitlines())))


def good(run):
    """Whether a map is nearly as good as the one that is fitted to all true pairs, in every class."""
    best = run["supervised"]
    close = run["FOSCTTM"] <= best["FOSCTTM"] + 0.05 and run.get("worst class", 1) >= best.get("worst class", 0) / 2
    return close and run["kind"] != "unrelated"


def summarise(runs):
    print("| Case | Run | P@1 | FOSCTTM | CPU s | Good, aligned | Good, refused | Bad, aligned | Bad, refused |")
    for case, kind in dict.fromkeys((run["case"], run["kind"]) for run in runs):
        part = [run for run in runs if (run["case"], run["kind"]) == (case, kind)]
        means = (f"{np.mean([run[name] for run in part]):.3g}" for name in ("P@1", "FOSCTTM", "CPU s"))
        outcomes = [(good(run), run["verdict"] == "aligned") for run in part]
        counts = (str(outcomes.count(each)) for each in itertools.product((True, False), repeat=2))
        print("|", " | ".join([case, kind, *means, *counts]), "|")


if __name__ == "__main__":
    main()
