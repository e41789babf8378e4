"""A scripted way to a mid-episode start: the pusher ends up moving, and pushing the block."""

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.worlds.pusht.geometry import block_outlines
from raycascade.worlds.pusht.physics import distance_to_block

CRUISE_STEPS = 10
CRUISE_PX = (4, 11)
DEPTH_PX = (10, 40)
WOBBLE_PX = 1.0


def approach_moves(state: FloatArray, rng: np.random.Generator, steps: int) -> FloatArray:
    """(steps, 2) in pixels: a dash, and then a demonstrator's pace into a point of the block."""
    corners = np.array(block_outlines(*state[2:]))[rng.integers(2)]
    aim = corners[0] + rng.uniform(size=2) @ (corners[[1, 3]] - corners[0])
    to_aim = aim - state[:2]
    direction = to_aim / np.hypot(*to_aim)
    distance = distance_to_block(state, complex(*direction)) + rng.uniform(*DEPTH_PX)
    cruising = min(CRUISE_STEPS, steps // 2)
    dashing = steps - cruising
    pace = rng.uniform(*CRUISE_PX)
    paces = np.full(steps, pace)
    paces[:dashing] = (distance - cruising * pace) / dashing
    return paces[:, None] * direction + rng.normal(0, WOBBLE_PX, (steps, 2))
