"""Ranges of seeds."""

import numpy as np

from raycascade.arrays import IntArray


def counted(first: int, count: int) -> range:
    return range(first, first + count)


def overlap(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def as_array(seeds: range) -> IntArray:
    return np.arange(seeds.start, seeds.stop, dtype=np.int64)
