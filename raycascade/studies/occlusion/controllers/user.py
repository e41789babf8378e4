"""A user's controller, checked at every step."""

import inspect
from functools import partial
from typing import Any

import numpy as np

from raycascade.arrays import IntArray
from raycascade.errors import RaycascadeError
from raycascade.studies.occlusion.controllers.contract import Controller
from raycascade.usercode.reference import Reference, user_errors
from raycascade.worlds.occlusion.geometry import ACTIONS


class UserController(Controller):
    """From a class or an object with `reset` and `act`, or a function that keeps no state."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._who = f"The controller {reference.name}"
        found = reference.load()
        arguments = reference.arguments
        with reference.in_base_folder(), user_errors(self._who):
            if inspect.isclass(found):
                found = found(**arguments)
            elif arguments and not inspect.isroutine(found):
                raise RaycascadeError("an object that is already made takes no arguments.")
            if inspect.isroutine(found):
                self._reset = lambda _: None
                self._act = partial(found, **arguments)
            elif all(callable(getattr(found, name, None)) for name in ("reset", "act")):
                self._reset, self._act = found.reset, found.act
            else:
                raise RaycascadeError(
                    "it needs reset(episodes) and act(frames), or to be a function."
                )
        self.privileged = bool(getattr(found, "privileged", False))

    def reset(self, episodes: int) -> None:
        with self._reference.in_base_folder(), user_errors(self._who):
            self._reset(episodes)

    def act(self, frames: Any) -> IntArray:
        with self._reference.in_base_folder(), user_errors(self._who):
            actions = np.asarray(self._act(frames))
            _require_actions(actions, len(frames))
        return actions.astype(np.int64)


def _require_actions(actions: np.ndarray, episodes: int) -> None:
    if actions.shape != (episodes,):
        raise RaycascadeError(
            f"expected an action for each episode, shape ({episodes},), "
            f"but got shape {actions.shape}."
        )
    are_numbers = actions.dtype.kind in "iuf"
    invalid = actions[~np.isin(actions, range(ACTIONS))] if are_numbers else actions
    if len(invalid):
        raise RaycascadeError(f"an action is 0 (left), 1 (stay) or 2 (right), not {invalid[0]}.")
