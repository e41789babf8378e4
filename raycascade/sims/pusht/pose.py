"""A push as the block sees it. The same push then looks alike wherever the block lies.

A pose is the cosine and sine of the block's angle, and its x and y in frames. Action inputs are
the world's, and the first candidate must aim at the block's position.
"""

import numpy as np
from numba import njit

from raycascade.arrays import FloatArray
from raycascade.sims.pusht.geometry import FRAME_SIZE

_CENTRE_OF_GRAVITY = 45j / FRAME_SIZE
_TINY = 1e-9
PUSH_INPUTS = 14


def poses(states: FloatArray) -> FloatArray:
    return np.c_[np.cos(states[:, 4]), np.sin(states[:, 4]), states[:, 2:4] / FRAME_SIZE]


@njit(cache=True, inline="always")
def _point(values: FloatArray) -> complex:
    return complex(np.float64(values[0]), np.float64(values[1]))


@njit(cache=True, inline="always")
def _rotation(pose: FloatArray) -> complex:
    turn = _point(pose)
    return turn / (abs(turn) + _TINY)


@njit(cache=True, nogil=True)
def push_inputs(poses: FloatArray, actions: FloatArray) -> FloatArray:
    """(states, 4), (states, candidates, 2) -> (states, candidates, 14)."""
    inputs = np.empty((actions.shape[0], actions.shape[1], PUSH_INPUTS), np.float32)
    for i, k in np.ndindex(actions.shape[:2]):
        rotation, to_block = _rotation(poses[i]), _point(actions[i, 0])
        offset = _point(actions[i, k]) - to_block
        pusher = -to_block * rotation.conjugate() - _CENTRE_OF_GRAVITY
        target = offset * rotation.conjugate() - _CENTRE_OF_GRAVITY
        heading = (target - pusher) / (abs(target - pusher) + _TINY)
        lever = complex((pusher.conjugate() * heading).imag, abs(pusher))
        # The last three say where the walls are.
        place = _point(poses[i, 2:])
        for slot, point in enumerate((pusher, target, heading, lever, place, rotation, offset)):
            inputs[i, k, 2 * slot], inputs[i, k, 2 * slot + 1] = point.real, point.imag
    return inputs


@njit(cache=True, nogil=True)
def turned(poses: FloatArray, consequences: FloatArray, to_world: bool) -> FloatArray:
    """Consequences from the block's axes to the world's, or back."""
    result = consequences.copy()
    for i, k in np.ndindex(result.shape[:2]):
        rotation = _rotation(poses[i]) if to_world else _rotation(poses[i]).conjugate()
        shift = _point(result[i, k]) * rotation
        result[i, k, 0], result[i, k, 1] = shift.real, shift.imag
    return result
