import numpy as np
import pytest
from scipy import linalg, stats

from jgalign import Embedding
from jgalign.evaluation.retrieval import translate
from jgalign.evaluation.translation import translation_ranks
from jgalign.ops.gaussian import kl_divergence, log_expected_likelihood, squared_wasserstein
from tests.planted import KINDS, covariances, gaussians_of


def bures(a, p, b, q):
    return np.sum((a - b) ** 2) + np.trace(p + q - 2 * linalg.sqrtm(linalg.sqrtm(q) @ p @ linalg.sqrtm(q))).real


def divergence(a, p, b, q):
    cross_entropy = -stats.multivariate_normal(b, q).logpdf(a) + np.trace(np.linalg.solve(q, p)) / 2
    return cross_entropy - stats.multivariate_normal(a, p).entropy()


def likelihood(a, p, b, q):
    return stats.multivariate_normal(b, p + q).logpdf(a)


def all_pairs(oracle, first, second):
    lefts, rights = (list(zip(side.mean.astype(float), covariances(side), strict=True)) for side in (first, second))
    return np.array([[oracle(*left, *right) for right in rights] for left in lefts])


@pytest.mark.parametrize("kinds", [*((kind, kind) for kind in KINDS), ("spherical", "diagonal"), ("diagonal", "full")])
@pytest.mark.parametrize(
    ("function", "oracle"),
    [(squared_wasserstein, bures), (kl_divergence, divergence), (log_expected_likelihood, likelihood)],
)
def test_distances_equal_scipy(function, oracle, kinds):
    first, second = gaussians_of(kinds[0], 0), gaussians_of(kinds[1], 10)
    np.testing.assert_allclose(function(first, second), np.diag(all_pairs(oracle, first, second)), rtol=1e-3)


@pytest.mark.parametrize("kind", ["diagonal", "low rank"])
@pytest.mark.parametrize(
    ("criterion", "oracle", "sign"), [("wasserstein", bures, -1), ("kl", divergence, -1), ("likelihood", likelihood, 1)]
)
def test_distances_retrieve(kind, criterion, oracle, sign):
    source, target, rows = gaussians_of(kind, 0), gaussians_of(kind, 10), np.array([4, 1, 2])
    order = np.argsort(-sign * all_pairs(oracle, source, target)[rows])
    np.testing.assert_array_equal(translate(source, target, rows, 3, criterion).indices, order[:, :3])
    assert translation_ranks(source, target, rows, order[:, 2:3], criterion).tolist() == [3, 3, 3]


@pytest.mark.parametrize("kind", KINDS)
def test_log_volume_is_the_mean_log_eigenvalue(kind):
    gaussians = gaussians_of(kind, 0)
    np.testing.assert_allclose(
        gaussians.log_volume(), np.log(np.linalg.eigvalsh(covariances(gaussians))).mean(1), atol=1e-4
    )


def test_gaussians_retrieve_by_csls_less_a_penalty_on_unlike_dispersion():
    source, target, rows = gaussians_of("diagonal", 0), gaussians_of("spherical", 10), np.arange(6)
    indices, scores = translate(source, target, rows, 6, "csls")
    left, right = (stats.zscore(np.log(side.variance).mean(1)) for side in (source, target))
    expected = scores - 0.04 * (left[:, None] - right[indices]) ** 2
    np.testing.assert_allclose(translate(source, target, rows, 6, "dispersion").scores, -np.sort(-expected), atol=1e-5)
    with pytest.raises(ValueError, match="needs Gaussians"):
        translate(Embedding(source.mean), target, rows, 1, "kl")
