"""What simulators and tasks provide. Everything is batched, and depends on its arguments alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from raycascade.arrays import Arrays, BoolArray, FloatArray, Images, IntArray
from raycascade.errors import RaycascadeError
from raycascade.records import digest


class EpisodeOver(RaycascadeError):
    """A start or an outcome would lie outside its episode."""


@dataclass(frozen=True)
class Snapshot:
    """Checkpointed start states. Any simulator of the same world can reset to them."""

    states: FloatArray
    """(states, state_dim), as stored in a bank."""
    checkpoints: FloatArray | IntArray
    """(states, ...): whatever restores each episode's beginning exactly."""
    history: FloatArray | None = None
    """(states, steps, action_dim): the actions that lead from there to the start."""
    ended: BoolArray | None = None
    """(states,): whether the episode is over by then. None if this world's have no end."""

    @property
    def ended_rows(self) -> IntArray:
        return np.flatnonzero([] if self.ended is None else self.ended)

    def part(self, rows: IntArray | list[int]) -> "Snapshot":
        history = None if self.history is None else self.history[rows]
        ended = None if self.ended is None else self.ended[rows]
        return Snapshot(self.states[rows], self.checkpoints[rows], history, ended)

    def whole(self, actions: FloatArray) -> FloatArray:
        """Each candidate with the history before it."""
        if self.history is None:
            return actions
        before = np.repeat(self.history[:, None], actions.shape[1], axis=1)
        return np.concatenate([before, actions], axis=2)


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

    @abstractmethod
    def checkpoint(self, seeds: IntArray) -> Snapshot:
        """One start per seed, whatever other seeds are in the batch."""

    def place(self, states: FloatArray) -> Snapshot:
        """Snapshot at given states."""
        raise RaycascadeError("This simulator cannot be put into a given state.")

    def candidates(self, starts: Snapshot) -> FloatArray:
        """The world's own action sequences."""
        raise RaycascadeError("This world has no candidates of its own.")

    def approach(self, starts: Snapshot, seeds: IntArray, steps: int) -> FloatArray | None:
        """A history that leads somewhere worth deciding in, if random actions would not."""
        return None

    @abstractmethod
    def rollout(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        """Final states, (states, candidates, state_dim), resetting before every candidate.

        No bit of a result may depend on the order of states or candidates, or on earlier calls.
        """

    def advance(self, starts: Snapshot, actions: FloatArray) -> Snapshot:
        """The starts that one sequence for each state, (states, length, action_dim), leads to."""
        chosen = actions[:, None]
        return Snapshot(
            self.rollout(starts, chosen)[:, 0], starts.checkpoints, starts.whole(chosen)[:, 0]
        )

    @abstractmethod
    def agent(self, starts: Snapshot, actions: FloatArray) -> FloatArray:
        """The agent's final position and velocity: (states, candidates, 2, dim)."""

    @abstractmethod
    def frames(self, starts: Snapshot, actions: FloatArray) -> Iterator[Images]:
        """The whole picture after each candidate, in order. The next may overwrite it."""

    def observe(self, starts: Snapshot, actions: FloatArray) -> Images:
        """What an encoder sees after each candidate: (states, candidates, height, width, 3)."""
        views = np.stack([frame.copy() for frame in self.frames(starts, actions)])
        return views.reshape(*actions.shape[:2], *views.shape[1:])


class Tasks(ABC):
    """A fixed set of ways to score a consequence."""

    names: tuple[str, ...]
    groups: tuple[str, ...]
    """Each task's family. Effects are also reported per family."""
    features: FloatArray
    """(tasks, features): how each task is described to the paper's routers."""

    def __len__(self) -> int:
        return len(self.names)

    @property
    def identity(self) -> str:
        return digest(self.names, self.groups, self.features.tolist())

    @property
    @abstractmethod
    def parameters(self) -> FloatArray:
        """(states or 1, tasks, n): each task's continuous settings, such as its goal."""

    def at(self, rows: Arrays) -> "Tasks":
        """These tasks for the states of a bank's rows, whose goals or actions they may need."""
        return self

    @abstractmethod
    def losses(self, consequences: FloatArray) -> FloatArray:
        """(states, candidates, dim) -> (states, tasks, candidates). Lower is better."""

    @abstractmethod
    def only(self, task: int) -> "Tasks":
        """The set that holds just this task."""
