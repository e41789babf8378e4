"""The tracker's parts together: dreaming, and playing with a linear controller."""

import numpy as np

from raycascade.arrays import Arrays, FloatArray, Images, IntArray, as_compiled
from raycascade.studies.occlusion.controllers.contract import Controller
from raycascade.studies.occlusion.controllers.search import choose
from raycascade.studies.occlusion.tracker import motion
from raycascade.studies.occlusion.tracker.detector import SHOWING, Detector
from raycascade.studies.occlusion.tracker.motion import (
    BELIEF_SIZE,
    PADDLE,
    SIGHTINGS,
    STATE,
    VX,
    VY,
    X,
    Y,
)


class Tracker:
    def __init__(self, model: Arrays) -> None:
        self.detector = Detector.from_arrays(model)
        self.laws = as_compiled(model["laws"], np.float64)
        self.states = model["states"]
        """From the beginnings of training episodes: what the ball may be doing, if it is unseen."""

    def take_in(self, frames: Images, beliefs: FloatArray) -> FloatArray:
        """Updates beliefs with (episodes, frames, size, size, 3), and returns the sightings."""
        flat = np.ascontiguousarray(frames).reshape(-1, *frames.shape[2:])
        sightings = self.detector.locate(flat).reshape(*frames.shape[:2], -1)
        motion.follow(self.laws, sightings, beliefs)
        return sightings

    def dream(
        self, frames: Images, actions: IntArray, temperature: float, rng: np.random.Generator
    ) -> FloatArray:
        """A ball with no known velocity is drawn from those that showed as this one does."""
        beliefs = np.zeros((len(frames), BELIEF_SIZE))
        sightings = self.take_in(frames, beliefs)
        starts = beliefs[:, : len(STATE)].copy()
        drawn = rng.choice(self._hidden_states(), len(frames))
        is_unknown = beliefs[:, SIGHTINGS] < 2
        shows = sightings[:, -1, SHOWING] > 0
        needs_ball = is_unknown & ~shows
        needs_velocity = is_unknown & shows
        starts[needs_ball, :PADDLE] = drawn[needs_ball, :PADDLE]
        starts[needs_velocity, VX : VY + 1] = drawn[needs_velocity, VX : VY + 1]
        later = actions[:, frames.shape[1] - 1 :].astype(np.int64)
        return motion.imagine(self.laws, starts, later)[..., [X, Y, PADDLE]]

    def _hidden_states(self) -> FloatArray:
        """Those of `states` in which no ball would show, or all if there are none."""
        showing = self.detector.showing()
        heights = (self.states[:, Y] * len(showing)).astype(np.int64)
        is_hidden = showing[heights] == 0
        return self.states[is_hidden] if is_hidden.any() else self.states

    def pictures(self, codes: FloatArray) -> Images:
        return self.detector.pictures(codes)


class TrackerAgent(Controller):
    def __init__(self, tracker: Tracker, weights: FloatArray) -> None:
        self._tracker, self._weights = tracker, weights

    def reset(self, episodes: int) -> None:
        self._beliefs = np.zeros((episodes, BELIEF_SIZE))

    def act(self, frames: Images) -> IntArray:
        self._tracker.take_in(frames[:, None], self._beliefs)
        return choose(self._weights[None], motion.features_of(self._tracker.laws, self._beliefs))
