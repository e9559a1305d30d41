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
