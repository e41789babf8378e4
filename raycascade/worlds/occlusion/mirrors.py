"""Straight flight between mirrors, wherever they stand."""

from typing import Any

import numpy as np
from numba import njit


@njit(cache=True, inline="always")
def mirrored(position: float, velocity: float, low: float, high: float) -> tuple[float, float]:
    if position < low:
        return 2 * low - position, -velocity
    if position > high:
        return 2 * high - position, -velocity
    return position, velocity


@njit(cache=True, error_model="numpy")
def landing(
    x: Any, y: Any, vx: Any, vy: Any, left: float, right: float, top: float, height: float
) -> Any:
    """Where a ball that flies straight between mirrors next comes down to `height`."""
    distance = np.maximum((vy > 0) * 2 * (top - y) + y - height, 0.0)
    unfolded = x - left + vx * distance / np.maximum(np.abs(vy), 1e-9)
    return right - np.abs(unfolded % (2 * (right - left)) - (right - left))
