"""Moments of a bank's states, simulated again when they are first asked for."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raycascade.arrays import Arrays, BoolArray, FloatArray, IntArray, take
from raycascade.errors import RaycascadeError
from raycascade.sims.contract import Snapshot
from raycascade.sims.frames import Filter, resized
from raycascade.sims.scenario import restore
from raycascade.sims.world import World, simulator_of

FUTURE_COLUMNS = ("outcomes", "future_features", "consequences")
CHECKSUMS = "outcome_checksums"
# Another platform may round differently. A changed simulator does more than that.
ROUNDING = 1e-6


class When(NamedTuple):
    kind: Literal["past", "goal", "future"]
    steps: int = 0


class Reading(NamedTuple):
    when: When
    what: Literal["state", "agent", "frames", "views"]
    size: int | None = None
    filter: Filter = "bilinear"


NOW = When("past")


def _checksums(outcomes: FloatArray) -> FloatArray:
    """(..., 2): a weighted sum and a length. They show a change, and keep outcomes from models."""
    weights = np.cos(np.arange(outcomes.shape[-1]))
    return np.stack([outcomes @ weights, np.linalg.norm(outcomes, axis=-1)], axis=-1)


class Observations:
    """A user's simulator may have changed unseen, so it must reproduce what it is to show."""

    def __init__(self, world: World, rows: Arrays) -> None:
        self.world = world
        self.rows = {name: column for name, column in rows.items() if name not in FUTURE_COLUMNS}
        if world.simulator_code and "outcomes" in rows:
            self.rows[CHECKSUMS] = _checksums(rows["outcomes"])
        self.seen: dict[Reading, NDArray[Any]] = {}

    def __len__(self) -> int:
        return len(self.rows["seed"])

    def part(self, states: slice, order: IntArray | None = None) -> "Observations":
        """Some of the states, perhaps with their candidates in another order."""
        part = Observations(self.world, take(self.rows, states))
        part.seen = {s: seen[states] for s, seen in self.seen.items() if s.when.kind != "future"}
        if order is not None:
            for name in part.rows.keys() & {"actions", CHECKSUMS}:
                part.rows[name] = part.rows[name][:, order]
        return part

    def prepare(self, readings: Iterable[Reading]) -> None:
        for reading in readings:
            if reading not in self.seen:
                values = self._simulate(reading)
                self.seen[reading] = values if reading.when.kind == "future" else values[:, 0]

    def get(self, reading: Reading) -> NDArray[Any]:
        self.prepare([reading])
        return self.seen[reading].copy()

    def _simulate(self, reading: Reading) -> NDArray[Any]:
        if reading.what == "state" and (column := self._stored(reading.when)):
            return self.rows[column][:, None]
        if self.world.simulator_code:
            self._require_reproduced(reading.when)
        simulator, (starts, actions) = simulator_of(self.world), self._way_to(reading.when)
        if reading.what == "state":
            return simulator.rollout(starts, actions)
        if reading.what == "agent":
            return simulator.agent(starts, actions)
        frames: Iterable[Any] = simulator.frames(starts, actions)
        if reading.what == "views":
            frames = (view for views in simulator.observe(starts, actions) for view in views)
        shrunk = np.stack([resized(frame, reading.size, reading.filter) for frame in frames])
        return shrunk.reshape(*actions.shape[:2], *shrunk.shape[1:])

    def _stored(self, when: When) -> str | None:
        return {NOW: "state", When("goal"): "goal"}.get(when)

    def _way_to(self, when: When) -> tuple[Snapshot, FloatArray]:
        rows, nothing = self.rows, self.rows["actions"][:, :1, :0]
        if when.kind == "future":
            return self._starts, rows["actions"][:, :, : when.steps]
        if when.kind == "past":
            history = rows["history"][:, : -when.steps] if when.steps else self._starts.history
            return Snapshot(self._starts.states, self._starts.checkpoints, history), nothing
        if "goal_actions" in rows:
            return self._starts, rows["goal_actions"][:, None]
        return simulator_of(self.world).place(rows["goal_origin"]), nothing

    @cached_property
    def _starts(self) -> Snapshot:
        starts = restore(simulator_of(self.world), self.rows)
        self._require_same("start states", _agree(starts.states, self.rows["state"]))
        return starts

    def _require_reproduced(self, when: When) -> None:
        is_edited = any(code.is_edited for code in self.world.simulator_code)
        if "goal_actions" in self.rows and (is_edited or when.kind == "goal"):
            self._require_same("goals", self._has_stored_goals)
        # A file's goals were never simulated, and place() may round them.
        if "goal_origin" in self.rows and is_edited and when.kind == "goal":
            self._require_same("goals", self._has_stored_goals)
        if CHECKSUMS in self.rows and (is_edited or when.kind == "future"):
            self._require_same("outcomes", self._has_stored_outcomes)

    @cached_property
    def _has_stored_goals(self) -> BoolArray:
        reached = simulator_of(self.world).rollout(*self._way_to(When("goal")))
        return _agree(reached[:, 0], self.rows["goal"])

    @cached_property
    def _has_stored_outcomes(self) -> BoolArray:
        outcomes = simulator_of(self.world).rollout(self._starts, self.rows["actions"])
        stored = self.rows[CHECKSUMS]
        lengths = stored[..., 1:]
        return np.all(abs(_checksums(outcomes) - stored) <= ROUNDING * lengths, axis=(1, 2))

    def _require_same(self, what: str, is_same: BoolArray) -> None:
        if not is_same.all():
            raise RaycascadeError(
                f"The simulator no longer gives this bank's {what}, first for seed "
                f"{self.rows['seed'][is_same.argmin()]}, so its frames would not belong to the "
                "bank. Restore the simulator and the files that it reads, or build a new bank."
            )


def _agree(states: FloatArray, stored: FloatArray) -> BoolArray:
    if states.shape != stored.shape:
        return np.zeros(len(stored), bool)
    return np.all(np.isclose(states, stored, ROUNDING), axis=1)
