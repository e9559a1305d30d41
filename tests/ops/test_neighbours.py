import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgalign.ops import neighbours
from tests.planted import normal, unit


@given(st.integers(1, 9), st.integers(1, 400), st.integers(1, 12))
def test_top_products_equals_sorting(n, m, k):
    queries, candidates, bias = normal(n, n, 5), normal(m + 10, m, 5), normal(k, m)
    scores = queries.astype(float) @ candidates.T + bias
    found = neighbours.top_products(queries, candidates, k, bias=bias)
    np.testing.assert_array_equal(found.indices, np.argsort(-scores)[:, :k])
    np.testing.assert_allclose(found.scores, -np.sort(-scores)[:, :k], atol=1e-5)


def test_csls_equals_its_definition_over_several_blocks(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK_SCORES", (1, 1))
    x, y = normal(0, 700, 6), normal(1, 530, 6)
    cosine = unit(x.astype(float)) @ unit(y.astype(float)).T
    csls = 2 * cosine - np.sort(cosine, 1)[:, -10:].mean(1, keepdims=True) - np.sort(cosine, 0)[-10:].mean(0)
    found = neighbours.csls_neighbours(x, y, neighbours.hubness(y, x))
    np.testing.assert_array_equal(found.indices[:, 0], csls.argmax(1))
    np.testing.assert_allclose(found.scores[:, 0], csls.max(1), atol=1e-5)
    np.testing.assert_array_equal(neighbours.nearest_neighbours(x, y).indices[:, 0], cosine.argmax(1))


def test_candidates_larger_than_a_block_keep_their_bias_and_mask(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK_SCORES", (1, 1))
    queries, candidates, bias = normal(0, 301, 7), normal(1, 203, 7), normal(2, 203) - 9
    bias[::3] = -np.inf
    found = neighbours.top_products(queries, candidates, 4, bias=bias)
    np.testing.assert_array_equal(found.indices, np.argsort(-(queries @ candidates.T + bias))[:, :4])


@pytest.mark.parametrize("count", [4, 30])
def test_padding_changes_nothing(count):
    x, y = normal(0, 20, 6), normal(1, count, 6)
    padded, mask = np.pad(y, ((0, 9), (0, 0)), constant_values=np.nan), np.arange(count + 9) < count
    expected = neighbours.csls_neighbours(x, y, neighbours.hubness(y, x), 3)
    found = neighbours.csls_neighbours(x, padded, neighbours.hubness(padded, x), 3, mask=mask)
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)
    np.testing.assert_array_equal(
        neighbours.nearest_neighbours(x, padded, mask=mask).indices, neighbours.nearest_neighbours(x, y).indices
    )
