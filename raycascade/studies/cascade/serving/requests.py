"""What a caller gives a served cascade: checked, batched, and turned into what models read."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from raycascade.arrays import BoolArray, FloatArray, Images, as_compiled, take
from raycascade.encoders.spec import TOKEN_SHAPE
from raycascade.errors import RaycascadeError
from raycascade.sims.world import World
from raycascade.studies.cascade.predictors.compiled import THUMBNAIL_SIZE, Predictor, thumbnails
from raycascade.training.dense import Dense

_AXES = {"latents": 1, "features": 2, "thumbnails": 3, "frame": 3}


@njit(cache=True)
def _is_finite(values: FloatArray) -> bool:
    finite = True
    for value in values.ravel():
        finite &= math.isfinite(value)
    return finite


class Views(dict[str, Any]):
    """A batch's views. Each is derived from another when it is first read, and only then."""

    __slots__ = ("reader",)
    reader: "QueryReader"

    def __missing__(self, name: str) -> Any:
        self[name] = self.reader.derive(name, self)
        return self[name]

    def of(self, rows: BoolArray) -> "Views":
        part = Views(take(self, rows))
        part.reader = self.reader
        return part


class QueryReader:
    def __init__(
        self,
        world: World,
        pca: Dense,
        predictors: Mapping[str, Predictor],
        make_encoder: Callable[[], Callable[[Images], FloatArray]],
    ) -> None:
        self._world, self.pca, self._predictors = world, pca, predictors
        self._encoder = cache(make_encoder)
        self._shapes = {
            "latents": pca.layers[0][1].shape,
            "features": (TOKEN_SHAPE[0], len(pca.centre) // TOKEN_SHAPE[0]),
            "thumbnails": (THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3),
        }
        self._candidates = world.candidate_count, world.candidate_length, world.traits.action_size
        self._has_own_candidates, self._has_goals = world.candidates is None, world.goals

    def read(
        self,
        seen: Mapping[str, ArrayLike | None],
        centre: ArrayLike | None,
        pusher: ArrayLike | None,
        actions: ArrayLike | None,
        goal: ArrayLike | None,
    ) -> tuple[Views, FloatArray, bool]:
        """A batch's views and candidates, and whether it was given as a single query."""
        views, single = Views(), None
        views.reader = self
        for name, view in seen.items():
            if view is not None:
                views[name], single = self._batched(name, view)
                count = len(views[name])
        if single is None:
            raise RaycascadeError("Give a frame, features or latents.")
        states = views["state"] = self._world.known_states(count, centre, pusher)
        candidates = self._checked(actions, states)
        inputs = as_compiled(self._world.action_inputs(states, candidates))
        if not (_is_finite(states) and _is_finite(inputs)):
            raise RaycascadeError("A position or an action is NaN or infinite.")
        views["action_inputs"] = inputs
        if actions is not None:
            views["actions"] = candidates
        if goal is not None or self._has_goals:
            views["goal"] = self._world.goal_states(goal, count)
        if not single and any(len(view) != count for view in views.values()):
            raise RaycascadeError("Every array of a batch needs one row for each query.")
        return views, candidates, single

    def derive(self, name: str, views: Views) -> Any:
        if name == "latents":
            return self.pca(views["features"].reshape(len(views["state"]), -1))
        if name == "features":
            return self._encoder()(views["crops"])
        if name == "thumbnails":
            return thumbnails(views["crops"])
        if name == "crops" and "frame" in views:
            return self._world.views_of(views["frame"], views["state"])
        readers = ", ".join(
            f"{model} reads {each.reads}" for model, each in self._predictors.items()
        )
        raise RaycascadeError(
            f"This decision needs more of the frame than it was given: {readers}."
        )

    def _batched(self, name: str, given: ArrayLike) -> tuple[Any, bool]:
        if name not in _AXES:
            raise RaycascadeError(f"decide() takes no '{name}'.")
        view: Any = np.asarray(given) if name == "frame" else as_compiled(given)
        if single := view.ndim == _AXES[name]:
            view = view[None]
        if view.ndim != _AXES[name] + 1 or not view.size:
            raise RaycascadeError(f"'{name}' has {_AXES[name]} axes, or one more in a batch.")
        if name == "frame":
            if view.dtype != np.uint8 or view.shape[3] != 3:
                raise RaycascadeError("A frame is (height, width, 3) in uint8.")
        elif view.shape[1:] != self._shapes[name]:
            raise RaycascadeError(
                f"A query's {name} are {self._shapes[name]}, not {view.shape[1:]}."
            )
        elif not _is_finite(view):
            raise RaycascadeError(f"The {name} hold NaN or infinity.")
        return view, single

    def _checked(self, actions: ArrayLike | None, states: FloatArray) -> FloatArray:
        if self._has_own_candidates:
            if actions is not None:  # Its networks count on them, and on their order.
                raise RaycascadeError("This run knows only its world's own candidates.")
            return self._world.own_candidates(states)
        shapes = self._candidates, (len(states), *self._candidates)
        if actions is None or np.shape(actions) not in shapes:
            raise RaycascadeError(f"Give each query's candidates as actions={self._candidates}.")
        return np.broadcast_to(np.asarray(actions, np.float64), (len(states), *self._candidates))
