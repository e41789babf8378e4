"""The PushT scene and its controller, compiled around pymunk's solver.

A state is (pusher x, pusher y, block x, block y, block angle), with the angle unwrapped.
Poses do not restore a scene, because the solver also remembers contacts. A reset therefore makes
the bodies anew from their placement: the five numbers drawn for it, before the first physics step,
and the pusher's velocity.
The order of the calls below decides the last bits of the result. Never use fastmath here.
"""

import math
from functools import cache

import numpy as np
from numba import njit

from raycascade.arrays import FloatArray, IntArray
from raycascade.worlds.pusht import chipmunk as cp
from raycascade.worlds.pusht import solver
from raycascade.worlds.pusht.geometry import (
    BLOCK_CENTRE,
    HIGH,
    LOW,
    PUSHER_RADIUS,
    RECTANGLES,
    WALL_RADIUS,
    WALLS,
)
from raycascade.worlds.pusht.layout import (
    CENTRE,
    PAIRS,
    SHAPE_COUNT,
    VELOCITY,
    address_at,
    set_address,
    set_vector,
    vector_at,
)
from raycascade.worlds.pusht.solver import DT

STEPS_PER_ACTION = 10
STIFFNESS, DAMPING = 100.0, 20.0

# gym-pusht counts the bar's moment twice and the stem's not at all, and sets no friction.
BLOCK_MASS, BLOCK_MOMENT = 1.0, 3000.0

# Far above rounding error: shapes this many pixels apart cannot be in contact for the solver.
CLEARANCE = 1e-3

# A scene is an array: a flag, four pointers, and those to its seven shapes.
QUICK, SPACE, PUSHER, BLOCK, SCOUT, FIRST_SHAPE = range(6)
ROLLOUTS_PER_ARENA = 64


def draw_placement(seed: int) -> tuple[float, ...]:
    """The placement that gym-pusht draws in `reset(seed=seed)`."""
    rng = np.random.default_rng(seed)
    pusher = rng.integers(50, 450), rng.integers(50, 450)
    block = rng.integers(100, 400), rng.integers(100, 400)
    return (*map(float, pusher + block), rng.uniform(-np.pi, np.pi), 0.0, 0.0)


def placements_at(states: FloatArray) -> FloatArray:
    """Placements that give these states, which may end with the pusher's velocity.

    The block turns about its centre of gravity after it is placed, which moves its origin.
    """
    placements = np.zeros((len(states), 7))
    placements[:, : states.shape[1]] = states
    shift = BLOCK_CENTRE * (np.exp(1j * states[:, 4]) - 1)
    placements[:, 2:4] += np.stack([shift.real, shift.imag], axis=1)
    return placements


@njit(cache=True)
def arena(quick: bool) -> IntArray:
    """A scene with only its walls. If it is `quick`, `solver` does its impulse iterations."""
    scene = np.empty(FIRST_SHAPE + 7, np.int64)
    shapes = scene[FIRST_SHAPE:]
    space = scene[SPACE] = cp.space_new()
    scene[QUICK] = quick
    if quick:
        solver.take_over(space)
    cp.space_set_damping(space, 0.0)
    for i in range(4):
        a, b = complex(WALLS[i, 0, 0], WALLS[i, 0, 1]), complex(WALLS[i, 1, 0], WALLS[i, 1, 1])
        wall = cp.segment_new(cp.space_static_body(space), a, b, WALL_RADIUS)
        shapes[i] = cp.space_add_shape(space, wall)
    return scene


@njit(cache=True)
def enter(scene: IntArray, placement: FloatArray) -> None:
    """Puts the pusher and the block into an empty arena, in their start state."""
    space, shapes = scene[SPACE], scene[FIRST_SHAPE:]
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
    _step(scene, *solver.workspace())
    cp.body_set_velocity(pusher, complex(placement[5], placement[6]))


@njit(cache=True)
def leave(scene: IntArray) -> None:
    """Takes them out again, and with them every contact that the space remembers."""
    for shape in scene[FIRST_SHAPE + 4 :]:
        cp.space_remove_shape(scene[SPACE], shape)
        cp.shape_free(shape)
    for body in scene[PUSHER:SCOUT]:
        cp.space_remove_body(scene[SPACE], body)
    for body in scene[PUSHER:FIRST_SHAPE]:
        cp.body_free(body)
    set_address(scene[SPACE] + SHAPE_COUNT, 4)  # A shape's number decides its turn.


@njit(cache=True)
def free(scene: IntArray) -> None:
    """An empty arena."""
    cp.space_free(scene[SPACE])
    for shape in scene[FIRST_SHAPE : FIRST_SHAPE + 4]:
        cp.shape_free(shape)


@njit(cache=True, _nrt=False)
def _step(scene: IntArray, rows: FloatArray, places: IntArray) -> None:
    cp.space_step(scene[SPACE], DT)
    if scene[QUICK]:
        solver.solve(scene[BLOCK], rows, places)


@njit(cache=True)
def read_state(scene: IntArray) -> tuple[float, float, float, float, float]:
    pusher, block = cp.body_position(scene[PUSHER]), cp.body_position(scene[BLOCK])
    return pusher.real, pusher.imag, block.real, block.imag, cp.body_angle(scene[BLOCK])


