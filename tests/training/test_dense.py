from functools import partial, reduce
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from raycascade.training.dense import Dense


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 150), min_size=2, max_size=4), st.integers(1, 47))
def test_a_dense_network_adds_in_one_fixed_order(widths, rows):
    draw = partial(np.random.default_rng(rows).standard_normal, dtype=np.float32)
    layers = tuple((draw((a, b)), draw(b)) for a, b in pairwise(widths))
    inputs, centre = draw((rows, widths[0])), draw(widths[0])
    expected = inputs - centre
    for depth, (weight, bias) in enumerate(layers):
        given = np.maximum(expected, 0) if depth else expected
        expected = reduce(np.add, map(np.outer, given.T, weight), bias)
    assert np.array_equal(Dense(centre, layers)(inputs), expected)
