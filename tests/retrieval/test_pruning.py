import numpy as np
import pytest

from jgalign import Embedding
from jgalign.evaluation.retrieval import translate
from jgalign.retrieval.pruning import worth_pruning
from tests.planted import clustered, normal, unit


@pytest.mark.parametrize("seed", range(4))
def test_a_few_words_get_what_whole_csls_gives(seed):
    make = clustered if seed % 2 else normal
    x, y = make(seed, 2500, 12) + seed / 2, make(seed + 9, 4200, 12) + seed / 2
    y[::7], rows = 0, np.arange(0, 2500, 210)
    assert worth_pruning(len(rows), 5, len(x), len(y))
    cosines = unit(x).astype(float) @ (y / np.maximum(np.linalg.norm(y, axis=1, keepdims=True), 1e-9)).T
    own, hubs = (np.sort(side, axis=1)[:, -10:].mean(axis=1) for side in (cosines[rows], cosines.T))
    scores = np.where(y.any(axis=1), 2 * cosines[rows] - own[:, None] - hubs, -np.inf)
    found = translate(x, y, rows, 5)
    np.testing.assert_array_equal(found.indices, np.argsort(-scores, axis=1)[:, :5])
    np.testing.assert_allclose(found.scores, -np.sort(-scores, axis=1)[:, :5], atol=1e-5)


def test_gaussians_and_broken_rows_get_what_the_whole_comparison_gives():
    x, y = (
        Embedding(normal(seed, size, 12), np.exp(normal(seed + 1, size, 1))) for seed, size in ((0, 2500), (2, 4200))
    )
    x.mean[5], y.mean[7], y.variance[9] = np.nan, np.inf, 0
    few, every = (translate(x, y, np.arange(count), 5) for count in (12, 2500))
    np.testing.assert_allclose(few.scores, every.scores[:12], atol=1e-5)


def test_too_few_candidates_end_the_search():
    x, y = normal(0, 2500, 12), np.zeros((4200, 12), "f4")
    y[:3] = x[:3]
    assert np.isfinite(translate(x, y, np.arange(0, 2500, 210), 5).scores).sum(axis=1).tolist() == [3] * 12
