"""Maps from class labels alone, beside the same fit on the means alone and with the covariances shuffled.

Needs scikit-learn. With --netrep, it also times the fit beside that of a checkout of ahwillia/netrep.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from scipy.stats import ortho_group

import jgalign
from benchmarks.data import add_data_argument
from jgalign import Embedding

# The sentences before the first of these rows are for testing, and the source's end at the second.
TEST_END, SOURCE_END = 1000, 7500
TIMED_GAUSSIANS, TIMED_DIMENSION, TIMED_RUNS = 50, 64, 3


class Task(NamedTuple):
    """Each side's own rows with their labels, and paired rows to score."""

    source: tuple[np.ndarray, np.ndarray]
    target: tuple[np.ndarray, np.ndarray]
    test: tuple[np.ndarray, np.ndarray]


def sentences(data, classes, seed):
    """minilm and e5 on different sentences, whose classes are k-means clusters of a third encoder."""
    from sklearn.cluster import KMeans

    x, y, third = (np.load(data / f"sentences/{name}.npz")["vectors"].astype("f") for name in ("minilm", "e5", "para"))
    labels = KMeans(classes, n_init=1, random_state=seed).fit_predict(third)
    source, target = slice(TEST_END, SOURCE_END), slice(SOURCE_END, None)
    return Task((x[source], labels[source]), (y[target], labels[target]), (x[:TEST_END], y[:TEST_END]))


def halves(data, name, seed):
    """Each side has its own random half of the items, and all items are scored."""
    files = [np.load(data / f"clouds/{name}.{side}.npz") for side in "ab"]
    orders = [np.argsort(file["words"].astype(int)) for file in files]
    x, y = (file["vectors"][order] for file, order in zip(files, orders, strict=True))
    labels = np.unique(files[0]["labels"][orders[0]], return_inverse=True)[1]
    source, target = np.array_split(np.random.default_rng(seed).permutation(len(x)), 2)
    return Task((x[source], labels[source]), (y[target], labels[target]), (x, y))


def unit(rows):
    return np.asarray(rows) / np.linalg.norm(rows, axis=1, keepdims=True)


def precision(cosines):
    return 100 * np.mean(cosines.argmax(axis=1) == np.arange(len(cosines)))


def foscttm(cosines):
    """The share of the other side's items that lie nearer than the true partner, over both directions."""
    partners = np.diag(cosines)
    return (np.mean(cosines > partners[:, None]) + np.mean(cosines > partners)) / 2


def scores(task, measure, seed):
    """For each of the three fits, its score in the shared space and among the raw target vectors."""
    classes = 1 + int(max(task.source[1].max(), task.target[1].max()))
    source, target = (Embedding.from_samples(*side, classes=classes) for side in (task.source, task.target))
    # A random cycle leaves no class its own covariance.
    cycle = np.random.default_rng(seed).permutation(classes)
    shuffled = target.take(np.roll(cycle, 1)[np.argsort(cycle)])._replace(mean=target.mean)
    x, y = task.test
    for sides in ((source.mean, target.mean), (source, shuffled), (source, target)):
        mapping = jgalign.fit(*sides)
        yield (
            measure(unit(mapping.map_source(x)) @ unit(mapping.map_target(y)).T),
            measure(unit(mapping.to_target(x)) @ unit(y).T),
        )


def accuracy(data, seeds):
    tasks = {
        "minilm → e5, 10 classes, P@1": (lambda seed: sentences(data, 10, seed), precision, 1),
        "minilm → e5, 20 classes, P@1": (lambda seed: sentences(data, 20, seed), precision, 1),
        "things, 28 categories, P@1": (lambda seed: halves(data, "things", seed), precision, 1),
        "pbmc, 7 cell types, FOSCTTM": (lambda seed: halves(data, "pbmc", seed), foscttm, 3),
    }
    print(
        "| Shared space / raw target | Means alone | Shuffled covariances | Means and covariances |\n|---|---|---|---|"
    )
    for name, (task, measure, digits) in tasks.items():
        means = np.mean([list(scores(task(seed), measure, seed)) for seed in range(seeds)], axis=0)
        print(f"| {name} |", *(f"{shared:.{digits}f} / {raw:.{digits}f} |" for shared, raw in means), flush=True)


def planted(draws):
    """Two sides' means and covariances, exact or each estimated from its own `draws`, and the rotation between them."""
    random, shape = np.random.default_rng(0), (TIMED_GAUSSIANS, TIMED_DIMENSION)
    means, factors = random.normal(size=shape), random.normal(size=(*shape, TIMED_DIMENSION)) / TIMED_DIMENSION**0.5
    rotation, sides = ortho_group.rvs(TIMED_DIMENSION, random_state=0), []
    for turn in (np.eye(TIMED_DIMENSION), rotation):
        if draws is None:
            sides.append((means @ turn, turn.T @ factors @ factors.mT @ turn + 1e-3 * np.eye(TIMED_DIMENSION)))
            continue
        rows = (means[:, None] + random.normal(size=(TIMED_GAUSSIANS, draws, TIMED_DIMENSION)) @ factors.mT) @ turn
        sides.append((rows.mean(axis=1), np.stack([np.cov(each.T) for each in rows])))
    return sides, rotation


def cpu_seconds(function):
    """The result of a first call, and the median CPU time of later ones."""
    result, times = function(), []
    for _ in range(TIMED_RUNS):
        began = time.process_time()
        function()
        times.append(time.process_time() - began)
    return result, statistics.median(times)


def speed(draws):
    from netrep.metrics import GaussianStochasticMetric

    sides, rotation = planted(draws)
    points = np.random.default_rng(1).normal(size=(1000, TIMED_DIMENSION))

    def ours():
        return jax.block_until_ready(jgalign.fit(*(Embedding.from_covariance(*side) for side in sides)))

    def theirs():
        metric = GaussianStochasticMetric()
        metric.fit(*sides)
        return metric.T.T

    (mapping, our_time), (matrix, their_time) = cpu_seconds(ours), cpu_seconds(theirs)
    print(f"\n| Draws: {draws or 'exact'} | CPU seconds, warm | Cosine of new points |\n|---|---|---|")
    for name, seconds, mapped in (
        ("netrep", their_time, points @ matrix),
        ("jgalign", our_time, mapping.to_target(points)),
    ):
        print(f"| {name} | {seconds:.3f} | {np.mean(np.sum(unit(mapped) * unit(points @ rotation), axis=1)):.4f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--seeds", type=int, default=3, help="of the clusters, halves and shuffles; 0 skips them")
    parser.add_argument("--netrep", type=Path, help="a checkout of netrep")
    options = parser.parse_args()
    if options.seeds:
        accuracy(options.data, options.seeds)
    if options.netrep:
        sys.path.insert(0, str(options.netrep))
        speed(draws=None)
        speed(draws=500)


if __name__ == "__main__":
    main()
