import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jgalign.ops.selection import first_largest, leading


@given(arrays(np.float32, (5, 7), elements=st.sampled_from([-np.inf, -1.0, 0.0, 2.5, np.inf])))
def test_first_largest_equals_numpys_argmax_with_ties_and_infinities(values):
    np.testing.assert_array_equal(jax.jit(first_largest)(values), values.argmax(axis=1))


EXTREMES = [-np.inf, -(2.0**127), -1.0, 0.0, 2.0**-99, 2.5, np.inf, np.nan]
select = jax.jit(leading, static_argnames="k")


@given(arrays(np.float32, (3, 130), elements=st.sampled_from(EXTREMES)))
def test_leading_lists_distinct_places_whatever_the_values(values):
    for places in np.asarray(select(values, 4)):
        assert len(set(places) & set(range(130))) == len(places)


@pytest.mark.parametrize("shape", [(2000, 128), (2000, 512), (200, 513)])
@pytest.mark.parametrize(("offset", "decimals"), [(0, 9), (0, 1), (1e4, 9)])
def test_leading_holds_the_first_largest_values_among_ties_and_far_from_zero(shape, offset, decimals):
    values = (np.random.default_rng(0).normal(size=shape).round(decimals) + offset).astype(np.float32)
    wanted = np.argsort(-values, axis=1, kind="stable")[:, :10]
    assert (wanted[:, :, None] == np.asarray(select(values, 10))[:, None]).any(axis=2).all()


def test_leading_takes_a_nan_for_largest_and_still_finds_the_others():
    assert set(select(np.r_[1, 0, np.nan, 2, 7, 3, 9, np.zeros(200)][None], 3)[0, :3].tolist()) == {2, 4, 6}
