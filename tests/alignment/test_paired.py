import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jgalign
from jgalign import Embedding, Mapping
from tests.planted import normal, rotation, unit


@given(st.integers(0, 999), st.sampled_from([3, 12]), st.floats(0.01, 100))
def test_a_turned_and_scaled_copy_is_mapped_onto_itself_both_ways(seed, dimension, scale):
    x = normal(seed, 80, dimension) + 1
    y = scale * x @ rotation(seed, dimension)
    mapping = jgalign.fit(x[:60], y[:60])
    np.testing.assert_allclose(mapping.to_target(x) / scale, y / scale, atol=0.01)
    np.testing.assert_allclose(mapping.to_source(y), x, atol=0.01)


@pytest.mark.parametrize(("source", "target"), [(24, 12), (12, 24), (5, 3)])
def test_new_rows_find_their_partners_in_the_raw_target_of_another_dimension(source, target):
    x = normal(0, 1200, source) + 0.5
    y = x @ normal(1, source, target)
    found = np.asarray(jgalign.fit(x[:1000], y[:1000]).to_target(x[1000:]))
    assert np.mean((unit(found) @ unit(y[1000:]).T).argmax(axis=1) == np.arange(200)) > 0.9


def test_pairs_of_no_weight_or_no_finite_numbers_change_nothing():
    x, y = normal(0, 80, 12), normal(1, 80, 12)
    expected = jgalign.fit(x[:60], y[:60]).to_target(x)
    y[60:70] = np.nan
    np.testing.assert_allclose(jgalign.fit(x, y, 7.0 * (np.arange(80) < 70)).to_target(x), expected, atol=1e-3)
    with pytest.raises(ValueError, match="use align"):
        jgalign.fit(x, y[1:])


def test_gradients_are_finite_at_an_exact_copy_and_reach_a_mappings_own_numbers():
    x = normal(0, 80, 12)
    through_fit = jax.jit(jax.grad(lambda source: jgalign.fit(source, x).to_target(x).sum()))(x)
    assert np.isfinite(through_fit).all()
    assert through_fit.any()
    of_mapping = jax.grad(lambda mapping: mapping.map_source(x)[:, 0].sum())(Mapping.from_matrix(np.eye(12)))
    np.testing.assert_allclose(of_mapping.source.matrix[:, 0], x.sum(axis=0), atol=1e-4)


def test_gaussians_go_into_the_other_space_with_their_variances():
    x = normal(0, 80, 12)
    mapped = jgalign.fit(x, 3 * x[:, ::-1]).to_target(Embedding(x, x**2 + 1))
    np.testing.assert_allclose(mapped.variance, 9 * (x**2 + 1)[:, ::-1], rtol=0.01)
