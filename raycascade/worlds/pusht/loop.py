"""PushT for closed loops: the whole frame, moves around the pusher, and a goal pose for the block.

Consequences and goals are absolute, so that scoring a prediction needs no start pose.
"""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from raycascade.arrays import BoolArray, FloatArray, Images
from raycascade.sims.contract import Simulator, Tasks
from raycascade.sims.tasks import ListedTasks, Task, listed_tasks
from raycascade.sims.world import Traits
from raycascade.worlds.pusht.geometry import FRAME_SIZE, wrapped
from raycascade.worlds.pusht.world import CONSEQUENCE_UNITS, PushT

SUCCESS_PX, SUCCESS_DEGREES = 20, 20
_POSE_TASK = Task(name="pose", target="goal", weights=(1, 1, 0.125, 0, 0))
_GOAL_AREA = (120, 392)
_NEAR_PX = 90
_PULL = 0.02


def pose_errors(states: FloatArray, goals: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The block's distance from its goal, in pixels and in degrees."""
    error = states[..., 2:] - goals[..., 2:]
    return np.hypot(error[..., 0], error[..., 1]), np.degrees(abs(wrapped(error[..., 2])))


def has_arrived(states: FloatArray, goals: FloatArray) -> BoolArray:
    pixels, degrees = pose_errors(states, goals)
    return (pixels <= SUCCESS_PX) & (degrees <= SUCCESS_DEGREES)


class _PoseTasks(ListedTasks):
    def losses(self, consequences: FloatArray) -> FloatArray:
        """When no move brings the block closer, a slight pull keeps the pusher near it."""
        away = np.subtract(consequences[..., 3:], consequences[..., :2], dtype=np.float64)
        distance = np.sqrt(np.square(away).sum(axis=-1))
        beyond = np.maximum(0, distance - _NEAR_PX / FRAME_SIZE)
        return super().losses(consequences) + _PULL * beyond[:, None]

    def succeeded(self, states: FloatArray) -> BoolArray:
        assert self.goal_states is not None
        return has_arrived(states, self.goal_states)[:, None]


class PushTLoop(PushT):
    name: Literal["pusht-loop"] = "pusht-loop"  # type: ignore[assignment]
    goal_distance: tuple[float, float] = (60.0, 110.0)
    """The range of a goal's distance from the block, in pixels."""
    goal_turn: float = Field(default=60, ge=0, le=180)
    """The most that it is turned either way, in degrees."""

    @model_validator(mode="after")
    def _check_loop(self) -> Self:
        if not (self.goals and self.candidates and self.control == "absolute"):
            raise ValueError("this world needs goals, chosen candidates and absolute control")
        if not SUCCESS_PX < self.goal_distance[0] <= self.goal_distance[1] <= 150:
            raise ValueError(f"goal_distance is a range above {SUCCESS_PX} and up to 150")
        return self

    @property
    def traits(self) -> Traits:
        limit = "Models are told the pusher's position and the goal pose, and see the whole frame."
        return replace(
            super().traits,
            limit=limit,
            absolute_goals=True,
            goal_numbers=slice(2, 5),
            known_points={"pusher": slice(0, 2)},
        )

    def _simulator(self, *, has_short_cuts: bool) -> Simulator:
        from raycascade.worlds.pusht.simulator import LoopSimulator

        return LoopSimulator(self, has_short_cuts=has_short_cuts)

    def tasks(self) -> Tasks:
        return _PoseTasks(**vars(listed_tasks(self, [_POSE_TASK])))

    def anchor(self, states: FloatArray) -> FloatArray:
        return states[:, :2]

    def drawn_goal(self, state: FloatArray, rng: np.random.Generator) -> FloatArray:
        """A pose at some distance, in a direction that does not lead into a wall."""
        shift = rng.uniform(*self.goal_distance) * np.exp(2j * np.pi * rng.uniform())
        shifts = np.array([shift.real, shift.imag])
        block = state[2:4]
        outside = np.clip(block + shifts, *_GOAL_AREA) != block + shifts
        inward = np.copysign(shifts, FRAME_SIZE / 2 - block)
        position = block + np.where(outside, inward, shifts)
        angle = state[4] + np.radians(self.goal_turn) * rng.uniform(-1, 1)
        return np.r_[0, 0, position, angle]  # No task looks at a goal's pusher.

    def views_of(self, frames: Images, states: FloatArray) -> Images:
        self.require_whole(frames)
        return frames

    def consequences(self, states: FloatArray, outcomes: FloatArray) -> FloatArray:
        """The block's final (x / 512, y / 512, angle / π), and the pusher's (x / 512, y / 512)."""
        block = np.dstack([outcomes[..., 2:4], wrapped(outcomes[..., 4])]) / CONSEQUENCE_UNITS
        return np.dstack([block, outcomes[..., :2] / FRAME_SIZE])

    def action_inputs(self, states: FloatArray, actions: FloatArray) -> FloatArray:
        """The pusher's position, and then each target, all / 512."""
        pusher = np.broadcast_to(states[:, None, None, :2], (*actions.shape[:2], 1, 2))
        path = np.concatenate([pusher, actions], axis=2) / FRAME_SIZE
        return path.reshape(*actions.shape[:2], -1)

    def sketch(self, state: FloatArray, consequence: FloatArray) -> list[FloatArray]:
        return super().sketch(0 * state, consequence)
