"""Planted Gaussians with no pairs, aligned with their covariances, by their means alone, and with shuffled covariances.

Each side estimates every Gaussian from 500 draws of its own. A run succeeds if it is `aligned`, 95% of its matches are
right, and new points are mapped to within a cosine of 0.95 on average.
"""

import argparse
import resource
import time

import jax
import numpy as np
from scipy.stats import ortho_group

import jgalign
from jgalign import Embedding

DRAWS = 500
# Rows, dimension, rank, and the standard deviations of the means and of the noise on them. A draw's is about 1.
CASES = {
    "weak means": (100, 16, 16, 0.05, 0.0),
    "noisy means": (100, 16, 16, 1.0, 1.0),
    "zero means": (100, 16, 16, 0.0, 0.0),
    "equal spectra": (100, 16, 16, 0.05, 0.0),
    "rank 4": (20, 32, 4, 1.0, 0.0),
    "rank 4, weak means": (20, 32, 4, 0.05, 0.0),
    "rank 4, from_covariance": (20, 32, 4, 1.0, 0.0),
    "rank 4, from_samples": (20, 32, 4, 1.0, 0.0),
}
VARIANTS = ("covariances", "means alone", "shuffled", "unrelated")


def population(random, case):
    rows, dimension, rank, spread, _ = CASES[case]
    factors = random.normal(size=(rows, dimension, rank)) / rank**0.5
    if case == "equal spectra":
        factors = np.linalg.qr(factors)[0] * np.geomspace(2, 0.3, rank)
    return spread * random.normal(size=(rows, dimension)), factors


def estimated(random, case, means, factors):
    rows, dimension, rank, spread, noise = CASES[case]
    draws = means[:, None] + random.normal(size=(rows, DRAWS, rank)) @ factors.mT
    if "from_samples" in case:
        return Embedding.from_samples(draws.reshape(-1, dimension).astype("f4"), np.arange(rows).repeat(DRAWS))
    means = draws.mean(axis=1)
    _, lengths, axes = np.linalg.svd((draws - means[:, None]) / DRAWS**0.5, full_matrices=False)
    factors = (axes.mT * lengths[:, None])[..., :rank]
    if "from_covariance" in case:
        return Embedding.from_covariance(means.astype("f4"), (factors @ factors.mT).astype("f4"))
    means = means * (spread > 0) + noise * random.normal(size=means.shape)
    return Embedding(means.astype("f4"), None, factors.astype("f4"))


def run(case, variant, seed):
    random = np.random.default_rng(seed)
    means, factors = population(random, case)
    source = estimated(random, case, means, factors)
    if variant == "unrelated":
        means, factors = population(random, case)
    rotation, order = ortho_group.rvs(means.shape[1], random_state=random), random.permutation(len(means))
    target = estimated(random, case, (means @ rotation)[order], (rotation.T @ factors)[order])
    if variant == "means alone":
        source, target = source.mean, target.mean
    if variant == "shuffled":
        target = target._replace(factor=random.permutation(target.factor))
    mapping, status = jgalign.align(jax.random.key(seed), source, target)
    matches = jgalign.match(mapping, source, target)
    new = random.normal(size=(200, means.shape[1])).astype("f4")
    mapped, true = np.asarray(mapping.to_target(new)), new @ rotation
    cosine = np.mean(np.sum(mapped * true, 1) / (np.linalg.norm(mapped, axis=1) * np.linalg.norm(true, axis=1) + 1e-30))
    right = np.mean(np.asarray(matches.indices) == order.argsort())
    succeeded = bool(status.aligned) and right >= 0.95 and cosine >= 0.95
    return succeeded, bool(status.aligned), bool(status.matched), right, cosine, np.mean(matches.confidence)


def large():
    """10,000 Gaussians of rank 8 in 300 dimensions, and a rotated, shuffled copy with 5% of noise."""
    random = np.random.default_rng(0)
    rotation, order = ortho_group.rvs(300, random_state=0).astype("f4"), random.permutation(10_000)
    means = 0.05 * random.standard_normal((10_000, 300), "f4")
    factors = random.standard_normal((10_000, 300, 8), "f4") * random.uniform(0.1, 0.6, (10_000, 1, 8)).astype("f4")
    source = Embedding(means, None, factors)
    noisy = (part * (1 + 0.05 * random.standard_normal(part.shape, "f4")) for part in (means, factors))
    target = Embedding((next(noisy) @ rotation)[order], None, (rotation.T @ next(noisy))[order])
    began = time.process_time()
    mapping, status = jgalign.align(jax.random.key(0), source, target)
    print(status.message, f"{time.process_time() - began:.0f} CPU s.", flush=True)
    right = np.mean(np.asarray(jgalign.match(mapping, source, target).indices) == order.argsort())
    print(f"{right:.1%} right, peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=CASES)
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--large", action="store_true", help="run 10,000 Gaussians instead, and report the memory")
    options = parser.parse_args()
    if options.large:
        return large()
    print("| Case | Run | Succeeded | `aligned` | `matched` | Right matches | Cosine | Confidence |")
    print("|---" * 8 + "|")
    for case in options.cases:
        for variant in options.variants:
            runs = np.array([run(case, variant, seed) for seed in range(options.seeds)], float)
            cells = [f"{count:.0f} of {options.seeds}" for count in runs[:, :3].sum(0)]
            cells += [f"{mean:.2f}" for mean in runs[:, 3:].mean(0)]
            print(f"| {case} | {variant} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