@njit(cache=True)
def has_contacts(scene: IntArray) -> bool:
    """Every contact is one of the block's, since nothing else can be pushed."""
    return address_at(scene[BLOCK] + PAIRS) != 0


@njit(cache=True, inline="always")
def _aim(body: int, actions: FloatArray, hold: int, reach: float, step: int) -> complex:
    """The target that is set at `step`. With a `reach`, an action is relative to the pusher."""
    index = step // (hold * STEPS_PER_ACTION)
    x, y = actions[index, 0], actions[index, 1]
    if reach == 0:
        return complex(x, y)
    position = cp.body_position(body)
    return complex(position.real + reach * x, position.imag + reach * y)


@njit(cache=True, inline="always")
def _steer(body: int, target: complex) -> None:
    """One step of the PD controller."""
    position, velocity = vector_at(body + CENTRE), vector_at(body + VELOCITY)
    x = STIFFNESS * (target.real - position.real) + DAMPING * (0.0 - velocity.real)
    y = STIFFNESS * (target.imag - position.imag) + DAMPING * (0.0 - velocity.imag)
    set_vector(body + VELOCITY, complex(velocity.real + x * DT, velocity.imag + y * DT))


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


@njit(cache=True, _nrt=False)
def _next_contact(
    scene: IntArray, actions: FloatArray, hold: int, reach: float, step: int, target: complex
) -> int:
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
    for later in range(step, len(actions) * hold * STEPS_PER_ACTION):
        if later % STEPS_PER_ACTION == 0:
            target = _aim(scout, actions, hold, reach, later)
        _steer(scout, target)
        cp.body_advance(scout, DT)
        if _touches_block(vector_at(scout + CENTRE), origin, rotation):
            return later
    return -1


@njit(cache=True)
def play(scene: IntArray, actions: FloatArray, hold: int, reach: float) -> None:
    """Take each of `actions` (n, 2) `hold` times. The scene can then be read, not played."""
    next_look, target, (rows, places) = 0, 0j, solver.workspace()
    for step in range(len(actions) * hold * STEPS_PER_ACTION):
        if step == next_look:
            contact = _next_contact(scene, actions, hold, reach, step, target)
            if contact < 0:
                cp.body_set_position(scene[PUSHER], cp.body_position(scene[SCOUT]))
                cp.body_set_velocity(scene[PUSHER], cp.body_velocity(scene[SCOUT]))
                return
            next_look = contact + STEPS_PER_ACTION
        if step % STEPS_PER_ACTION == 0:
            target = _aim(scene[PUSHER], actions, hold, reach, step)
        _steer(scene[PUSHER], target)
        _step(scene, rows, places)


@njit(cache=True, nogil=True)
def play_every_step(scene: IntArray, actions: FloatArray, hold: int, reach: float) -> None:
    """As `play`, but it skips no step, so that the scene can be played on."""
    target, (rows, places) = 0j, solver.workspace()
    for step in range(len(actions) * hold * STEPS_PER_ACTION):
        if step % STEPS_PER_ACTION == 0:
            target = _aim(scene[PUSHER], actions, hold, reach, step)
        _steer(scene[PUSHER], target)
        _step(scene, rows, places)


@njit(cache=True)
def read_final(scene: IntArray, final: FloatArray) -> None:
    """Fills in the state, and after it the pusher's velocity."""
    velocity = cp.body_velocity(scene[PUSHER])
    final[:5] = read_state(scene)
    final[5:] = velocity.real, velocity.imag


@njit(cache=True, nogil=True)
def final_states(
    placements: FloatArray, actions: FloatArray, hold: int, reach: float, quick: bool
) -> FloatArray:
    """(n, 7), (n, candidates, length, 2) -> (n, candidates, 7): states and pusher velocities."""
    states = np.empty((actions.shape[0], actions.shape[1], 7))
    scene, uses = arena(quick), 0
    for i in range(actions.shape[0]):
        for candidate in range(actions.shape[1]):
            # An arena takes longer to make than its bodies. The slow way shares none.
            if uses == (ROLLOUTS_PER_ARENA if quick else 1):
                free(scene)
                scene, uses = arena(quick), 0
            enter(scene, placements[i])
            play(scene, actions[i, candidate], hold, reach)
            read_final(scene, states[i, candidate])
            leave(scene)
            uses += 1
    free(scene)
    return states


@cache
def quick_is_exact() -> bool:
    """It is not if pymunk was compiled with fused multiply-adds, as is usual on ARM."""
    placements = np.array([draw_placement(seed) for seed in range(16)])
    through_block = 2 * placements[:, 2:4] - placements[:, :2]
    actions = through_block.reshape(-1, 1, 1, 2)
    ours, theirs = (final_states(placements, actions, 10, 0.0, quick) for quick in (True, False))
    return ours.tobytes() == theirs.tobytes()


@njit(cache=True)
def distance_to_block(state: FloatArray, direction: complex) -> int:
    """Pixels that the pusher would travel in a straight line before it touches the block."""
    rotation = complex(math.cos(state[4]), math.sin(state[4]))
    pusher, origin = complex(state[0], state[1]), complex(state[2], state[3])
    distance = 0
    while distance < 2 * HIGH and not _touches_block(
        pusher + distance * direction, origin, rotation
    ):
        distance += 1
    return distance
