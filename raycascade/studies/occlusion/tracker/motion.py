"""Hand-written laws of motion, and a Kalman filter that predicts the hidden ball by them."""

import math

import numpy as np
from numba import njit

from raycascade.arrays import FloatArray, IntArray
from raycascade.studies.occlusion.tracker.detector import SEEN_PADDLE, SEEN_X, SEEN_Y, SHOWING
from raycascade.worlds.occlusion.mirrors import landing, mirrored

# The laws: one vector, whose last entries are the paddle's move under each action.
SPEED, LEFT, RIGHT, FLOOR, TOP, PADDLE_LEFT, PADDLE_RIGHT = range(7)
CATCH = HEIGHT, REACH, SPIN = range(7, 10)
MOVES = 10
# A belief begins with a state.
STATE = X, Y, VX, VY, PADDLE = tuple(range(5))
SIGHTINGS, PLACE_VARIANCE, COVARIANCE, SPEED_VARIANCE = range(5, 9)
BELIEF_SIZE, FEATURES = 9, 4

# In squared frames of flight.
_NOISE, _DRIFT = 0.03**2, 0.003**2
_SURPRISE = 5.0**2


@njit(cache=True, inline="always")
def moved_paddle(laws: FloatArray, paddle: float, action: int) -> float:
    return min(max(paddle + laws[MOVES + action], laws[PADDLE_LEFT]), laws[PADDLE_RIGHT])


@njit(cache=True, error_model="numpy")
def fly(laws: FloatArray, state: FloatArray, paddle: float) -> None:
    """One frame, at the end of which the paddle is at `paddle`."""
    x, vx = mirrored(state[X] + state[VX], state[VX], laws[LEFT], laws[RIGHT])
    y, vy = state[Y] + state[VY], state[VY]
    if y < laws[HEIGHT] <= state[Y] and abs(x - paddle) < laws[REACH]:
        vx += laws[SPIN] * (paddle - state[PADDLE])
        scale = laws[SPEED] / math.hypot(vx, vy)
        y = 2 * laws[HEIGHT] - y
        vx, vy = vx * scale, -vy * scale
    state[Y], state[VY] = mirrored(y, vy, laws[FLOOR], laws[TOP])
    state[X], state[VX], state[PADDLE] = x, vx, paddle


@njit(cache=True, error_model="numpy")
def update(laws: FloatArray, belief: FloatArray, sighting: FloatArray) -> None:
    """Takes in one frame. Both axes share one covariance. A new belief is all zeros."""
    place, cross, speed = belief[PLACE_VARIANCE], belief[COVARIANCE], belief[SPEED_VARIANCE]
    if belief[SIGHTINGS] > 0:
        fly(laws, belief, sighting[SEEN_PADDLE])
        # Within the paddle's reach, anything may have happened to the velocity.
        is_near = belief[Y] < laws[HEIGHT] + laws[SPEED]
        is_near &= abs(belief[X] - belief[PADDLE]) < 2 * laws[REACH]
        speed += 1.0 if is_near else _DRIFT
        place, cross = place + 2 * cross + speed, cross + speed
    belief[PADDLE] = sighting[SEEN_PADDLE]
    if sighting[SHOWING] > 0:
        dx, dy = sighting[SEEN_X] - belief[X], sighting[SEEN_Y] - belief[Y]
        noise = _NOISE / math.sqrt(sighting[SHOWING])
        is_surprise = dx * dx + dy * dy > _SURPRISE * (place + noise) * laws[SPEED] ** 2
        if belief[SIGHTINGS] == 0 or is_surprise:
            place, cross, speed = 1e6, 0.0, 1.0
        gain = place / (place + noise)
        speed_gain = cross / (place + noise)
        belief[X] += gain * dx
        belief[Y] += gain * dy
        belief[VX] += speed_gain * dx
        belief[VY] += speed_gain * dy
        speed -= speed_gain * cross
        place *= 1 - gain
        cross *= 1 - gain
        belief[SIGHTINGS] += 1
    elif belief[VX] != 0 or belief[VY] != 0:
        size = math.hypot(belief[VX], belief[VY])
        belief[VX], belief[VY] = belief[VX] * laws[SPEED] / size, belief[VY] * laws[SPEED] / size
    belief[PLACE_VARIANCE], belief[COVARIANCE], belief[SPEED_VARIANCE] = place, cross, speed


@njit(cache=True, error_model="numpy")
def describe(laws: FloatArray, belief: FloatArray, features: FloatArray) -> None:
    """What a controller reads. Gaps are in frames of the ball's flight."""
    features[:] = 0
    if belief[SIGHTINGS] > 1:
        walls = laws[LEFT], laws[RIGHT], laws[TOP], laws[HEIGHT]
        features[0] = landing(belief[X], belief[Y], belief[VX], belief[VY], *walls) - belief[PADDLE]
    elif belief[SIGHTINGS] > 0:
        features[1] = belief[X] - belief[PADDLE]
    else:
        features[2] = (laws[LEFT] + laws[RIGHT]) / 2 - belief[PADDLE]
        features[3] = laws[SPEED]
    for index in range(FEATURES):
        features[index] /= laws[SPEED]


@njit(cache=True, nogil=True)
def follow(laws: FloatArray, sightings: FloatArray, beliefs: FloatArray) -> FloatArray:
    """Updates (episodes, 9) beliefs with (episodes, frames, 4). Returns them after each frame."""
    history = np.empty((*sightings.shape[:2], BELIEF_SIZE))
    for episode in range(len(beliefs)):
        for frame in range(sightings.shape[1]):
            update(laws, beliefs[episode], sightings[episode, frame])
            history[episode, frame] = beliefs[episode]
    return history


@njit(cache=True, nogil=True)
def features_of(laws: FloatArray, beliefs: FloatArray) -> FloatArray:
    features = np.empty((len(beliefs), FEATURES))
    for episode in range(len(beliefs)):
        describe(laws, beliefs[episode], features[episode])
    return features


@njit(cache=True, nogil=True)
def imagine(laws: FloatArray, starts: FloatArray, actions: IntArray) -> FloatArray:
    """(dreams, 5) and (dreams, steps) -> the state after each step."""
    states = np.empty((*actions.shape, len(STATE)))
    for dream in range(len(starts)):
        state = starts[dream].copy()
        for step in range(actions.shape[1]):
            fly(laws, state, moved_paddle(laws, state[PADDLE], actions[dream, step]))
            states[dream, step] = state
    return states
