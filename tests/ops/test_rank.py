import pytest

from jgalign.ops.rank import numerical_rank, open_directions
from tests.planted import normal


@pytest.mark.parametrize(("pairs", "expected"), [(1, 32), (20, 13), (32, 1), (33, 0), (500, 0)])
def test_centred_pairs_determine_one_direction_fewer_than_their_number(pairs, expected):
    x, y = (side - side.mean(axis=0) for side in (normal(0, pairs, 40), normal(1, pairs, 32)))
    assert open_directions(x.T @ y) == expected


def test_a_direction_that_the_space_does_not_use_is_not_open():
    x = normal(0, 500, 31) @ normal(1, 31, 40)
    cross = x.T @ normal(2, 500, 32)
    assert (open_directions(cross), open_directions(cross, numerical_rank(x.T @ x))) == (1, 0)
