"""Clouds with a known answer."""

import functools

import numpy as np
from scipy.stats import ortho_group

from jgalign import Embedding


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def rotation(seed, dimension):
    return ortho_group.rvs(dimension, random_state=seed).astype(np.float32)


def clustered(seed, count=900, dimension=24, clusters=12):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(clusters, dimension))
    points = centres[random.integers(clusters, size=count)] + 0.4 * random.normal(size=(count, dimension))
    return points.astype(np.float32)


def copy_of(points, seed=1, noise=0.02):
    """A rotated, shuffled, noisy copy, and the row in it of each point."""
    order = np.random.default_rng(seed).permutation(len(points))
    return (points @ rotation(seed, points.shape[1]) + noise * normal(seed + 100, *points.shape))[
        order
    ], order.argsort()


def recovered(mapping, source, target, truth):
    """The share of source rows whose nearest mapped target is the true one."""
    x, y = np.asarray(mapping.map_source(source), float), np.asarray(mapping.map_target(target), float)
    return np.mean((2 * x @ y.T - (y**2).sum(1)).argmax(1) == truth)


KINDS = ("spherical", "diagonal", "low rank", "full")


def gaussians_of(kind, seed, count=6, dimension=3):
    mean, variance = normal(seed, count, dimension), np.exp(normal(seed + 1, count, dimension) / 2)
    if kind == "full":
        root = normal(seed + 2, count, dimension, 4 * dimension) / 3
        return Embedding(mean, None, np.linalg.cholesky(root @ root.mT))
    factor = normal(seed + 2, count, dimension, 2) if kind == "low rank" else None
    return Embedding(mean, variance[:, :1] if kind == "spherical" else variance, factor)


def covariances(embedding):
    mean, variance, factor = (None if part is None else np.asarray(part, float) for part in embedding)
    diagonal = 0 if variance is None else variance[..., None] * np.eye(mean.shape[1])
    return diagonal + (0 if factor is None else factor @ factor.mT)


def parallel(seed, count=150, words=25):
    """Sentences and their word-for-word translations with two neighbours swapped, and the true links."""
    random, pairs, links = np.random.default_rng(seed), [], []
    for _ in range(count):
        sentence = random.permutation(words)[: random.integers(2, 9)]
        order = np.arange(len(sentence))
        swapped = random.integers(len(order) - 1) + np.arange(2)
        order[swapped] = order[swapped[::-1]]
        pairs.append(([chr(97 + word) * 2 for word in sentence], [chr(0x4E00 + 97 * word) for word in sentence[order]]))
        links.append(list(enumerate(order.tolist())))
    return pairs, links


def topics(seed, count=600, dimension=24):
    """Rows that mix a few of many topics, some of them rare."""
    random = np.random.default_rng(seed)
    amounts = random.gamma(np.geomspace(0.05, 0.5, dimension), size=(count, dimension))
    return (amounts @ (np.eye(dimension) + 0.15 * random.normal(size=(dimension, dimension)))).astype("f4")


@functools.cache
def language(seed, meanings=0, lines=3000, words=400):
    """Lines whose words share a topic, and each meaning's word. Texts of the same `meanings` translate word by word."""
    random, points = np.random.default_rng(seed), unit(clustered(meanings, words, 12, 40))
    names = ["".join(chr(97 + letter) for letter in random.integers(26, size=6)) for _ in range(words)]
    logits = 6 * points[random.integers(words, size=lines)] @ points.T - np.log(np.arange(words) + 10)
    tokens = (logits[:, None] + random.gumbel(size=(lines, 12, words))).argmax(axis=2)
    return "".join(" ".join(names[token] for token in line) + "\n" for line in tokens), names


def labelled_samples(seed, count=1500, classes=5, dimension=12, separation=2.0):
    """Rows and their labels. Every seed draws from the same Gaussians."""
    labels = np.random.default_rng(seed).permutation(count) % classes
    means, factors = separation * normal(100, classes, dimension), normal(101, classes, dimension, dimension) / 3
    return means[labels] + (factors[labels] @ normal(seed, count, dimension, 1))[..., 0], labels
