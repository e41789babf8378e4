"""What a model is asked. Every array has one row per state, and is the model's own copy."""

from functools import cached_property
from typing import Any

import numpy as np

from raycascade.arrays import FloatArray, Images, IntArray
from raycascade.errors import RaycascadeError
from raycascade.models.observations import NOW, Observations, Reading, When
from raycascade.sims.frames import Filter, require_known


class Moment:
    """The world at one time: the start, a step before it, or the goal."""

    def __init__(self, observations: Observations, when: When, reads: set[str]) -> None:
        self._observations, self._when, self._reads = observations, when, reads

    def frames(
        self, size: int | None = None, filter: Filter = "bilinear", *, crop: bool = False
    ) -> Images:
        """(states, size, size, 3) in uint8: the whole picture, or the encoder's `crop` of it."""
        require_known(size, filter)
        return self._get("crop" if crop else "frames", "views" if crop else "frames", size, filter)

    @property
    def agent_position(self) -> FloatArray:
        return self._get("agent", "agent")[..., 0, :]

    @property
    def agent_velocity(self) -> FloatArray:
        return self._get("agent", "agent")[..., 1, :]

    @property
    def state(self) -> FloatArray:
        """The simulator's own numbers. Reports say which models read them."""
        return self._get("state", "state")

    def _get(self, input: str, *what: Any) -> Any:
        self._reads.update([input, "goal"] if self._when.kind == "goal" else [input])
        return self._observations.get(Reading(self._when, *what))


class Query(Moment):
    """A batch of starts, and the candidate actions to compare in each. It has no outcomes."""

    def __init__(
        self, observations: Observations, device: str = "cpu", reads: set[str] | None = None
    ) -> None:
        super().__init__(observations, NOW, set() if reads is None else reads)
        self.device = device
        self.seeds: IntArray = observations.rows["seed"].copy()
        self.actions: FloatArray = observations.rows["actions"].copy()
        """(states, candidates, length, action_dim), as the simulator takes them."""

    def __len__(self) -> int:
        return len(self.seeds)

    @property
    def features(self) -> FloatArray:
        """(states, tokens, channels) from the bank's encoder."""
        self._reads.add("features")
        return self._column("features", "features. Build it with --encode current")

    @property
    def past_actions(self) -> FloatArray:
        """(states, steps, action_dim), oldest first: all that led to the start."""
        self._reads.add("history")
        return self._column("history", "history. Build it with --starts mid-episode")

    def past(self, steps: int) -> Moment:
        """So many actions before the start."""
        if not 0 <= steps <= (length := self._observations.world.history_length):
            raise RaycascadeError(f"this bank's history has {length} steps, not {steps}.")
        self._reads.update(["history"] if steps else [])
        return Moment(self._observations, When("past", steps), self._reads)

    def past_frames(
        self, count: int, every: int = 1, size: int | None = None, filter: Filter = "bilinear"
    ) -> Images:
        """(states, count, size, size, 3), oldest first. The last is `every` steps back."""
        if count < 1 or every < 1:
            raise RaycascadeError(f"count and every must be positive, not {count} and {every}.")
        moments = [self.past(every * back) for back in range(count, 0, -1)]
        return np.stack([moment.frames(size, filter) for moment in moments], axis=1)

    @property
    def goal(self) -> Moment:
        if not self._observations.world.goals:
            raise RaycascadeError("this bank has no goals. Build it with --goals.")
        return Moment(self._observations, When("goal"), self._reads)

    @cached_property
    def rng(self) -> np.random.Generator:
        """For a stochastic model, which is asked about one state at a time."""
        return np.random.default_rng(self.seeds)

    def _column(self, name: str, lack: str) -> FloatArray:
        if name not in self._observations.rows:
            raise RaycascadeError(f"this bank has no {lack}.")
        return self._observations.rows[name].copy()
