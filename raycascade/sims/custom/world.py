"""The specification of a user's simulator. Reading a bank made from it runs none of its code."""

from typing import Literal

import numpy as np
from pydantic import Field

from raycascade.arrays import FloatArray
from raycascade.sims.contract import Simulator, Tasks
from raycascade.sims.custom.simulator import CustomSimulator
from raycascade.sims.tasks import Task, listed_tasks
from raycascade.sims.world import ActionSpace, Traits, World
from raycascade.usercode.reference import Reference


class Custom(World):
    name: Literal["custom"] = "custom"
    environment: Reference
    state_size: int = Field(ge=1, le=100_000)
    action_low: tuple[float, ...] = Field(min_length=1)
    action_high: tuple[float, ...] = Field(min_length=1)
    discrete: bool
    renders: bool
    has_agent: bool

    @property
    def traits(self) -> Traits:
        low, high = self.action_low, self.action_high
        typical = tuple((np.subtract(high, low) / 4).tolist())
        return Traits(
            libraries=(),
            predictor="mlp",
            regime=(),
            state_size=self.state_size,
            consequence_size=self.state_size,
            actions=ActionSpace("native", low, high, typical, discrete=self.discrete),
            own_candidates=0,
            limit=f"The simulator, {self.environment.name}, is checked for exact resets only.",
            hidden_state=False,
            renders=self.renders,
            has_agent=self.has_agent,
        )

    @property
    def work(self) -> float:
        return 2 * super().work  # Its speed is unknown, and a shard must finish in time.

    @property
    def simulator_code(self) -> list[Reference]:
        return [self.environment]

    def simulator(self) -> Simulator:
        return CustomSimulator(self.environment, restoring=True)

    def witness(self) -> Simulator:
        return CustomSimulator(self.environment, restoring=False)

    def tasks(self) -> Tasks:
        """The distance to each state's goal, or with no goals, to the zero state."""
        target = "goal" if self.goals else (0.0,) * self.state_size
        task = Task.strictly({"name": "goal" if self.goals else "zero", "target": target})
        return listed_tasks(self, [task])

    def consequences(self, states: FloatArray, outcomes: FloatArray) -> FloatArray:
        """The final state itself."""
        return outcomes.copy()
