"""A user's environment under the Simulator contract."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from raycascade.arrays import FloatArray, Images, IntArray
from raycascade.errors import RaycascadeError
from raycascade.sims.contract import Simulator, Starts
from raycascade.sims.custom.contract import REQUIRED_METHODS
from raycascade.usercode.reference import Reference, blamed


def make_environment(reference: Reference) -> Any:
    # A bank names its simulator, and must not be able to have just anything called.
    kind = reference.load()
    missing = [name for name in REQUIRED_METHODS if not callable(getattr(kind, name, None))]
    if missing or not inspect.isclass(kind):
        lack = f"it has no {missing[0]}()" if inspect.isclass(kind) else "it is not a class"
        raise RaycascadeError(
            f"{reference.target} is not a simulator: {lack}. A simulator is a class with reset(), "
            "step() and state(). Name a Gymnasium environment as gym:ID."
        )
    with reference.at_home(), blamed(f"Creating {reference.target}"):
        environment = kind(**reference.arguments)
    if hasattr(environment, "save") != hasattr(environment, "restore"):
        raise RaycascadeError(f"{reference.target} needs both save() and restore(), or neither.")
    return environment


class CustomSimulator(Simulator):
    """A checkpoint is a seed or, for `place`, a state."""

    def __init__(self, reference: Reference, *, restoring: bool) -> None:
        self._name, self._environment = reference.name, make_environment(reference)
        self._restoring = restoring and hasattr(self._environment, "save")
        self.libraries = tuple(getattr(self._environment, "libraries", ()))

    def checkpoint(self, seeds: IntArray) -> Starts:
        return self._starts(seeds)

    def place(self, states: FloatArray) -> Starts:
        self._require("place")
        return self._starts(states)

    def rollout(self, starts: Starts, actions: FloatArray) -> FloatArray:
        return self._stacked(self._after_each(starts, actions, self._state), actions.shape[:2])

    def agent(self, starts: Starts, actions: FloatArray) -> FloatArray:
        self._require("agent")

        def read() -> FloatArray:
            return np.array(self._environment.agent(), np.float64).reshape(2, -1)

        return self._stacked(self._after_each(starts, actions, read), actions.shape[:2])

    def frames(self, starts: Starts, actions: FloatArray) -> Iterator[Images]:
        self._require("render")
        return self._after_each(starts, actions, self._frame)

    def _require(self, method: str) -> None:
        if not hasattr(self._environment, method):
            raise RaycascadeError(f"The simulator {self._name} has no {method}().")

    def _starts(self, checkpoints: FloatArray | IntArray) -> Starts:
        states = []
        for checkpoint in checkpoints:
            with self._blamed(checkpoint):
                self._begin(checkpoint, ())
                states.append(self._state())
        return Starts(self._stacked(iter(states), (len(states),)), checkpoints)

    def _after_each(self, starts: Starts, actions: FloatArray, read: Callable[[], Any]) -> Any:
        environment = self._environment
        histories = [()] * len(actions) if starts.history is None else starts.history
        for checkpoint, history, sequences in zip(
            starts.checkpoints, histories, actions, strict=True
        ):
            with self._blamed(checkpoint):
                results = []
                if self._restoring:
                    self._begin(checkpoint, history)
                    saved = environment.save()
                for sequence in sequences:
                    if self._restoring:
                        environment.restore(saved)
                    else:
                        self._begin(checkpoint, history)
                    self._play(sequence)
                    results.append(read())
            yield from results

    def _begin(self, checkpoint: Any, history: Any) -> None:
        if checkpoint.ndim:
            self._environment.place(checkpoint.copy())
        else:
            self._environment.reset(int(checkpoint))
        self._play(history)

    def _play(self, actions: Any) -> None:
        for action in np.array(actions):  # A copy, which the environment may change.
            self._environment.step(action)

    def _state(self) -> FloatArray:
        return np.array(self._environment.state(), np.float64).ravel()

    def _frame(self) -> Images:
        frame = np.array(self._environment.render())
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            raise RaycascadeError(
                f"render() must give (height, width, 3) in uint8, not {frame.shape} {frame.dtype}."
            )
        return frame

    def _stacked(self, results: Iterator[FloatArray], shape: tuple[int, ...]) -> FloatArray:
        every = list(results)
        if len(sizes := sorted({result.size for result in every})) > 1:
            raise RaycascadeError(f"{self._name} gave {sizes[0]} numbers, and then {sizes[1]}.")
        return np.reshape(every, (*shape, *every[0].shape))

    def _blamed(self, checkpoint: Any) -> Any:
        start = f"the state {checkpoint.tolist()}" if checkpoint.ndim else f"seed {checkpoint}"
        return blamed(f"The simulator {self._name}, on {start},")
