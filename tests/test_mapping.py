import jax
import numpy as np
import pytest

from jgalign import Embedding
from jgalign.mapping import sphere_map
from tests.planted import normal, unit


def test_new_vectors_get_the_training_normalisation():
    train, new, matrix = normal(0, 50, 4) + 1, normal(1, 7, 4), normal(2, 4, 3)
    space_map = sphere_map(train)._replace(matrix=matrix)
    np.testing.assert_allclose(space_map.apply(new), unit(unit(new) - unit(train).mean(0)) @ matrix, atol=1e-5)
    np.testing.assert_allclose(space_map.apply(new[0]), space_map.apply(new)[0], atol=1e-6)


def test_variances_follow_the_affine_map_of_their_mean():
    mean, variance, matrix = normal(1, 7, 4), np.exp(normal(3, 7, 4)), normal(2, 4, 3)
    space_map = sphere_map(normal(0, 50, 4) + 1)._replace(matrix=matrix)
    scales = 1 / np.linalg.norm(mean, axis=1) / np.linalg.norm(unit(mean) - space_map.centre, axis=1)
    expected = [
        np.diag(scale**2 * matrix.T @ np.diag(row) @ matrix) for scale, row in zip(scales, variance, strict=True)
    ]
    np.testing.assert_allclose(space_map.apply(Embedding(mean, variance)).variance, expected, rtol=1e-4)


def test_misuse_is_named():
    with pytest.raises(ValueError, match="dimension 4"):
        sphere_map(normal(0, 5, 4)).apply(normal(0, 5, 3))
    with pytest.raises(ValueError, match="batch of runs"):
        jax.vmap(sphere_map)(normal(0, 2, 5, 4)).apply(normal(0, 5, 4))
