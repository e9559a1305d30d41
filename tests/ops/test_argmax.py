import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jgalign.ops.argmax import first_largest


@given(arrays(np.float32, (5, 7), elements=st.sampled_from([-np.inf, -1.0, 0.0, 2.5, np.inf])))
def test_it_equals_numpys_with_ties_and_infinities(values):
    np.testing.assert_array_equal(jax.jit(first_largest)(values), values.argmax(axis=1))
