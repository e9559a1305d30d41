import jax
import numpy as np
import pytest
from gensim.models import KeyedVectors

from jgalign import Embedding
from jgalign.evaluation.retrieval import translate
from jgalign.mapping import sphere_map
from tests.planted import normal, unit


def test_new_vectors_get_the_training_normalisation():
    train, new, matrix = normal(0, 50, 4) + 1, normal(1, 7, 4), normal(2, 4, 3)
    space_map = sphere_map(train).then(matrix)
    np.testing.assert_allclose(space_map.apply(new), unit(unit(new) - unit(train).mean(0)) @ matrix, atol=1e-5)
    np.testing.assert_allclose(space_map.apply(new[0]), space_map.apply(new)[0], atol=1e-6)


def test_variances_follow_the_affine_map_of_their_mean():
    mean, variance, matrix = normal(1, 7, 4), np.exp(normal(3, 7, 4)), normal(2, 4, 3)
    space_map = sphere_map(normal(0, 50, 4) + 1).then(matrix)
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


def test_words_with_unusable_numbers_become_zero_vectors_and_no_nan():
    x, variance = normal(0, 12, 10), np.ones((12, 1), "f4")
    space_map = sphere_map(x)
    x[0, 0], x[1, 0], variance[2], variance[3] = np.nan, np.inf, 0, np.nan
    mean, mapped_variance, _ = space_map.apply(Embedding(x, variance))
    assert mean.any(axis=1).tolist() == [False] * 4 + [True] * 8
    assert np.all(mapped_variance > 0)
    assert not space_map.apply(x)[:2].any()
    found = translate(Embedding(x, variance), Embedding(x, variance), np.arange(12), 12)
    assert not np.isnan(found.scores).any()
    assert np.isfinite(found.scores).sum(axis=1).tolist() == [0] * 4 + [8] * 8
    assert found.indices[4:, 0].tolist() == list(range(4, 12))
    # By distance, a zero vector is a point like any other.
    by_distance = translate(x, np.r_[x[4:], np.zeros((1, 10), "f4")], np.arange(2), criterion="euclidean")
    assert by_distance.indices.tolist() == [[8], [8]]


def test_gensims_vectors_are_taken_as_they_are_and_other_things_are_named():
    keyed = KeyedVectors(10)
    keyed.add_vectors(list("abcdef"), normal(0, 6, 10))
    space_map = sphere_map(keyed.vectors)
    np.testing.assert_array_equal(space_map.apply(keyed), space_map.apply(keyed.vectors))
    assert translate(keyed, keyed, np.arange(2)).indices.tolist() == [[0], [1]]
    with pytest.raises(TypeError, match="source must be an array of numbers, but is str"):
        translate("en.vec", keyed, np.arange(2))
