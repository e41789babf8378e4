"""The PushT scene and its controller, compiled around pymunk's solver.

A state is (pusher x, pusher y, block x, block y, block angle), with the angle unwrapped.
Poses do not restore a scene, because the solver also remembers contacts. A reset therefore builds
the scene anew from its placement: the five numbers drawn for it, before the first physics step.
The order of the calls below decides the last bits of the result. Never use fastmath here.
"""

import math

import numpy as np
from numba import njit

from raycascade.arrays import FloatArray, IntArray
from raycascade.sims.pusht import chipmunk as cp
from raycascade.sims.pusht.geometry import HIGH, LOW, PUSHER_RADIUS, RECTANGLES, WALL_RADIUS, WALLS

DT = 0.01
STEPS_PER_ACTION = 10
STIFFNESS, DAMPING = 100.0, 20.0

# gym-pusht counts the bar's moment twice and the stem's not at all, and sets no friction.
BLOCK_MASS, BLOCK_MOMENT, BLOCK_CENTRE = 1.0, 3000.0, 45j

# Far above rounding error: shapes this many pixels apart cannot be in contact for the solver.
CLEARANCE = 1e-3

# A scene is an array of pointers: these four, then its seven shapes.
SPACE, PUSHER, BLOCK, SCOUT, FIRST_SHAPE = range(5)


def draw_placement(seed: int) -> tuple[float, ...]:
    """The placement that gym-pusht draws in `reset(seed=seed)`."""
    rng = np.random.default_rng(seed)
    pusher = rng.integers(50, 450), rng.integers(50, 450)
    block = rng.integers(100, 400), rng.integers(100, 400)
    return (*map(float, pusher + block), rng.uniform(-np.pi, np.pi))


@njit(cache=True)
def reset(placement: FloatArray) -> IntArray:
    """A new scene in its start state. The caller must `free` it."""
    scene = np.empty(FIRST_SHAPE + 7, np.int64)
    shapes = scene[FIRST_SHAPE:]
    space = scene[SPACE] = cp.space_new()
    cp.space_set_damping(space, 0.0)
    for i in range(4):
        a, b = complex(WALLS[i, 0, 0], WALLS[i, 0, 1]), complex(WALLS[i, 1, 0], WALLS[i, 1, 1])
        wall = cp.segment_new(cp.space_static_body(space), a, b, WALL_RADIUS)
        shapes[i] = cp.space_add_shape(space, wall)

    # Bodies enter at fixed spots and move later: the order of collisions depends on it.
    pusher = scene[PUSHER] = cp.body_new_kinematic()
    cp.body_set_position(pusher, 256 + 400j)
    cp.space_add_body(space, pusher)
    shapes[4] = cp.space_add_shape(space, cp.circle_new(pusher, PUSHER_RADIUS, 0j))

    block = scene[BLOCK] = cp.body_new(BLOCK_MASS, BLOCK_MOMENT)
    cp.body_set_centre(block, BLOCK_CENTRE)
    cp.body_set_angle(block, 0.0)
    cp.body_set_position(block, 256 + 300j)
    cp.space_add_body(space, block)
    for i in range(2):
        rectangle = cp.polygon_new(block, 4, RECTANGLES[i].ctypes.data, 0.0)
        shapes[5 + i] = cp.space_add_shape(space, rectangle)

    scene[SCOUT] = cp.body_new_kinematic()

    cp.body_set_position(pusher, complex(placement[0], placement[1]))
    cp.body_set_position(block, complex(placement[2], placement[3]))
    cp.body_set_angle(block, placement[4])
    cp.space_step(space, DT)
    return scene


@njit(cache=True)
def free(scene: IntArray) -> None:
    cp.space_free(scene[SPACE])
    for shape in scene[FIRST_SHAPE:]:
        cp.shape_free(shape)
    for body in scene[PUSHER:FIRST_SHAPE]:
        cp.body_free(body)


@njit(cache=True)
def read_state(scene: IntArray) -> tuple[float, float, float, float, float]:
    pusher, block = cp.body_position(scene[PUSHER]), cp.body_position(scene[BLOCK])
    return pusher.real, pusher.imag, block.real, block.imag, cp.body_angle(scene[BLOCK])


