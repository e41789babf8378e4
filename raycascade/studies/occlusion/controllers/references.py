"""Policies that learn nothing: the published references, and stronger ones."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from raycascade.arrays import FloatArray, Images, IntArray
from raycascade.studies.occlusion.controllers.contract import STEPS, Controller, MakeController
from raycascade.worlds.occlusion.geometry import (
    ACTIONS,
    CONTACT_HEIGHT,
    FRAME_SIZE,
    HIGH,
    LOW,
    PADDLE,
    PADDLE_SPEED,
    STAY,
    VX,
    VY,
    Band,
    X,
    Y,
)
from raycascade.worlds.occlusion.mirrors import landing
from raycascade.worlds.occlusion.render import (
    CENTRES,
    HIDDEN,
    ball_in_rows,
    first_row_beneath,
    visible_share,
)

DEAD_ZONE, CENTRE, MEAN_HOLD = 0.04, 0.5, 8
_STICKY = 5  # The stream of a seed that its random actions come from.


def toward(gap: FloatArray, dead_zone: float = DEAD_ZONE) -> IntArray:
    return STAY + np.sign(gap).astype(np.int64) * (abs(gap) >= dead_zone)


class Chaser(Controller):
    """Heads for the ball's true x while more than `showing` of it shows."""

    privileged = True

    def __init__(self, band: Band, seeds: IntArray, showing: float) -> None:
        self._band, self._showing = band, showing

    def act(self, states: FloatArray) -> IntArray:
        sees = visible_share(states[:, Y], self._band) > self._showing
        return toward(np.where(sees, states[:, X] - states[:, PADDLE], 0.0))


class Sticky(Controller):
    """Holds uniform actions for geometric durations. A share of the holds are `chasing`."""

    privileged = True

    def __init__(self, band: Band, seeds: IntArray, chasing: float = 0) -> None:
        draws = np.array([np.random.default_rng([_STICKY, s]).random((3, STEPS)) for s in seeds])
        changes, actions, kinds = draws.swapaxes(0, 1)
        begins_hold = changes < 1 / MEAN_HOLD
        # For each step, the step at which its hold began.
        began = np.maximum.accumulate(np.where(begins_hold, np.arange(STEPS), 0), axis=1)
        self._actions = np.take_along_axis(actions * ACTIONS, began, axis=1).astype(np.int64)
        self._chases = np.take_along_axis(kinds < chasing, began, axis=1)

    def reset(self, episodes: int) -> None:
        self._steps = zip(self._actions.T, self._chases.T, strict=True)

    def act(self, states: FloatArray) -> IntArray:
        actions, chases = next(self._steps)
        return np.where(chases, toward(states[:, X] - states[:, PADDLE]), actions)


@dataclass
class PixelRule(Controller):
    """Chases the ball-coloured pixels beneath the band, and otherwise heads for the centre."""

    band: Band
    seeds: IntArray
    trigger: float = 0.5
    """The pixels' worth of ball that it reacts to."""
    follows: float = 0
    """How far from its resting place it goes toward a ball above the band."""
    waits: bool = False
    """Whether it rests where it is."""
    dead_zone: float = DEAD_ZONE

    def act(self, frames: Images) -> IntArray:
        edge = first_row_beneath(self.band)
        paddle = _paddle_in(frames)
        target = paddle if self.waits else CENTRE
        if self.follows:
            above = ball_in_rows(frames, 0, edge, False)
            target = self._drawn_to_ball(target, above, self.follows)
        beneath = ball_in_rows(frames, edge, FRAME_SIZE, False)
        target = self._drawn_to_ball(target, beneath, 1)
        return toward(target - paddle, self.dead_zone)

    def _drawn_to_ball(
        self, target: FloatArray | float, ball: FloatArray, share: float
    ) -> FloatArray:
        """The target, moved a `share` of the way to the ball wherever enough of it shows."""
        area, x_sum, _ = ball.T
        x = x_sum / np.maximum(area, self.trigger)
        return np.where(area >= self.trigger, target + share * (x - target), target)


def _paddle_in(frames: Images) -> FloatArray:
    """From the bottom row, which a ball all but never covers. The centre, if a band does."""
    blueness = frames[:, -1, :, 2].astype(np.float64) - frames[:, -1, :, 0]
    # np.median gives the same, and takes longer than all else that a rule does.
    middle = np.sort(blueness)[:, FRAME_SIZE // 2 - 1 :]
    median = (middle[:, :1] + middle[:, 1:2]) / 2
    weights = np.maximum(blueness - median, 0) + 1e-12
    return (weights * CENTRES).sum(axis=1) / weights.sum(axis=1)


class IdealMemory(Controller):
    """Aims at the true landing once any of the ball has shown, and until then at the centre."""

    privileged = True

    def __init__(self, band: Band, seeds: IntArray) -> None:
        self._band = band

    def reset(self, episodes: int) -> None:
        self._has_shown = np.zeros(episodes, bool)

    def act(self, states: FloatArray) -> IntArray:
        self._has_shown |= visible_share(states[:, Y], self._band) >= HIDDEN
        ball = np.ascontiguousarray(states.T[[X, Y, VX, VY]])
        target = landing(*ball, LOW, HIGH, HIGH, CONTACT_HEIGHT)
        return toward(np.where(self._has_shown, target, CENTRE) - states[:, PADDLE])


REFERENCES: dict[str, MakeController] = {
    "oracle": partial(Chaser, showing=-1),
    "wait_and_see": partial(Chaser, showing=0.5),
    "stay": partial(Chaser, showing=2),
    "random": Sticky,
    "memoryless": PixelRule,
    "ideal_memory": IdealMemory,
}
PRIVILEGED = ("oracle", "wait_and_see", "ideal_memory")
"""Those whose actions depend on the true state."""

# A rule's settings, by the suffix that each adds to its name.
_FOLLOWING = {"": 0.0, "_halfway": 0.5, "_anywhere": 1.0}
_WAITING = {"": False, "_waiting": True}
# Half a step is the least dead zone in which the paddle comes to rest.
_DEAD_ZONES = {"": DEAD_ZONE, "_tight": PADDLE_SPEED / 2}


def _sliver_rules() -> dict[str, MakeController]:
    rules: dict[str, MakeController] = {}
    for following, waiting, aim in product(_FOLLOWING, _WAITING, _DEAD_ZONES):
        if (following, waiting) == ("_halfway", "_waiting"):
            continue
        rules[f"sliver{following}{waiting}{aim}"] = partial(
            PixelRule,
            trigger=1e-3,
            follows=_FOLLOWING[following],
            waits=_WAITING[waiting],
            dead_zone=_DEAD_ZONES[aim],
        )
    return rules


RULES = _sliver_rules() | {
    name: REFERENCES[name] for name in ("memoryless", "wait_and_see", "stay")
}
"""Rivals for the title of strongest memoryless policy. A `sliver` rule reacts to any trace."""

COLLECTORS: dict[str, MakeController] = {"sticky": Sticky, "mix": partial(Sticky, chasing=0.5)}
