"""Fitting the tracker to frames and actions, and its controller to the tracker's dream."""

import math
from dataclasses import asdict

import numpy as np
from numba import njit

from raycascade.arrays import Arrays, FloatArray, Images, IntArray
from raycascade.errors import RaycascadeError
from raycascade.studies.occlusion.controllers.search import evolve
from raycascade.studies.occlusion.recipes import TrackerRecipe
from raycascade.studies.occlusion.tracker import motion
from raycascade.studies.occlusion.tracker.agent import Tracker
from raycascade.studies.occlusion.tracker.detector import (
    SEEN_PADDLE,
    SEEN_X,
    SEEN_Y,
    SHOWING,
    SIGHTING,
    learn_detector,
)
from raycascade.studies.occlusion.tracker.motion import (
    BELIEF_SIZE,
    CATCH,
    FEATURES,
    FLOOR,
    HEIGHT,
    LEFT,
    MOVES,
    PADDLE,
    REACH,
    RIGHT,
    SIGHTINGS,
    SPEED,
    SPEED_VARIANCE,
    SPIN,
    STATE,
    TOP,
    VX,
    VY,
    X,
    Y,
)

_EARLY_FRAMES, _SOURCES, _HORIZON, _DREAM_STEPS = 12, 2000, 100, 200
_GLIMPSE = 0.02
_SETTLED, _WRONG = 0.02**2, 0.1
"""The variance of a velocity that is known, and the error past which a forecast is just wrong."""


def fit_tracker(frames: Images, actions: IntArray, seed: int) -> Arrays:
    """From (episodes, steps + 1, size, size, 3) and (episodes, steps), and nothing else."""
    rng = np.random.default_rng(seed)
    detector = learn_detector(frames, actions, rng)
    sightings = np.array([detector.locate(episode) for episode in frames])
    laws = _measured_laws(sightings, actions)

    # With no catch yet, the filter still knows the ball wherever it has had a good look.
    tracked = _tracked(laws, sightings)
    is_known = (sightings[..., SHOWING] > 0) & (tracked[..., SPEED_VARIANCE] < _SETTLED)
    sources = rng.permutation(np.argwhere(is_known & (tracked[..., VY] < 0)))[:_SOURCES]
    if len(sources) < _SOURCES // 10:
        raise RaycascadeError(
            "The frames show too little of the ball. Use more episodes, or a narrower band."
        )

    def with_catch(units: FloatArray) -> FloatArray:
        height, reach, spin = units * (2 * laws[SPEED], 4 * laws[SPEED], 0.5)
        changed = laws.copy()
        changed[CATCH] = laws[FLOOR] + abs(height), abs(reach), spin
        return changed

    def fitness(candidates: FloatArray, _: int) -> FloatArray:
        return -np.array([_error(with_catch(c), tracked, sightings, sources) for c in candidates])

    generations = evolve(fitness, len(CATCH), population=24, sigma=1.0, generations=40, seed=seed)
    best, _ = list(generations)[-1]
    laws = with_catch(best)
    return asdict(detector) | {"laws": laws, "states": _beginnings(laws, sightings)}


def _tracked(laws: FloatArray, sightings: FloatArray) -> FloatArray:
    return motion.follow(laws, sightings, np.zeros((len(sightings), BELIEF_SIZE)))


def _beginnings(laws: FloatArray, sightings: FloatArray) -> FloatArray:
    """States early in an episode. Filtering backwards in time finds those that began hidden too."""
    backwards = laws.copy()
    backwards[SPIN] *= -1
    early = _tracked(backwards, sightings[:, ::-1].copy())[:, -_EARLY_FRAMES:]
    states = early[early[..., SIGHTINGS] > 1][:, : len(STATE)]
    states[:, [VX, VY]] *= -1
    states[:, [X, Y]] = states[:, [X, Y]].clip(laws[[LEFT, FLOOR]], laws[[RIGHT, TOP]])
    return states


