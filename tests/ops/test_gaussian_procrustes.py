import numpy as np

from jgalign.ops.gaussian_procrustes import covariance_cross
from tests.planted import normal


def test_the_cross_product_of_factors_is_that_of_whole_covariances():
    x, y, matrix, weights = normal(0, 5, 6, 2), normal(1, 5, 4, 3), normal(2, 6, 4), normal(3, 5) ** 2
    expected = sum(weight * a @ a.T @ matrix @ b @ b.T for a, b, weight in zip(x, y, weights, strict=True))
    np.testing.assert_allclose(covariance_cross(x, y, matrix, weights), expected, rtol=1e-4, atol=1e-4)
