"""Random words addressed by position (SplitMix64: Steele, Lea and Flood, 2014)."""

import numpy as np
from numba import njit, uint64

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@njit(cache=True, inline="always")
def mix(key: int, position: int) -> int:
    """The 64-bit word at `position` of the stream `key`."""
    word = uint64(key) + (uint64(position) + uint64(1)) * _GOLDEN
    word = (word ^ (word >> uint64(30))) * _FIRST
    word = (word ^ (word >> uint64(27))) * _SECOND
    return word ^ (word >> uint64(31))


@njit(cache=True, inline="always")
def stream_key(seed: int, draw: int, part: int) -> int:
    return mix(mix(mix(seed, 0), draw), part)
