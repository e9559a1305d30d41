"""Variances that know a word's frequency and nothing else. A gain counts only if it beats both."""

import numpy as np

BAND = 100


def shuffled(variances, random):
    """Each word gets the variances of another among the 100 of like frequency."""
    rows = np.arange(len(variances))
    return np.asarray(variances)[np.lexsort((random.random(len(rows)), rows // BAND))]


def by_frequency(variances):
    """Log-variances on their best line through the log of the frequency rank, which by Zipf's law is log frequency."""
    ranks = np.log(np.arange(len(variances)) + 20.0)
    slope, level = np.polyfit(ranks, np.log(variances).mean(axis=1), 1)
    return np.broadcast_to(np.exp(level + slope * ranks)[:, None], variances.shape).astype(np.float32)


def with_controls(sides, seed=0):
    """Both sides' Gaussians as they are, and with each control in the place of their variances."""
    random = np.random.default_rng(seed)
    return {
        "Σ": list(sides),
        "shuffled Σ": [side._replace(variance=shuffled(side.variance, random)) for side in sides],
        "log frequency": [side._replace(variance=by_frequency(side.variance)) for side in sides],
    }
