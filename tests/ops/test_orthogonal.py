import jax
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from jgalign.ops.orthogonal import nearest_orthogonal, procrustes
from tests.planted import normal, rotation

compiled = jax.jit(nearest_orthogonal)


@given(st.integers(0, 1000), st.floats(0, 3), st.sampled_from([1e-20, 1.0, 1e20]), st.sampled_from([0.0, 0.7, 50.0]))
def test_projection_equals_scipy_at_any_scale_and_floor(seed, decades, scale, floor):
    matrix = rotation(seed, 12) * np.logspace(0, -decades, 12) @ rotation(seed + 1, 12) * scale
    np.testing.assert_allclose(compiled(matrix, floor=floor), scipy.linalg.polar(matrix)[0], atol=1e-3)


@pytest.mark.parametrize("rank", [0, 1, 7])
def test_a_singular_matrix_gets_one_of_its_nearest(rank):
    matrix = normal(0, 12, rank) @ normal(1, rank, 12)
    result = np.asarray(compiled(matrix, floor=0.0))
    np.testing.assert_allclose(result @ result.T, np.eye(12), atol=1e-5)
    assert np.sum(result * matrix) == pytest.approx(np.linalg.norm(matrix, "nuc"), abs=1e-3)


@pytest.mark.parametrize("size", [7, 210])
def test_procrustes_equals_scipy(size):
    x, y = normal(0, 900, size), normal(1, 900, size)
    expected = scipy.linalg.orthogonal_procrustes(x.astype(float), y.astype(float))[0]
    np.testing.assert_allclose(procrustes(x, y), expected, atol=2e-4)


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.7, 50.0]))
def test_slack_bounds_the_distance_from_the_projection(seed, floor):
    matrix = normal(seed, 12, 12)
    missed = compiled(matrix, floor=floor, slack=0.01) - scipy.linalg.polar(matrix)[0]
    assert np.linalg.norm(missed) / 12**0.5 < 0.02


def test_the_gradient_at_an_orthogonal_matrix_is_the_tangent_projection():
    point, weights = rotation(0, 5), normal(1, 5, 5)
    gradient = jax.grad(lambda matrix: (nearest_orthogonal(matrix) * weights).sum())(point)
    np.testing.assert_allclose(gradient, (weights - point @ weights.T @ point) / 2, atol=1e-4)


def test_projection_needs_no_factorisation():
    assert "custom_call" not in compiled.lower(normal(0, 4, 4)).as_text()
