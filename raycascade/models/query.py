"""What a model is asked. Every array has one row per state, and is the model's own copy."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raycascade.arrays import Arrays, FloatArray, Images, IntArray, as_compiled
from raycascade.errors import RaycascadeError
from raycascade.models.observations import GOAL, NOW, Observations, Reading, When
from raycascade.sims.contract import Snapshot
from raycascade.sims.frames import Filter, require_known
from raycascade.sims.world import World

SharedWork = dict[Any, Any]
"""What `Start.once` has done so far: each function's result."""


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
        return self._observations.view(Reading(self._when, *what)).copy()


class Start(Moment):
    """A batch of starts, with what led to them and their goals."""

    def __init__(
        self,
        observations: Observations,
        device: str = "cpu",
        reads: set[str] | None = None,
        shared: SharedWork | None = None,
    ) -> None:
        super().__init__(observations, NOW, set() if reads is None else reads)
        self.device = device
        self._shared = {} if shared is None else shared

    def __len__(self) -> int:
        return len(self._observations)

    @cached_property
    def seeds(self) -> IntArray:
        return self._observations.rows["seed"].copy()

    @property
    def features(self) -> FloatArray:
        """(states, tokens, channels) from the bank's encoder."""
        self._reads.add("features")
        return self._observations.features.copy()

    @property
    def past_actions(self) -> FloatArray:
        """(states, steps, action_dim), oldest first: all that led to the start."""
        self._reads.add("history")
        if self._observations.history is None:
            raise RaycascadeError("this bank has no history. Build it with --starts mid-episode.")
        return self._observations.history.copy()

    def past(self, steps: int) -> Moment:
        """So many actions before the start."""
        length = self._observations.history_length
        if not 0 <= steps <= length:
            raise RaycascadeError(f"this bank's history has {length} steps, not {steps}.")
        if steps:
            self._reads.add("history")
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
        if "goal" not in self._observations.rows:
            raise RaycascadeError("this bank has no goals. Build it with --goals.")
        return Moment(self._observations, GOAL, self._reads)

    @cached_property
    def rng(self) -> np.random.Generator:
        """For a stochastic model, which is asked about one state at a time."""
        return np.random.default_rng(self.seeds)

    def once[Result](self, work: Callable[["Start"], Result]) -> Result:
        """`work(starts)`, such as encoding them, done once for all queries about these starts.

        It is not shown the candidates, since the next query may have others.
        """
        if work not in self._shared:
            start = Start(self._observations, self.device, self._reads, self._shared)
            self._shared[work] = work(start)
        return self._shared[work]

    def with_candidates(self, actions: ArrayLike) -> "Query":
        """About these starts, for (states, candidates, length, action_dim)."""
        actions, size = np.array(actions, np.float64), self._observations.world.traits.action_size
        if actions.ndim != 4 or (len(actions), actions.shape[3]) != (len(self), size):
            raise RaycascadeError(
                f"Expected candidates of shape ({len(self)}, candidates, length, {size}), "
                f"got {actions.shape}."
            )
        observations = self._observations.with_candidates(actions)
        return Query(observations, self.device, self._reads, self._shared)


class Query(Start):
    """A batch of starts, and the candidate actions to compare in each. It has no outcomes."""

    @staticmethod
    def of(
        world: World,
        snapshot: Snapshot,
        candidates: ArrayLike,
        *,
        goal: FloatArray | None = None,
        seeds: IntArray | None = None,
    ) -> "Query":
        """From any moment of some episodes. `goal` has a state for each."""
        rows: Arrays = {"seed": np.arange(len(snapshot.states)) if seeds is None else seeds}
        if goal is not None:
            rows["goal"] = goal
        return Start(Observations.of(world, snapshot, rows)).with_candidates(candidates)

    @cached_property
    def actions(self) -> FloatArray:
        """(states, candidates, length, action_dim), as the simulator takes them."""
        return self._observations.rows["actions"].copy()

    @property
    def action_inputs(self) -> FloatArray:
        """(states, candidates, n) in float32: each candidate as its world describes it."""
        self._reads.add("action_inputs")  # It may be measured from the agent's position.
        observations, rows = self._observations, self._observations.rows
        if "action_inputs" in rows:
            return rows["action_inputs"].copy()
        return as_compiled(observations.world.action_inputs(rows["state"], rows["actions"]))


def observations_of(start: Start) -> Observations:
    """For the code that asks models. A model itself has no business with them."""
    return start._observations


def shared_work(start: Start) -> SharedWork:
    return start._shared
