"""Bringing columns to a common scale."""

import numpy as np

from raycascade.arrays import FloatArray


def standardisation(rows: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each column's mean and deviation. A constant column gets a deviation of one."""
    mean = rows.mean(axis=0, dtype=np.float64)
    deviation = rows.std(axis=0, dtype=np.float64)
    return mean.astype(np.float32), np.where(deviation > 1e-8, deviation, 1).astype(np.float32)
