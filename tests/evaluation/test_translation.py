import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jgalign.evaluation.retrieval import translate
from jgalign.evaluation.translation import mean_reciprocal_rank, precision_at_k, translation_ranks
from tests.planted import normal


@pytest.mark.parametrize("criterion", ["nn", "csls", "euclidean"])
def test_translations_and_ranks_equal_sorting(criterion):
    x, y, rows = normal(0, 60, 5), normal(1, 45, 5), np.arange(5, 40)
    cosine = 1 - cdist(x, y, "cosine")
    csls = 2 * cosine - np.sort(cosine, 1)[:, -10:].mean(1, keepdims=True) - np.sort(cosine, 0)[-10:].mean(0)
    scores = {"nn": cosine, "csls": csls, "euclidean": -cdist(x, y, "sqeuclidean")}[criterion][rows]
    found = translate(x, y, rows, 4, criterion)
    np.testing.assert_array_equal(found.indices, np.argsort(-scores)[:, :4])
    np.testing.assert_allclose(found.scores, -np.sort(-scores)[:, :4], atol=1e-4)
    answers = np.random.default_rng(0).integers(45, size=(35, 3))
    answers[::2, 1:] = -1
    expected = [1 + np.isin(order, right).argmax() for order, right in zip(np.argsort(-scores), answers, strict=True)]
    np.testing.assert_array_equal(translation_ranks(x, y, rows, answers, criterion), expected)


def test_a_collapsed_space_does_not_score_by_ties():
    ones, rows = np.ones((5, 3), "f4"), np.arange(5)
    assert translation_ranks(ones, ones, rows, rows[:, None]).tolist() == [1, 2, 3, 4, 5]


def test_a_zero_vector_is_nobodys_translation():
    assert translate(np.array([[1.0, 0]]), np.array([[0.0, 0], [-1, 1]]), np.array([0]), 1, "nn").indices == 1


def test_padding_changes_no_metric():
    ranks, mask = np.array([1, 4, 2, 1]), np.array([True, True, True, False])
    assert precision_at_k(ranks, 2, mask=mask) == pytest.approx(2 / 3)
    assert mean_reciprocal_rank(ranks, mask=mask) == pytest.approx(1.75 / 3)
