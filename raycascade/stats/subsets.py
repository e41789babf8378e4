"""Sums over random subsets of a fixed size: what a policy that escalates blindly would gain."""

import numpy as np
from numba import njit, uint64

from raycascade.arrays import FloatArray, IntArray
from raycascade.stats.streams import mix, stream_key


@njit(cache=True, nogil=True)
def subset_sums(values: FloatArray, size: int, seed: int, part: int, draws: IntArray) -> FloatArray:
    """For each numbered draw, the sum of `size` of the `values`, taken without replacement."""
    sums = np.zeros(len(draws))
    pool = np.empty(len(values))
    for row in range(len(draws)):
        key = stream_key(seed, draws[row], part)
        total = 0.0
        for i in range(len(values)):
            pool[i] = values[i]
        for taken in range(size):
            left = uint64(len(values) - taken)
            pick = ((mix(key, taken) >> uint64(32)) * left) >> uint64(32)
            total += pool[pick]
            pool[pick] = pool[left - uint64(1)]
        sums[row] = total
    return sums
