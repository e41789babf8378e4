"""A user's controller, checked at every step."""

import inspect
from functools import partial
from typing import Any

import numpy as np

from raycascade.arrays import IntArray
from raycascade.errors import RaycascadeError
from raycascade.sims.occlusion.geometry import ACTIONS
from raycascade.studies.occlusion.controllers.contract import Controller
from raycascade.usercode.reference import Reference, blamed


class UserController(Controller):
    """From a class or an object with `reset` and `act`, or a function that keeps no state."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self._who = reference, f"The controller {reference.name}"
        found, arguments = reference.load(), reference.arguments
        with reference.at_home(), blamed(self._who):
            if inspect.isclass(found):
                found = found(**arguments)
            elif arguments and not inspect.isroutine(found):
                raise RaycascadeError("an object that is already made takes no arguments.")
            if inspect.isroutine(found):
                self._reset, self._act = lambda _: None, partial(found, **arguments)
            elif all(callable(getattr(found, name, None)) for name in ("reset", "act")):
                self._reset, self._act = found.reset, found.act
            else:
                raise RaycascadeError(
                    "it needs reset(episodes) and act(frames), or to be a function."
                )
        self.privileged = bool(getattr(found, "privileged", False))

    def reset(self, episodes: int) -> None:
        with self._reference.at_home(), blamed(self._who):
            self._reset(episodes)

    def act(self, frames: Any) -> IntArray:
        with self._reference.at_home(), blamed(self._who):
            actions = np.asarray(self._act(frames))
            if actions.shape != (len(frames),):
                raise RaycascadeError(
                    f"expected an action for each episode, shape ({len(frames)},), "
                    f"but got shape {actions.shape}."
                )
            if (
                actions.dtype.kind not in "iuf"
                or not (fit := np.isin(actions, range(ACTIONS))).all()
            ):
                found = actions[0] if actions.dtype.kind not in "iuf" else actions[~fit][0]
                raise RaycascadeError(f"an action is 0 (left), 1 (stay) or 2 (right), not {found}.")
        return actions.astype(np.int64)