@njit(cache=True, inline="always")
def _steer(body: int, target_x: float, target_y: float) -> None:
    """One step of the PD controller."""
    position, velocity = cp.body_position(body), cp.body_velocity(body)
    x = STIFFNESS * (target_x - position.real) + DAMPING * (0.0 - velocity.real)
    y = STIFFNESS * (target_y - position.imag) + DAMPING * (0.0 - velocity.imag)
    cp.body_set_velocity(body, complex(velocity.real + x * DT, velocity.imag + y * DT))


@njit(cache=True, inline="always")
def _touches_block(pusher: complex, origin: complex, rotation: complex) -> bool:
    local = (pusher - origin) * rotation.conjugate()
    for i in range(2):
        x = max(RECTANGLES[i, 0, 0] - local.real, 0.0, local.real - RECTANGLES[i, 2, 0])
        y = max(RECTANGLES[i, 0, 1] - local.imag, 0.0, local.imag - RECTANGLES[i, 2, 1])
        if x * x + y * y < (PUSHER_RADIUS + CLEARANCE) ** 2:
            return True
    return False


@njit(cache=True, inline="always")
def _touches_wall(origin: complex, rotation: complex) -> bool:
    reach = WALL_RADIUS + CLEARANCE
    for i in range(2):
        for j in range(4):
            corner = origin + complex(RECTANGLES[i, j, 0], RECTANGLES[i, j, 1]) * rotation
            if min(corner.real, corner.imag) < LOW + reach:
                return True
            if max(corner.real, corner.imag) > HIGH - reach:
                return True
    return False


@njit(cache=True)
def _next_contact(scene: IntArray, targets: FloatArray, steps_per_target: int, step: int) -> int:
    """The first step from `step` on at which the block may move, or -1 if it never will.

    A block that nothing touches stops dead, since the space has zero damping. A scout body flies
    the pusher's remaining path, and is left at its end.
    """
    origin, angle = cp.body_position(scene[BLOCK]), cp.body_angle(scene[BLOCK])
    rotation = complex(math.cos(angle), math.sin(angle))
    position = cp.body_position(scene[PUSHER])
    if _touches_block(position, origin, rotation) or _touches_wall(origin, rotation):
        return step
    scout = scene[SCOUT]
    cp.body_set_position(scout, position)
    cp.body_set_velocity(scout, cp.body_velocity(scene[PUSHER]))
    for later in range(step, len(targets) * steps_per_target):
        index = later // steps_per_target
        _steer(scout, targets[index, 0], targets[index, 1])
        cp.body_advance(scout, DT)
        if _touches_block(cp.body_position(scout), origin, rotation):
            return later
    return -1


@njit(cache=True)
def play(scene: IntArray, targets: FloatArray, hold: int) -> None:
    """Track each of `targets` (n, 2) for `hold` actions. The scene can then be read, not played."""
    steps_per_target = hold * STEPS_PER_ACTION
    next_look = 0
    for step in range(len(targets) * steps_per_target):
        if step == next_look:
            contact = _next_contact(scene, targets, steps_per_target, step)
            if contact < 0:
                cp.body_set_position(scene[PUSHER], cp.body_position(scene[SCOUT]))
                return
            next_look = contact + STEPS_PER_ACTION
        index = step // steps_per_target
        _steer(scene[PUSHER], targets[index, 0], targets[index, 1])
        cp.space_step(scene[SPACE], DT)


@njit(cache=True, nogil=True)
def final_states(placements: FloatArray, actions: FloatArray, hold: int) -> FloatArray:
    """(n, 5) placements and (n, candidates, length, 2) actions -> (n, candidates, 5) states."""
    states = np.empty((actions.shape[0], actions.shape[1], 5))
    for i in range(actions.shape[0]):
        for candidate in range(actions.shape[1]):
            scene = reset(placements[i])
            play(scene, actions[i, candidate], hold)
            states[i, candidate] = read_state(scene)
            free(scene)
    return states
