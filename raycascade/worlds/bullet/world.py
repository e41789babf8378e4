"""The PyBullet specification, and how its states become a predictor's inputs and targets."""

from importlib.util import find_spec
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from raycascade.arrays import FloatArray
from raycascade.errors import RaycascadeError
from raycascade.sims.contract import Simulator, Tasks
from raycascade.sims.shapes import circle
from raycascade.sims.tasks import Task, listed_tasks
from raycascade.sims.world import ActionSpace, Traits, World
from raycascade.worlds.bullet.tasks import goal_tasks

RADIUS, START_RANGE, TOP_SPEED = 0.08, 0.42, 5.0
DIRECTIONS = np.array([(1.0, 0.0), (-1.0, 0.0), (0.0, 1.0), (0.0, -1.0)])
WALL_DISTANCE = 0.30
WALL_HALF_EXTENTS = np.array([(0.04, 0.18, 0.08)] * 2 + [(0.18, 0.04, 0.08)] * 2)


class Bullet(World):
    """A state is the sphere's x, y and z, then a 1 for each direction that has a wall."""

    name: Literal["bullet"] = "bullet"
    horizon: int = Field(default=36, ge=1, le=1000)
    """Steps of 1/60 s after the push."""
    speed: float = Field(default=1.2, ge=0.01, le=TOP_SPEED)
    """The sphere's initial speed in m/s. A faster one could pass through a wall in one step."""
    walls: int = Field(default=2, ge=0, le=4)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.starts:
            raise ValueError("the bullet world starts from its reset: its walls follow the sphere")
        return self

    @property
    def traits(self) -> Traits:
        return Traits(
            libraries=("pybullet",),
            regime=("horizon", "speed", "walls"),
            state_size=7,
            consequence_size=2,
            actions=ActionSpace("velocity", (-TOP_SPEED,) * 2, (TOP_SPEED,) * 2, (self.speed,) * 2),
            own_candidates=1 + len(DIRECTIONS),
            limit=(
                "The PyBullet predictors are trained in one regime and are not told any other. "
                "Routers are, so part of their gain may be knowing where the predictors are wrong."
            ),
        )

    def require_installed(self) -> None:
        if find_spec("pybullet") is None:
            raise RaycascadeError(
                "The bullet world needs pybullet. In raycascade's folder: pip install '.[bullet]'"
            )

    def simulator(self) -> Simulator:
        return self._simulator(keeps_start=True)

    def replaying_simulator(self) -> Simulator:
        return self._simulator(keeps_start=False)

    def _simulator(self, *, keeps_start: bool) -> Simulator:
        self.require_installed()

        from raycascade.worlds.bullet.simulator import BulletSimulator

        return BulletSimulator(self, keeps_start=keeps_start)

    def tasks(self) -> Tasks:
        if self.goals:
            return listed_tasks(self, [Task(name="goal", target="goal")])
        return goal_tasks()

    def own_candidates(self, states: FloatArray) -> FloatArray:
        velocities = np.vstack([(0, 0), self.speed * DIRECTIONS])
        return np.tile(velocities[:, None], (len(states), 1, 1, 1))

    def consequences(self, states: FloatArray, outcomes: FloatArray) -> FloatArray:
        """The sphere's final x and y."""
        return outcomes[..., :2].copy()

    def action_inputs(self, states: FloatArray, actions: FloatArray) -> FloatArray:
        """The direction of the push. Its speed belongs to the regime."""
        return super().action_inputs(states, actions) / self.speed

    def sketch(self, state: FloatArray, consequence: FloatArray) -> list[FloatArray]:
        return [self._on_page(circle(consequence, RADIUS))]

    def sketch_rest(self, start: FloatArray, state: FloatArray) -> list[FloatArray]:
        corners = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])
        centres = start[:2] + WALL_DISTANCE * DIRECTIONS
        walls = np.flatnonzero(state[3:])
        return [
            self._on_page(centres[wall] + corners * WALL_HALF_EXTENTS[wall, :2]) for wall in walls
        ]

    def _on_page(self, points: FloatArray) -> FloatArray:
        # A rolling sphere keeps five sevenths of its speed.
        reach = max(WALL_DISTANCE, 5 / 7 * self.speed * self.horizon / 60)
        return 0.5 + points * (1, -1) / (2 * (START_RANGE + reach + RADIUS))
