"""What simulators and tasks provide. Everything is batched, and depends on its arguments alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, BoolArray, FloatArray, Images, IntArray
from raycascade.errors import RaycascadeError
from raycascade.records import digest


class EpisodeOver(RaycascadeError):
    """A start or an outcome would lie outside its episode."""


@dataclass(frozen=True)
class Snapshot:
    """A batch of episodes at one moment. Any simulator of their world can branch from it exactly.

    It is plain arrays: each episode's beginning, and the actions since. A simulator may keep its
    library's own memory of that moment, and then need not replay those actions.
    """

    states: FloatArray
    """(states, state_dim), as stored in a bank."""
    checkpoints: FloatArray | IntArray
    """(states, ...): whatever restores each episode's beginning exactly."""
    played: tuple[FloatArray, ...] = ()
    """Each (states, length, action_dim) that has been played since then."""
    ended: BoolArray | None = None
    """(states,): whether the episode is over by then. None if this world's have no end."""

    @cached_property
    def history(self) -> FloatArray | None:
        """(states, steps, action_dim): all that has been played, if anything has."""
        return np.concatenate(self.played, axis=1) if self.played else None

    @property
    def ended_rows(self) -> IntArray:
        return np.empty(0, np.int64) if self.ended is None else np.flatnonzero(self.ended)

    def history_of(self, row: int, action_size: int) -> FloatArray:
        return np.empty((0, action_size)) if self.history is None else self.history[row]

    def part(self, rows: IntArray | BoolArray | list[int] | slice) -> "Snapshot":
        played = () if self.history is None else (self.history[rows],)
        ended = None if self.ended is None else self.ended[rows]
        return Snapshot(self.states[rows], self.checkpoints[rows], played, ended)

    def whole(self, actions: FloatArray) -> FloatArray:
        """Each candidate with the history before it."""
        if self.history is None:
            return actions
        before = np.repeat(self.history[:, None], actions.shape[1], axis=1)
        return np.concatenate([before, actions], axis=2)


@dataclass(frozen=True)
class Position:
    """Where one episode stands."""

    checkpoint: FloatArray | IntArray
    history: FloatArray

    def copy(self) -> "Position":
        """To keep, since a caller may change its arrays."""
        return Position(self.checkpoint.copy(), self.history.copy())

    def actions_to(self, later: "Position") -> FloatArray | None:
        """Those that lead from here to there. None if it is not later in this very episode."""
        steps = len(self.history)
        if later.checkpoint.tobytes() != self.checkpoint.tobytes():
            return None
        if later.history[:steps].tobytes() != self.history.tobytes():
            return None
        return later.history[steps:]


def require_action_shape(starts: Snapshot, actions: FloatArray, size: int) -> None:
    if actions.ndim != 4 or (len(actions), actions.shape[3]) != (len(starts.states), size):
        raise ValueError(
            f"Expected actions of shape ({len(starts.states)}, candidates, length, {size}), "
            f"got {actions.shape}."
        )


class Simulator(ABC):
    """Actions are (states, candidates, length, action_dim). A length of zero is the start."""

    libraries: tuple[str, ...] = ()
    """The installed distributions that decide its results."""

    def __init__(self, world: Any) -> None:
        self.world = world

    @abstractmethod
    def checkpoint(self, seeds: IntArray) -> Snapshot:
        """One start per seed, whatever other seeds are in the batch."""

    def place(self, states: FloatArray) -> Snapshot:
        """Episodes that begin at given states."""
        raise RaycascadeError("This simulator cannot be put into a given state.")

    def approach(self, starts: Snapshot, seeds: IntArray, steps: int) -> FloatArray | None:
        """A history that leads somewhere worth deciding in, if random actions would not."""
        return None

    @abstractmethod
    def rollout(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        """Final states, (states, candidates, state_dim). Each candidate branches from its start.

        No bit of a result may depend on the order of states or candidates, or on earlier calls.
        """

    def advance(self, starts: Snapshot, actions: FloatArray) -> Snapshot:
        """The starts that one sequence for each state, (states, length, action_dim), leads to."""
        states = self.rollout(starts, actions[:, None])[:, 0]
        return Snapshot(states, starts.checkpoints, (*starts.played, actions.copy()))

    def beginning(self, starts: Snapshot) -> Snapshot:
        """Where their episodes began. By default, a checkpoint is a seed or else a state."""
        if starts.checkpoints.ndim == 1:
            return self.checkpoint(np.asarray(starts.checkpoints, np.int64))
        return Snapshot(np.asarray(starts.checkpoints, np.float64), starts.checkpoints)

    def agent(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        """The agent's final position and velocity: (states, candidates, 2, dim)."""
        raise RaycascadeError("This world has no agent.")

    def frames(self, starts: Snapshot, actions: FloatArray) -> Iterator[Images]:
        """The whole picture after each candidate, in order. The next may overwrite it."""
        raise RaycascadeError("This world draws no pictures.")

    def views(self, starts: Snapshot, actions: FloatArray) -> Iterator[Images]:
        """What an encoder sees of each of those. The next may overwrite it."""
        return self.frames(starts, actions)

    def observe(self, starts: Snapshot, actions: FloatArray) -> Images:
        """All of the views: (states, candidates, height, width, 3)."""
        views = self.views(starts, actions)
        first = next(views)
        observed = np.empty((*actions.shape[:2], *first.shape), first.dtype)
        for place, view in zip(np.ndindex(actions.shape[:2]), chain([first], views), strict=True):
            if view.shape != first.shape:
                raise ValueError(f"Expected a frame of shape {first.shape}, got {view.shape}.")
            observed[place] = view
        return observed


class Tasks(ABC):
    """A fixed set of ways to score a consequence."""

    names: tuple[str, ...]
    groups: tuple[str, ...]
    """Each task's family. Effects are also reported per family."""
    features: FloatArray
    """(tasks, features): how each task is described to a router."""

    def __len__(self) -> int:
        return len(self.names)

    @property
    def identity(self) -> str:
        return digest(self.names, self.groups, self.features.tolist())

    @property
    @abstractmethod
    def parameters(self) -> FloatArray:
        """(states or 1, tasks, n): each task's continuous settings, such as its goal."""

    @property
    def needs_start(self) -> bool:
        """Whether `at` needs each start's true state."""
        return False

    def at(self, rows: Arrays) -> "Tasks":
        """These tasks for the states of a bank's rows, whose goals or actions they may need."""
        return self

    @abstractmethod
    def losses(self, consequences: FloatArray) -> FloatArray:
        """(states, candidates, dim) -> (states, tasks, candidates). Lower is better."""

    def succeeded(self, states: FloatArray) -> BoolArray | None:
        """(states, tasks): whether an episode that has come to this state has done its task.

        None if these tasks have no rule for that.
        """
        return None

    @abstractmethod
    def only(self, task: int) -> "Tasks":
        """The set that holds just this task."""
