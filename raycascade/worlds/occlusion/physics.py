"""Resets and steps. A step uses only exactly rounded operations, so never use fastmath here."""

import math

import numpy as np
from numba import njit

from raycascade.arrays import FloatArray, IntArray
from raycascade.worlds.occlusion.geometry import (
    CONTACT,
    HALF_PADDLE,
    HIGH,
    LOW,
    PADDLE,
    PADDLE_HEIGHT,
    PADDLE_SPEED,
    PADDLE_VELOCITY,
    RADIUS,
    SPEED,
    STATE_SIZE,
    STAY,
    VX,
    VY,
    X,
    Y,
)
from raycascade.worlds.occlusion.mirrors import mirrored

SUBSTEPS = 4
_LOWEST_START, _LEAST_START_SLOPE = 0.175, 0.25
_SPIN, _LEAST_RISE = 0.35, 0.15 * SPEED


def reset(seeds: IntArray) -> FloatArray:
    states = np.zeros((len(seeds), STATE_SIZE))
    for state, seed in zip(states, seeds.tolist(), strict=True):
        uniform = np.random.default_rng(seed).uniform
        x = uniform(LOW, HIGH)
        y = uniform(_LOWEST_START, HIGH)
        across = up = 0.0
        while min(abs(across), abs(up)) <= _LEAST_START_SLOPE:
            heading = uniform(0, 2 * math.pi)
            across, up = math.cos(heading), math.sin(heading)
        paddle = uniform(LOW, HIGH)
        state[: PADDLE + 1] = x, y, SPEED * across, SPEED * up, paddle
    return states


@njit(cache=True, inline="always", error_model="numpy")
def _step(state: FloatArray, action: float) -> None:
    x, y, vx, vy, paddle = state[X], state[Y], state[VX], state[VY], state[PADDLE]
    touched = 0.0
    for _ in range(SUBSTEPS):
        moved = min(max(paddle + (action - STAY) * PADDLE_SPEED / SUBSTEPS, LOW), HIGH)
        paddle_velocity = (moved - paddle) * SUBSTEPS
        paddle = moved
        x, vx = mirrored(x + vx / SUBSTEPS, vx, LOW, HIGH)
        y, vy = mirrored(y + vy / SUBSTEPS, vy, LOW, HIGH)
        if y - PADDLE_HEIGHT >= RADIUS:
            continue
        # The centre stays above the paddle's top, so the nearest point lies on that edge.
        nearest = min(max(x, paddle - HALF_PADDLE), paddle + HALF_PADDLE)
        dx, dy = x - nearest, y - PADDLE_HEIGHT
        distance = math.sqrt(dx * dx + dy * dy)
        if distance >= RADIUS:
            continue
        touched = 1.0
        nx, ny = dx / distance, dy / distance
        inward = min(vx * nx + vy * ny, 0.0)
        vx = vx - 2 * inward * nx + _SPIN * paddle_velocity
        vy = vy - 2 * inward * ny
        scale = SPEED / math.sqrt(vx * vx + vy * vy)
        vx, vy = vx * scale, vy * scale
        if abs(vy) < _LEAST_RISE:
            vy = math.copysign(_LEAST_RISE, vy)
            vx = math.copysign(math.sqrt(SPEED * SPEED - vy * vy), vx)
        x, vx = mirrored(nearest + RADIUS * nx, vx, LOW, HIGH)
        y, vy = mirrored(PADDLE_HEIGHT + RADIUS * ny, vy, LOW, HIGH)
    state[PADDLE_VELOCITY] = paddle - state[PADDLE]
    state[CONTACT] = touched
    state[X], state[Y], state[VX], state[VY], state[PADDLE] = x, y, vx, vy, paddle


@njit(cache=True, nogil=True, error_model="numpy")
def outcomes(starts: FloatArray, actions: FloatArray) -> FloatArray:
    """(states, 7) and (states, candidates, steps) -> (states, candidates, 7)."""
    states = np.empty((len(starts), actions.shape[1], STATE_SIZE))
    for row in range(len(starts)):
        for candidate in range(actions.shape[1]):
            for number in range(STATE_SIZE):
                states[row, candidate, number] = starts[row, number]
        # Candidates take turns, so that the processor can overlap their steps.
        for step in range(actions.shape[2]):
            for candidate in range(actions.shape[1]):
                _step(states[row, candidate], actions[row, candidate, step])
    return states


@njit(cache=True, nogil=True, error_model="numpy")
def trajectories(starts: FloatArray, actions: FloatArray) -> FloatArray:
    """(episodes, 7) and (episodes, steps) -> (episodes, steps + 1, 7)."""
    states = np.empty((len(starts), actions.shape[1] + 1, STATE_SIZE))
    for row in range(len(starts)):
        state = starts[row].copy()
        for step in range(states.shape[1]):
            if step:
                _step(state, actions[row, step - 1])
            for number in range(STATE_SIZE):
                states[row, step, number] = state[number]
    return states
