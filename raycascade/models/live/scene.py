"""Moments of a bank's states, simulated again when they are first asked for."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raycascade.arrays import Arrays, FloatArray, IntArray, take
from raycascade.errors import RaycascadeError
from raycascade.sims.contract import Starts
from raycascade.sims.frames import Filter, resized
from raycascade.sims.scenario import restore
from raycascade.sims.world import World, simulator_of

FUTURE_COLUMNS = ("outcomes", "future_features", "consequences")


class When(NamedTuple):
    kind: Literal["past", "goal", "future"]
    steps: int = 0


class Sight(NamedTuple):
    when: When
    what: Literal["state", "agent", "frames", "views"]
    size: int | None = None
    filter: Filter = "bilinear"


NOW = When("past")


class Scene:
    def __init__(self, world: World, rows: Arrays) -> None:
        self.world = world
        self.rows = {name: column for name, column in rows.items() if name not in FUTURE_COLUMNS}
        self.seen: dict[Sight, NDArray[Any]] = {}

    def __len__(self) -> int:
        return len(self.rows["seed"])

    def part(self, states: slice, order: IntArray | None = None) -> "Scene":
        """Some of the states, perhaps with their candidates in another order."""
        part = Scene(self.world, take(self.rows, states))
        part.seen = {s: seen[states] for s, seen in self.seen.items() if s.when.kind != "future"}
        if order is not None:
            part.rows["actions"] = part.rows["actions"][:, order]
        return part

    def prepare(self, sights: Iterable[Sight]) -> None:
        for sight in sights:
            if sight not in self.seen:
                values = self._simulate(sight)
                self.seen[sight] = values if sight.when.kind == "future" else values[:, 0]

    def get(self, sight: Sight) -> NDArray[Any]:
        self.prepare([sight])
        return self.seen[sight].copy()

    def _simulate(self, sight: Sight) -> NDArray[Any]:
        if sight.what == "state" and (column := self._stored(sight.when)):
            return self.rows[column][:, None]
        simulator, (starts, actions) = simulator_of(self.world), self._way_to(sight.when)
        if sight.what == "state":
            return simulator.rollout(starts, actions)
        if sight.what == "agent":
            return simulator.agent(starts, actions)
        frames: Iterable[Any] = simulator.frames(starts, actions)
        if sight.what == "views":
            frames = (view for views in simulator.observe(starts, actions) for view in views)
        shrunk = np.stack([resized(frame, sight.size, sight.filter) for frame in frames])
        return shrunk.reshape(*actions.shape[:2], *shrunk.shape[1:])

    def _stored(self, when: When) -> str | None:
        return {NOW: "state", When("goal"): "goal"}.get(when)

    def _way_to(self, when: When) -> tuple[Starts, FloatArray]:
        rows, nothing = self.rows, self.rows["actions"][:, :1, :0]
        if when.kind == "future":
            return self._starts, rows["actions"][:, :, : when.steps]
        if when.kind == "past":
            history = rows["history"][:, : -when.steps] if when.steps else self._starts.history
            return Starts(self._starts.states, self._starts.checkpoints, history), nothing
        if "goal_actions" in rows:
            return self._starts, rows["goal_actions"][:, None]
        return simulator_of(self.world).place(rows["goal_origin"]), nothing

    @cached_property
    def _starts(self) -> Starts:
        starts = restore(simulator_of(self.world), self.rows)
        stored = self.rows["state"]
        # Another platform may round differently. A changed simulator does more than that.
        if starts.states.shape != stored.shape or not np.allclose(starts.states, stored, 1e-6):
            raise RaycascadeError(
                "The simulator no longer gives this bank's start states, so its frames would not "
                "belong to them. Restore the simulator, or build a new bank."
            )
        return starts
