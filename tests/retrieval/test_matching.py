import jax
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import jgalign
from jgalign import Mapping
from tests.planted import copy_of, normal, rotation, unit

SAME = Mapping.from_matrix(np.eye(12))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("rows", "columns"), [(20, 30), (30, 20)])
def test_one_to_one_is_the_best_assignment_among_the_rows_that_are_there(seed, rows, columns):
    x, y = normal(seed, rows, 12), normal(seed + 9, columns, 12)
    expected = np.full(rows, -1)
    left, right = linear_sum_assignment(unit(x[1:]) @ unit(y[2:]).T, maximize=True)
    expected[left + 1] = right + 2
    x[0], y[0] = np.nan, 0
    found = jgalign.match(SAME, x, y, one_to_one=True, target_mask=np.arange(columns) != 1)
    assert found.indices.tolist() == expected.tolist()
    assert not found.confidence[expected < 0].any()


def test_rows_with_a_true_partner_are_the_surer():
    x = normal(0, 200, 12)
    y, truth = copy_of(x, noise=0.2)
    found = jgalign.match(Mapping.from_matrix(rotation(1, 12)), np.r_[x, normal(5, 50, 12)], y)
    assert found.indices[:200].tolist() == truth.tolist()
    assert 1 >= found.confidence.max() >= found.confidence[:200].mean() > found.confidence[200:].mean() + 0.1


def test_an_assignment_past_the_limit_is_refused_at_once():
    with pytest.raises(ValueError, match="100,000,000"):
        jgalign.match(SAME, np.ones((10_001, 12)), np.ones((10_000, 12)), one_to_one=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dimension", [3, 12])
def test_rows_with_no_partner_are_unsure_though_both_sides_have_spare_rows(seed, dimension):
    x, y = normal(seed, 100, dimension), normal(seed + 9, 100, dimension)
    y[:50] = x[:50] + {3: 0.02, 12: 0.4}[dimension] * y[:50]
    sure = jgalign.match(Mapping.from_matrix(np.eye(dimension)), x, y).confidence > 0.5
    assert sure[:50].mean() > 0.8
    assert sure[50:].mean() < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_no_match_is_sure_under_a_wrong_map_even_if_it_was_fitted_to_these_rows(seed):
    x, y = normal(seed, 100, 12), normal(seed + 9, 100, 12)
    learned = jgalign.refine(jax.random.key(seed), SAME, jgalign.prepare(x, y), thorough=True)
    for mapping in (SAME, learned):
        found = jgalign.match(mapping, x, y)
        assert found.confidence.max() < 0.1
        assert (found.indices >= 0).mean() > 0.9


def test_a_map_from_elsewhere_is_trusted_on_fewer_rows_than_dimensions():
    x = normal(0, 30, 100)
    found = jgalign.match(Mapping.from_matrix(np.eye(100)), x, x + normal(1, 30, 100))
    assert found.indices.tolist() == list(range(30))
    assert found.confidence.min() > 0.5


def test_the_criterion_can_be_chosen_against_the_dimension():
    # Each direction comes at two lengths, which only distance tells apart.
    x = np.r_[normal(0, 50, 12), 3 * normal(0, 50, 12)]
    found = jgalign.match(SAME, x, x + 0.01 * normal(1, 100, 12), criterion="euclidean")
    assert found.indices.tolist() == list(range(100))
    # Each row has another length on the other side, which only CSLS ignores.
    x = normal(0, 30, 6)
    found = jgalign.rank_translations(x, x * np.exp(2 * normal(1, 30, 1)), criterion="csls")
    assert found.indices[:, 0].tolist() == list(range(30))
    with pytest.raises(ValueError, match="criterion must be one of"):
        jgalign.rank_translations(x, x, criterion="nn")