def _measured_laws(sightings: FloatArray, actions: IntArray) -> FloatArray:
    """The speeds are medians, and the walls are extremes. The catch is left at zero."""
    clear = sightings[..., SHOWING] > 0.9
    steps = np.diff(sightings[..., SEEN_X : SEEN_Y + 1], axis=1)[clear[:, 1:] & clear[:, :-1]]
    if not len(steps):
        raise RaycascadeError("The frames never show the whole ball. Is the band too tall?")
    xs = sightings[sightings[..., SHOWING] > 0.1][:, SEEN_X]
    shares, ys = sightings[sightings[..., SHOWING] > _GLIMPSE][:, [SHOWING, SEEN_Y]].T
    # At a wall the ball turns in view. At the band's edge it fades.
    if min(shares[ys.argmin()], shares[ys.argmax()]) < 2 * _GLIMPSE:
        raise RaycascadeError(
            "The band hides the floor or the ceiling, so no tracker can learn it."
        )
    paddle = sightings[..., SEEN_PADDLE]
    walls = np.concatenate([np.quantile(each, [2e-4, 1 - 2e-4]) for each in (xs, ys, paddle)])
    moves = [np.median(np.diff(paddle)[actions == each]) for each in range(actions.max() + 1)]
    speed = np.median(np.hypot(*steps.T))
    return np.array([speed, *walls, *np.zeros(len(CATCH)), *moves])


@njit(cache=True, nogil=True)
def _error(
    laws: FloatArray, tracked: FloatArray, sightings: FloatArray, sources: IntArray
) -> float:
    """The capped error of long forecasts, at the frames in which the ball was then seen."""
    total = 0.0
    for episode, first in sources:
        state = tracked[episode, first].copy()
        for seen in sightings[episode, first + 1 : first + _HORIZON]:
            motion.fly(laws, state, seen[SEEN_PADDLE])
            if seen[SHOWING]:
                miss = math.sqrt((state[X] - seen[SEEN_X]) ** 2 + (state[Y] - seen[SEEN_Y]) ** 2)
                total += min(miss, _WRONG)
    return total / len(sources)


def train_controller(model: Arrays, recipe: TrackerRecipe, seed: int) -> Arrays:
    """It never plays a real episode, so its `best` is its `last`, and it has no `checks`."""
    tracker = Tracker(model)
    rng = np.random.default_rng(seed)
    shape = len(tracker.laws) - MOVES, FEATURES + 1
    showing = tracker.detector.showing()

    def fitness(candidates: FloatArray, _: int) -> FloatArray:
        starts = rng.choice(tracker.states, recipe.starts)
        starts[:, PADDLE] = rng.choice(tracker.states[:, PADDLE], recipe.starts)
        each = candidates.reshape(-1, *shape)
        return np.array([_closeness(tracker.laws, showing, starts, weights) for weights in each])

    size = math.prod(shape)
    evolution = evolve(fitness, size, recipe.population, recipe.sigma, recipe.generations, seed)
    means, values = zip(*evolution, strict=True)
    last = means[-1].reshape(shape)
    return {"best": last, "last": last, "fitness": np.array(values), "checks": np.zeros((0, 2))}


@njit(cache=True, nogil=True, error_model="numpy")
def _closeness(
    laws: FloatArray, showing: FloatArray, starts: FloatArray, weights: FloatArray
) -> float:
    """The mean reward at each dreamed landing. The controller sees the dream through the filter."""
    total, landings = 0.0, 0
    sighting, features = np.zeros(len(SIGHTING)), np.zeros(FEATURES)
    for start in starts:
        state = start.copy()
        belief = np.zeros(BELIEF_SIZE)
        for _ in range(_DREAM_STEPS):
            height = min(max(int(state[Y] * len(showing)), 0), len(showing) - 1)
            sighting[SHOWING] = showing[height]
            sighting[SEEN_X] = state[X]
            sighting[SEEN_Y] = state[Y]
            sighting[SEEN_PADDLE] = state[PADDLE]
            motion.update(laws, belief, sighting)
            motion.describe(laws, belief, features)
            action, best = 0, -np.inf
            for each in range(len(weights)):
                output = weights[each, FEATURES]
                for index in range(FEATURES):
                    output += weights[each, index] * features[index]
                if output > best:
                    action, best = each, output
            lands = state[Y] + state[VY] < laws[HEIGHT] <= state[Y]
            motion.fly(laws, state, motion.moved_paddle(laws, state[PADDLE], action))
            if lands:
                total += 1 / (1 + ((state[X] - state[PADDLE]) / laws[REACH]) ** 2)
                landings += 1
    return total / max(landings, 1)
