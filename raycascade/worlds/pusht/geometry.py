"""The shapes of the PushT scene, in pixels."""

import math
from collections.abc import Sequence

import numpy as np

from raycascade.arrays import FloatArray

Point = Sequence[float]

FRAME_SIZE = 512
PUSHER_RADIUS = 15.0
BLOCK_CENTRE = 45j
WALL_RADIUS = 2.0
LOW, HIGH = 5.0, 506.0
WALLS = np.array(
    [
        [[LOW, HIGH], [LOW, LOW]],
        [[LOW, LOW], [HIGH, LOW]],
        [[HIGH, LOW], [HIGH, HIGH]],
        [[LOW, HIGH], [HIGH, HIGH]],
    ]
)
# The T's bar and stem, counter-clockwise from the lowest corner.
RECTANGLES = np.array(
    [
        [[-60.0, 0.0], [60.0, 0.0], [60.0, 30.0], [-60.0, 30.0]],
        [[-15.0, 30.0], [15.0, 30.0], [15.0, 120.0], [-15.0, 120.0]],
    ]
)


def wrapped(angles: FloatArray, half_turn: float = math.pi) -> FloatArray:
    """Into [−half_turn, half_turn), in the angles' own precision."""
    return (angles + half_turn) % (2 * half_turn) - half_turn


def block_outlines(x: float, y: float, angle: float) -> list[list[Point]]:
    """The corners of the block's two rectangles at a pose."""
    cos, sin = math.cos(angle), math.sin(angle)
    return [
        [(cos * u - sin * v + x, sin * u + cos * v + y) for u, v in corners]
        for corners in RECTANGLES.tolist()
    ]


def centres_of_gravity(poses: FloatArray) -> FloatArray:
    """(n, 3) -> (n, 2)."""
    return poses[:, :2] + BLOCK_CENTRE.imag * np.c_[-np.sin(poses[:, 2]), np.cos(poses[:, 2])]
