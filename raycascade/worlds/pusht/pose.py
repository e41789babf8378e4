"""A push as the block sees it. The same push then looks alike wherever the block lies.

A pose is the cosine and sine of the block's angle, and its x and y in frames. `Pushes` and `Paths`
lead from a world's action inputs to a network, and from the network to its consequences.
"""

import math

import numpy as np
from numba import njit

from raycascade.arrays import FloatArray, as_compiled
from raycascade.worlds.pusht.geometry import BLOCK_CENTRE, FRAME_SIZE, wrapped

_CENTRE_OF_GRAVITY = BLOCK_CENTRE / FRAME_SIZE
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
def _push_inputs(poses: FloatArray, actions: FloatArray) -> FloatArray:
    """(states, 4), (states, candidates, 2) -> (states, candidates, 14)."""
    inputs = np.empty((actions.shape[0], actions.shape[1], PUSH_INPUTS), np.float32)
    for i, k in np.ndindex(actions.shape[:2]):
        rotation = _rotation(poses[i])
        to_block = _point(actions[i, 0])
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
def _turned(poses: FloatArray, consequences: FloatArray, to_world: bool) -> FloatArray:
    """Consequences from the block's axes to the world's, or back."""
    result = consequences.copy()
    for i, k in np.ndindex(result.shape[:2]):
        rotation = _rotation(poses[i]) if to_world else _rotation(poses[i]).conjugate()
        shift = _point(result[i, k]) * rotation
        result[i, k, 0], result[i, k, 1] = shift.real, shift.imag
    return result


class Pushes:
    """For the paper's world, whose first candidate aims at the block and so says where it is."""

    def inputs(self, poses: FloatArray, actions: FloatArray) -> FloatArray:
        return _push_inputs(as_compiled(poses), as_compiled(actions))

    def targets(self, poses: FloatArray, consequences: FloatArray) -> FloatArray:
        return _turned(as_compiled(poses), as_compiled(consequences), False)

    def consequences(
        self, poses: FloatArray, actions: FloatArray, outputs: FloatArray
    ) -> FloatArray:
        return _turned(poses, outputs, True)


class Paths(Pushes):
    """For the closed loop's world, with the pusher's path as input and absolute consequences."""

    def inputs(self, poses: FloatArray, actions: FloatArray) -> FloatArray:
        offsets = (actions.reshape(len(poses), -1, 2) - poses[:, None, 2:]).astype(np.float32)
        path = super().targets(poses, offsets).reshape(actions.shape)
        return np.dstack([path, np.broadcast_to(poses[:, None], (*path.shape[:2], 4))])

    def targets(self, poses: FloatArray, consequences: FloatArray) -> FloatArray:
        change = consequences[..., :3] - _as_consequence(poses)
        change[..., 2] = wrapped(change[..., 2], half_turn=1)
        return super().targets(poses, change)

    def consequences(
        self, poses: FloatArray, actions: FloatArray, outputs: FloatArray
    ) -> FloatArray:
        block = super().consequences(poses, actions, outputs) + _as_consequence(poses)
        block[..., 2] = wrapped(block[..., 2], half_turn=1)
        return np.dstack([block, actions[..., -2:]])  # The pusher all but reaches its last target.


def _as_consequence(poses: FloatArray) -> FloatArray:
    # One by one, since NumPy's vectorised arctangent may round by a value's place in the batch.
    angles = [math.atan2(sine, cosine) / math.pi for cosine, sine in poses[:, :2].tolist()]
    return np.c_[poses[:, 2:], angles].astype(np.float32)[:, None]


def geometry_for(action_inputs: int) -> Pushes:
    return Pushes() if action_inputs == 2 else Paths()
