"""The impulse iterations of a step, in place of pymunk's own, and with the same bits.

pymunk makes ten general passes over the contacts. Here there is one movable body and no friction,
so a pass is a third of the arithmetic, and one that changes nothing ends the step. The operations
that remain are pymunk's, in its order. Never use fastmath here.
"""

import numpy as np
import pymunk
from numba import njit

from raycascade.arrays import FloatArray, IntArray
from raycascade.worlds.pusht import chipmunk as cp
from raycascade.worlds.pusht import layout as at
from raycascade.worlds.pusht.layout import (
    address_at,
    int_at,
    real_at,
    set_int,
    set_real,
    set_vector,
    vector_at,
)

DT = 0.01
PASSES = 10
# Each of the block's two rectangles can touch the pusher at one point, and each wall at two.
MOST_CONTACTS = 2 * (1 + 4 * 2)

_DEFAULTS = pymunk.Space()
_BIAS_RATE, _SLOP = 1 - _DEFAULTS.collision_bias**DT, _DEFAULTS.collision_slop


@njit(cache=True)
def take_over(space: int) -> None:
    """From now on the space's steps make no pass, and each must be followed by `solve`."""
    set_int(space + at.ITERATIONS, 0)
    cp.space_set_bias(space, 0.0)  # Each step raises it to a power, which is slow for any other.


@njit(cache=True, inline="always")
def workspace() -> tuple[FloatArray, IntArray]:
    return np.empty((MOST_CONTACTS, 10)), np.empty(MOST_CONTACTS, np.int64)


@njit(cache=True, _nrt=False, error_model="numpy")
def solve(block: int, rows: FloatArray, places: IntArray) -> None:
    """Finish a step. The block's mass is 1."""
    # The block lists its pairs from last to first, so the rows fill from the end.
    first, pair = MOST_CONTACTS, address_at(block + at.PAIRS)
    while pair:
        is_second = address_at(pair + at.SECOND_BODY) == block
        other = address_at(pair + (at.FIRST_BODY if is_second else at.SECOND_BODY))
        normal = vector_at(pair + at.NORMAL) if is_second else -vector_at(pair + at.NORMAL)
        between = vector_at(block + at.CENTRE) - vector_at(other + at.CENTRE)
        velocity = vector_at(other + at.VELOCITY)
        for index in range(int_at(pair + at.COUNT) - 1, -1, -1):
            first -= 1
            places[first] = contact = address_at(pair + at.CONTACTS) + index * at.CONTACT_SIZE
            arm = vector_at(contact + (at.SECOND_ARM if is_second else at.FIRST_ARM))
            gap = (
                arm - vector_at(contact + (at.FIRST_ARM if is_second else at.SECOND_ARM)) + between
            )
            depth = min(0.0, gap.real * normal.real + gap.imag * normal.imag + _SLOP)
            rows[first, 0], rows[first, 1] = normal.real, normal.imag
            rows[first, 2], rows[first, 3] = arm.real, arm.imag
            rows[first, 4], rows[first, 5] = velocity.real, velocity.imag
            rows[first, 6], rows[first, 7] = real_at(contact + at.MASS), -_BIAS_RATE * depth / DT
            rows[first, 8], rows[first, 9] = real_at(contact + at.IMPULSE), 0.0
        pair = address_at(pair + (at.SECOND_NEXT if is_second else at.FIRST_NEXT))

    turn, velocity = real_at(block + at.INVERSE_MOMENT), vector_at(block + at.VELOCITY)
    # The velocity, and a second one that only pushes overlapping shapes apart.
    vx, vy, spin = velocity.real, velocity.imag, real_at(block + at.SPIN)
    bx = by = bias_spin = 0.0
    for _ in range(PASSES):
        changed = False
        for i in range(first, MOST_CONTACTS):
            nx, ny, rx, ry, mass = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3], rows[i, 6]
            closing = (vx - ry * spin - rows[i, 4]) * nx + (vy + rx * spin - rows[i, 5]) * ny
            parting = (bx - ry * bias_spin) * nx + (by + rx * bias_spin) * ny
            impulse = max(rows[i, 8] - closing * mass, 0.0)
            push = max(rows[i, 9] + (rows[i, 7] - parting) * mass, 0.0)
            more, further = impulse - rows[i, 8], push - rows[i, 9]
            rows[i, 8], rows[i, 9] = impulse, push
            vx, vy = vx + nx * more, vy + ny * more
            bx, by = bx + nx * further, by + ny * further
            spin += turn * (rx * (ny * more) - ry * (nx * more))
            bias_spin += turn * (rx * (ny * further) - ry * (nx * further))
            changed |= (more != 0) | (further != 0)
        if not changed:
            break

    for i in range(first, MOST_CONTACTS):
        set_real(places[i] + at.IMPULSE, rows[i, 8])
    set_vector(block + at.VELOCITY, complex(vx, vy))
    set_real(block + at.SPIN, spin)
    set_vector(block + at.BIAS_VELOCITY, complex(bx, by))
    set_real(block + at.BIAS_SPIN, bias_spin)
