"""The specification of a user's simulator. Reading a bank made from it runs none of its code."""

from typing import Literal, Self

import numpy as np
from pydantic import Field

from raycascade.arrays import FloatArray, IntArray
from raycascade.records import unless_set
from raycascade.sims.contract import Simulator, Tasks
from raycascade.sims.custom.simulator import CustomSimulator
from raycascade.sims.tasks import Task, listed_tasks
from raycascade.sims.world import ActionSpace, Traits, World
from raycascade.usercode.reference import Reference

MAX_STATE_SIZE = 4_000_000
# Above this size, storing a state is work too. Smaller ones keep the shard sizes that runs record.
_LARGE_STATE, _VALUES_PER_WORK = 100_000, 8_000


_LATER_RULES = ("seed_bits", "stop_at_episode_end")
"""Fields that the first release did not have."""


class Custom(World):
    simulator_fields = ("environment", *_LATER_RULES)

    name: Literal["custom"] = "custom"
    environment: Reference
    state_size: int = Field(ge=1, le=MAX_STATE_SIZE)
    action_low: tuple[float, ...] = Field(min_length=1)
    action_high: tuple[float, ...] = Field(min_length=1)
    discrete: bool
    renders: bool
    has_agent: bool
    seed_bits: Literal[31, 32] | None = unless_set(None)
    """For an environment that refuses larger seeds: it is given so many of a seed's lowest bits."""
    stop_at_episode_end: bool = unless_set(False)
    """Whether an episode's end is heeded. It is unset only in banks and seals from before that."""

    @property
    def traits(self) -> Traits:
        low, high = self.action_low, self.action_high
        typical = tuple((np.subtract(high, low) / 4).tolist())
        return Traits(
            state_size=self.state_size,
            consequence_size=self.state_size,
            actions=ActionSpace("native", low, high, typical, discrete=self.discrete),
            limit=f"The simulator, {self.environment.name}, is checked for exact resets only.",
            hidden_state=False,
            renders=self.renders,
            has_agent=self.has_agent,
        )

    @property
    def work(self) -> float:
        stepping = 2 * super().work  # Its speed is unknown, and a shard must finish in time.
        if self.state_size <= _LARGE_STATE:
            return stepping
        return max(stepping, self.candidate_count * self.state_size / _VALUES_PER_WORK)

    @property
    def simulator_code(self) -> list[Reference]:
        return [self.environment]

    def with_rules_of(self, other: World) -> Self:
        if not isinstance(other, Custom) or other.stop_at_episode_end:
            return self
        older = self.model_copy(update={name: getattr(other, name) for name in _LATER_RULES})
        return older if older == other else self

    def episode_seeds(self, seeds: IntArray) -> IntArray:
        return seeds % 2**self.seed_bits if self.seed_bits else seeds

    def simulator(self) -> Simulator:
        return CustomSimulator(self, restoring=True)

    def replaying_simulator(self) -> Simulator:
        return CustomSimulator(self, restoring=False)

    def tasks(self) -> Tasks:
        """The distance to each state's goal, or with no goals, to the zero state."""
        target = "goal" if self.goals else (0.0,) * self.state_size
        task = Task.strictly({"name": "goal" if self.goals else "zero", "target": target})
        return listed_tasks(self, [task])

    def consequences(self, states: FloatArray, outcomes: FloatArray) -> FloatArray:
        """The final state itself."""
        return outcomes.copy()
