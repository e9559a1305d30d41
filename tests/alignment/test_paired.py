import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import orthogonal_procrustes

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


def found_by_cosine(queries, index):
    return np.mean((np.asarray(queries) @ unit(index).T).argmax(axis=1) == np.arange(len(index)))


@pytest.mark.parametrize("seed", range(3))
def test_both_directions_are_equally_good_where_layer_normalisation_leaves_a_null_direction(seed):
    shared = normal(seed, 900, 24)
    x, y = ((shared + 0.5 * normal(seed + each, 900, 24)) @ rotation(each, 24) for each in (10, 20))
    x, y = (side - side.mean(axis=1, keepdims=True) for side in (x, y))
    back, forth = jgalign.fit(x[:600], y[:600]).to_source(y[600:]), jgalign.fit(y[:600], x[:600]).to_target(y[600:])
    assert found_by_cosine(back, x[600:]) >= found_by_cosine(forth, x[600:]) - 0.02 > 0.85


def test_an_index_far_off_centre_is_searched_as_well_as_by_centred_procrustes():
    shared = normal(0, 900, 24)
    x = unit(shared + 0.6 * normal(1, 900, 24))
    y = unit((shared + 0.6 * normal(2, 900, 24)) * np.exp(0.4 * normal(3, 900, 1)) + 2 * normal(4, 24))
    centres = x[:600].mean(axis=0), y[:600].mean(axis=0)
    turn = orthogonal_procrustes(x[:600] - centres[0], y[:600] - centres[1])[0]
    expected = found_by_cosine((x[600:] - centres[0]) @ turn + centres[1], y[600:])
    assert found_by_cosine(jgalign.fit(x[:600], y[:600]).to_target(x[600:]), y[600:]) >= expected - 0.01


@pytest.mark.parametrize("count", [8, 60])
def test_few_pairs_pass_the_held_out_test_if_they_are_right_and_only_then(count):
    x, rows = normal(0, 100, 3), np.arange(count)
    assert jgalign.fit_dictionary(x, -x, np.column_stack([rows, rows])).held_out.passed
    for seed in range(10):
        wrong = np.column_stack([rows, np.random.default_rng(seed).permutation(100)[:count]])
        assert not jgalign.fit_dictionary(x, -x, wrong).held_out.passed


def test_zero_rows_are_no_misses():
    x, rows = normal(0, 100, 12), np.arange(100)
    held_out = jgalign.fit_dictionary(x, x * (rows % 2)[:, None], np.column_stack([rows, rows])).held_out
    assert (held_out.passed, held_out.pairs, held_out.precision()) == (True, 50, 1)
