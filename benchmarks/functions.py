"""The public functions' first and later calls, on a small and a large input, beside NumPy, SciPy or POT.

It needs no data. A search that has no peer as a function has no baseline here; `benchmarks.commands` has its peers.
"""

import argparse
import time

import jax
import numpy as np
import ot
import scipy.linalg
import scipy.optimize
from scipy.spatial.distance import cdist

import jgalign
from benchmarks import plain
from benchmarks.accelerator import planted
from jgalign.alignment.starts import transport_start
from jgalign.evaluation.retrieval import translate
from jgalign.evaluation.translation import translation_ranks
from jgalign.ops import gaussian, log_transport, neighbours, orthogonal, transport

SIZES = {"small": (300, 20), "large": (8000, 100)}
PLAN_ROWS, CLASSES = 1500, 20
# A warm time is the least of this many calls, or of as many as begin within this many seconds.
REPEATS, PATIENCE = 9, 2


def jobs(x, y):
    """Each function's call, its baseline's name, and the baseline's call."""
    key, rows, few = jax.random.key(0), np.arange(len(x)), slice(PLAN_ROWS)
    mapping, problem = jgalign.align(key, x, y).mapping, jgalign.prepare(x, y)
    a, b = plain.unit(np.asarray(mapping.map_source(x))), plain.unit(np.asarray(mapping.map_target(y)))
    cost, variance = -a[few] @ b[few].T, 1 + x**2
    masses = [np.ones(len(cost), "f4")] * 2
    one_round = "a plain round", lambda: plain.rotation(a, b[plain.csls_best(a, b, rows)])
    by_csls = "NumPy", lambda: plain.csls_best(a, b, rows)
    by_pot = "POT", lambda: ot.sinkhorn(*masses, cost, 0.05, stopThr=1e-3)
    sides = jgalign.Embedding(x, variance), jgalign.Embedding(y, variance[::-1])
    labels = (x @ x[:CLASSES].T).argmax(axis=1)
    classes = [jgalign.Embedding.from_samples(side, labels) for side in (x, a)]
    return {
        "align": (lambda: jgalign.align(key, x, y), "", None),
        "align_many": (lambda: jgalign.align_many(key, [x, y]), "", None),
        "sweep, 2 seeds": (lambda: jgalign.sweep(jax.random.split(key), x, y), "", None),
        "prepare": (lambda: jgalign.prepare(x, y), *one_round),
        "transport_start": (lambda: transport_start(key, problem), *one_round),
        "refine": (lambda: jgalign.refine(key, mapping, problem), *one_round),
        "assess": (lambda: jgalign.assess(key, mapping, x, y), *one_round),
        "regions": (lambda: jgalign.regions(key, mapping, x, y), *one_round),
        "fit": (lambda: jgalign.fit(x, y), "SciPy's least squares", lambda: scipy.linalg.lstsq(x, y)),
        "fit_dictionary": (lambda: jgalign.fit_dictionary(x, a, np.column_stack([rows, rows])[::2]), *one_round),
        "from_samples": (
            lambda: jgalign.Embedding.from_samples(x, labels),
            "NumPy",
            lambda: plain.class_gaussians(x, labels),
        ),
        "fit, Gaussians": (lambda: jgalign.fit(*classes), *one_round),
        "fit_labels": (lambda: jgalign.fit_labels(x, a, labels, labels), *one_round),
        "to_target": (lambda: mapping.to_target(x), "NumPy", lambda: plain.unit(x) @ np.linalg.pinv(x[: x.shape[1]])),
        "match": (lambda: jgalign.match(mapping, x, y), *by_csls),
        "match, one to one": (
            lambda: jgalign.match(mapping, x[few], y[few], True),
            "SciPy",
            lambda: scipy.optimize.linear_sum_assignment(cdist(a[few], b[few], "sqeuclidean")),
        ),
        "rank_translations": (lambda: jgalign.rank_translations(a, b), *by_csls),
        "translate": (lambda: translate(a, b, rows), *by_csls),
        "translation_ranks": (lambda: translation_ranks(a, b, rows, rows[:, None]), *by_csls),
        "nearest_neighbours": (lambda: neighbours.nearest_neighbours(a, b), "NumPy", lambda: (a @ b.T).argmax(axis=1)),
        "procrustes": (lambda: orthogonal.procrustes(a, b), "NumPy", lambda: plain.rotation(a, b)),
        "sinkhorn": (lambda: transport.sinkhorn(cost, 0.05), *by_pot),
        "log_sinkhorn": (lambda: log_transport.log_sinkhorn(cost, 0.05), *by_pot),
        "alignment_loss": (
            lambda: jgalign.alignment_loss(a[few], b[few]),
            "POT",
            lambda: ot.bregman.empirical_sinkhorn_divergence(a[few], b[few], 0.05, stopThr=1e-3 / len(cost)),
        ),
        "squared_wasserstein": (
            lambda: gaussian.squared_wasserstein(*sides),
            "NumPy",
            lambda: np.sum((x - y) ** 2 + (np.sqrt(variance) - np.sqrt(variance[::-1])) ** 2, axis=1),
        ),
    }


def seconds(call):
    began = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - began


def warm_seconds(call):
    times = []
    while len(times) < REPEATS and sum(times) < PATIENCE:
        times.append(seconds(call))
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", nargs="+", help="the functions to time (default: all)")
    options = parser.parse_args()
    jax.config.update("jax_enable_compilation_cache", False)
    print("| Function | Input | First call | Warm | Baseline | Its milliseconds |\n" + "|---" * 6 + "|")
    for size in options.sizes:
        for name, (ours, baseline, theirs) in jobs(*planted(*SIZES[size])).items():
            if options.only is None or name in options.only:
                jax.clear_caches()
                times = f"{1000 * seconds(ours):,.0f} | {1000 * warm_seconds(ours):,.1f}"
                plainly = f"{1000 * warm_seconds(theirs):,.1f}" if theirs else ""
                shape = "{:,} × {}".format(*SIZES[size])
                print(f"| {name} | {shape} | {times} | {baseline} | {plainly} |", flush=True)


if __name__ == "__main__":
    main()
