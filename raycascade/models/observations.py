"""What can be observed of a batch of starts. It is simulated when it is first asked for."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property, partial
from time import perf_counter
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from raycascade.arrays import Arrays, BoolArray, FloatArray, Images, IntArray, take
from raycascade.errors import RaycascadeError
from raycascade.models.observation_cache import ObservationCache
from raycascade.models.unchanged import (
    CHECKSUMS,
    checksums,
    require_same_outcomes,
    require_same_states,
)
from raycascade.records import Record
from raycascade.sims.contract import Simulator, Snapshot
from raycascade.sims.frames import Filter, resized
from raycascade.sims.scenario import restore
from raycascade.sims.world import World, simulator_of

FUTURE_COLUMNS = frozenset({"outcomes", "future_features", "consequences"})

_OF_CANDIDATES = (CHECKSUMS, "action_inputs")

FrameEncoder = Callable[[Images], FloatArray]


class When(NamedTuple):
    kind: Literal["past", "goal", "future"]
    steps: int = 0


class Reading(NamedTuple):
    """One thing to observe, at one time. `views` are the parts of frames that an encoder sees."""

    when: When
    what: Literal["state", "agent", "frames", "views"]
    size: int | None = None
    filter: Filter = "bilinear"


NOW, GOAL = When("past"), When("goal")
Observed = dict[Reading, NDArray[Any]]


class Observations:
    """`rows` are a bank's, or at least a `seed` and a `state`. No outcome is kept of them.

    Without a `snapshot`, the starts are restored from the rows. An `encoder` gives features to
    rows that have none.
    """

    features_from: Record | None = None
    """The spec of the encoder behind the rows' features, if it is known."""
    cache: ObservationCache | None = None
    """Of the bank that the rows are from."""
    _original: "Observations | None" = None
    _beginning: "Observations | None" = None
    _simulator: Simulator | None = None
    _confirmed: frozenset[str] = frozenset()

    def __init__(
        self,
        world: World,
        rows: Arrays,
        snapshot: Snapshot | None = None,
        encoder: FrameEncoder | None = None,
    ) -> None:
        self.world, self._snapshot, self._encoder = world, snapshot, encoder
        self.rows = rows.copy()
        if not FUTURE_COLUMNS.isdisjoint(rows):
            self._hide_future()
        self.seen: Observed = {}
        self.simulating_s: list[float] = []
        """What observing these, or any part of them, has taken. It is no time of a model's."""

    def _hide_future(self) -> None:
        if "outcomes" in self.rows and self.world.simulator_code:
            self.rows[CHECKSUMS] = checksums(self.rows["outcomes"])
        for name in FUTURE_COLUMNS:
            self.rows.pop(name, None)

    @classmethod
    def of(
        cls, world: World, snapshot: Snapshot, rows: Arrays, encoder: FrameEncoder | None = None
    ) -> Self:
        """At any moment of some episodes. `rows` have their `seed`, and any `goal`."""
        return cls(world, rows | {"state": snapshot.states}, snapshot, encoder)

    def later(self, simulator: Simulator, snapshot: Snapshot, episodes: IntArray) -> Self:
        """Some of these episodes at a later moment. Their goals are observed once for all."""
        rows = {name: self.rows[name][episodes] for name in ("seed", "goal") if name in self.rows}
        later = self.of(self.world, snapshot, rows | {"episode": episodes}, self._encoder)
        later._beginning, later._simulator = self, simulator
        later._action_size = self._action_size
        return later

    def __len__(self) -> int:
        return len(self.rows["state"])

    def part(self, states: slice | BoolArray, order: IntArray | None = None) -> Self:
        """Some of the states, perhaps with their candidates in another order."""
        seen = self._source.seen
        part = self._with(take(self.rows, states))
        part.seen = {key: seen[key][states] for key in seen if key.when.kind != "future"}
        if order is None:
            futures = (key for key in self.seen if key.when.kind == "future")
            part.seen |= {key: self.seen[key][states] for key in futures}
        part._original = None
        part._snapshot = None if self._snapshot is None else self._snapshot.part(states)
        if order is not None:
            for name in part.rows.keys() & {"actions", CHECKSUMS}:
                part.rows[name] = part.rows[name][:, order]
        return part

    def with_candidates(self, actions: FloatArray) -> Self:
        """The same starts. What is observed of them is shared with these."""
        rows = {name: self.rows[name] for name in self.rows if name not in _OF_CANDIDATES}
        other = self._with(rows | {"actions": actions})
        other._original = self._source
        return other

    def encoded_by(self, encoder: FrameEncoder | None) -> Self:
        """The same, with an encoder for any features that the rows lack."""
        other = self._with(dict(self.rows))
        other._original, other._encoder = self._source, encoder
        return other

    def view(self, reading: Reading) -> NDArray[Any]:
        """Not a copy. A future has an axis for the candidates."""
        if self._original is not None and reading.when.kind != "future":
            return self._original.view(reading)
        if reading not in self.seen:
            started = perf_counter()
            observe = partial(self._observe, reading)
            if self.cache and reading.when.kind != "future":
                observe = partial(self.cache.get, reading, self.rows["seed"], observe)
            self.seen[reading] = observe()
            self.simulating_s.append(perf_counter() - started)
        return self.seen[reading]

    @property
    def features(self) -> FloatArray:
        if "features" not in self.rows:
            if self._original is not None and self._original._encoder is self._encoder:
                return self._original.features
            if self._encoder is None:
                raise RaycascadeError("this bank has no features. Build it with --encode current.")
            self.rows["features"] = self._encoder(self.view(Reading(NOW, "views")))
        return self.rows["features"]

    @property
    def history(self) -> FloatArray | None:
        if "history" in self.rows or self._snapshot is None:
            return self.rows.get("history")
        return self._snapshot.history

    @property
    def history_length(self) -> int:
        return 0 if self.history is None else self.history.shape[1]

    @property
    def snapshot(self) -> Snapshot:
        if self._original is not None:
            return self._original.snapshot
        if self._snapshot is None:
            restored = restore(simulator_of(self.world), self.rows)
            require_same_states("start states", restored.states, self.rows, "state")
            self._snapshot = restored
        return self._snapshot

    @property
    def _source(self) -> "Observations":
        return self if self._original is None else self._original

    @cached_property
    def _action_size(self) -> int:
        return self.world.traits.action_size

    def _with(self, rows: Arrays) -> Self:
        other = copy(self)
        other.rows, other.seen, other._confirmed = rows, {}, frozenset()
        return other

    def _observe(self, reading: Reading) -> NDArray[Any]:
        if reading.what == "state" and reading.when in (NOW, GOAL):
            return self.rows["state" if reading.when == NOW else "goal"]
        if reading.when == GOAL and self._beginning is not None:
            return self._beginning.view(reading)[self.rows["episode"]]
        if self.world.simulator_code:
            self._require_unchanged_simulator(reading.when)
        values = self._simulate(reading)
        return values if reading.when.kind == "future" else values[:, 0]

    def _simulate(self, reading: Reading) -> NDArray[Any]:
        simulator = self._simulator or simulator_of(self.world)
        starts, actions = self._way_to(simulator, reading.when)
        if reading.what == "state":
            return simulator.rollout(starts, actions)
        if reading.what == "agent":
            return simulator.agent(starts, actions)
        if reading.what == "views":
            views = simulator.observe(starts, actions)
            if reading.size is None:
                return views
            frames: Iterable[Images] = views.reshape(-1, *views.shape[2:])
        else:
            frames = simulator.frames(starts, actions)
        shrunk = np.stack([resized(frame, reading.size, reading.filter) for frame in frames])
        return shrunk.reshape(*actions.shape[:2], *shrunk.shape[1:])

    def _way_to(self, simulator: Simulator, when: When) -> tuple[Snapshot, FloatArray]:
        """A snapshot, and the actions that lead from it to that time."""
        rows, no_actions = self.rows, np.empty((len(self), 1, 0, self._action_size))
        if when == NOW:
            return self.snapshot, no_actions
        if when.kind == "future":
            return self.snapshot, rows["actions"][:, :, : when.steps]
        if when.kind == "past":
            assert self.history is not None
            return simulator.beginning(self.snapshot), self.history[:, None, : -when.steps]
        if "goal_actions" in rows:
            return self.snapshot, rows["goal_actions"][:, None]
        return simulator.place(rows.get("goal_origin", rows["goal"])), no_actions

    def _require_unchanged_simulator(self, when: When) -> None:
        """Edited code must reproduce all that the bank holds, and other code what it shows."""
        rows, simulator = self.rows, simulator_of(self.world)
        is_edited = any(code.is_edited for code in self.world.simulator_code)
        shows_goal, shows_future = when.kind == "goal", when.kind == "future"
        checks_goals = "goal_actions" in rows and (is_edited or shows_goal)
        # A file's goals were never simulated, and place() may round them.
        checks_goals |= "goal_origin" in rows and is_edited and shows_goal
        checks_outcomes = CHECKSUMS in rows and (is_edited or shows_future)
        if checks_goals and "goals" not in self._confirmed:
            require_same_states(
                "goals", simulator.rollout(*self._way_to(simulator, GOAL))[:, 0], rows, "goal"
            )
            self._confirmed |= {"goals"}
        if checks_outcomes and "outcomes" not in self._confirmed:
            require_same_outcomes(simulator.rollout(self.snapshot, rows["actions"]), rows)
            self._confirmed |= {"outcomes"}
