"""The public functions' first and second calls, on a small and a large input, beside NumPy, SciPy or POT.

It needs no data. A stage that has no peer is set beside one round of plain self-learning.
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
PLAN_ROWS = 1500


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
    return {
        "align": (lambda: jgalign.align(key, x, y), *one_round),
        "align_many": (lambda: jgalign.align_many(key, [x, y]), *one_round),
        "sweep, 2 seeds": (lambda: jgalign.sweep(jax.random.split(key), x, y), *one_round),
        "prepare": (lambda: jgalign.prepare(x, y), *one_round),
        "transport_start": (lambda: transport_start(key, problem), *one_round),
        "refine": (lambda: jgalign.refine(key, mapping, problem), *one_round),
        "assess": (lambda: jgalign.assess(key, mapping, x, y), *one_round),
        "fit": (lambda: jgalign.fit(x, y), "SciPy's least squares", lambda: scipy.linalg.lstsq(x, y)),
        "to_target": (lambda: mapping.to_target(x), "NumPy", lambda: plain.unit(x) @ np.linalg.pinv(x[: x.shape[1]])),
        "match": (lambda: jgalign.match(mapping, x, y), *by_csls),
        "match, one to one": (
            lambda: jgalign.match(mapping, x[few], y[few], True),
            "SciPy",
            lambda: scipy.optimize.linear_sum_assignment(cdist(a[few], b[few], "sqeuclidean")),
        ),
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", nargs="+", help="the functions to time (default: all)")
    options = parser.parse_args()
    jax.config.update("jax_enable_compilation_cache", False)
    print("| Function | Input | First call | Second call | Baseline | Its milliseconds |\n" + "|---" * 6 + "|")
    for size in options.sizes:
        for name, (ours, baseline, theirs) in jobs(*planted(*SIZES[size])).items():
            if options.only is None or name in options.only:
                jax.clear_caches()
                first, second, plainly = (1000 * seconds(call) for call in (ours, ours, theirs))
                shape = "{:,} × {}".format(*SIZES[size])
                print(f"| {name} | {shape} | {first:,.0f} | {second:,.1f} | {baseline} | {plainly:,.1f} |", flush=True)


if __name__ == "__main__":
    main()
