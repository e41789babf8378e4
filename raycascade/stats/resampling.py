"""The bootstrap's compiled loop: means of clusters that are drawn with replacement."""

import numpy as np
from numba import njit, uint32, uint64

from raycascade.arrays import FloatArray, IntArray
from raycascade.stats.streams import mix, stream_key

_LOW_HALF = np.uint64(0xFFFFFFFF)


@njit(cache=True, nogil=True)
def _fill_indices(key: int, count: int, indices: IntArray) -> None:
    """Uniform picks from range(count), two per random word. The bias is below count / 2³²."""
    half = (count + 1) // 2
    size = uint64(uint32(count))
    first, second = indices[:half], indices[half : 2 * half]
    for i in range(half):
        word = mix(key, i)
        first[i] = ((word & _LOW_HALF) * size) >> uint64(32)
        second[i] = ((word >> uint64(32)) * size) >> uint64(32)


@njit(cache=True, nogil=True, inline="always")
def _gathered_sum(values: FloatArray, indices: IntArray) -> float:
    # Several running sums hide the adder's latency, in an order that is the same on every machine.
    a = b = c = d = e = f = g = h = 0.0
    whole = len(indices) // 8
    for block in range(whole):
        i = uint64(8 * block)
        a += values[indices[i]]
        b += values[indices[i + uint64(1)]]
        c += values[indices[i + uint64(2)]]
        d += values[indices[i + uint64(3)]]
        e += values[indices[i + uint64(4)]]
        f += values[indices[i + uint64(5)]]
        g += values[indices[i + uint64(6)]]
        h += values[indices[i + uint64(7)]]
    for i in range(8 * whole, len(indices)):
        a += values[indices[i]]
    return ((a + b) + (c + d)) + ((e + f) + (g + h))


@njit(cache=True, nogil=True)
def resampled_means(columns: FloatArray, edges: IntArray, seed: int, draws: IntArray) -> FloatArray:
    strata = len(edges) - 1
    means = np.zeros((len(draws), len(columns)))
    # A column serves several draws while it is in the cache.
    together = 1 if len(columns) == 1 else 8
    indices = np.empty((together, columns.shape[1] + 1), np.uint32)
    for first in range(0, len(draws), together):
        rows = min(together, len(draws) - first)
        for stratum in range(strata):
            start, count = edges[stratum], edges[stratum + 1] - edges[stratum]
            for row in range(rows):
                _fill_indices(stream_key(seed, draws[first + row], stratum), count, indices[row])
            for column in range(len(columns)):
                values = columns[column, start : start + count]
                for row in range(rows):
                    total = _gathered_sum(values, indices[row, :count])
                    means[first + row, column] += total / count / strata
    return means
