"""A sealed cascade, answering queries with the code and the bits of its audit."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from raycascade.arrays import Arrays, BoolArray, FloatArray, Images, IntArray, as_compiled, take
from raycascade.errors import RaycascadeError
from raycascade.models.compiled import THUMBNAIL_SIZE, Predictor, thumbnails
from raycascade.models.dense import Dense
from raycascade.models.encoder_spec import TOKEN_SHAPE
from raycascade.routing.policies import escalates
from raycascade.routing.routers import SEEING_MEDIUM, Routers, Visible
from raycascade.routing.scoring import MODELS
from raycascade.sims.contract import Tasks
from raycascade.sims.requests import make_tasks
from raycascade.sims.tasks import tasks_for
from raycascade.sims.world import World, regime_of

TaskChoice = int | str | Mapping[str, Any]
"""A sealed task's number or name, or a new task's `target` and `weights`."""
_AXES = {"latents": 1, "features": 2, "thumbnails": 3, "frame": 3}


class Decision(NamedTuple):
    """For a batch, each has one row per query."""

    candidate: Any
    action: FloatArray
    """The chosen sequence: (length, action_dim)."""
    escalated: Any


@njit(cache=True)
def _is_finite(values: FloatArray) -> bool:
    finite = True
    for value in values.ravel():
        finite &= math.isfinite(value)
    return finite


class _Views(dict[str, Any]):
    """A batch's views. Each is derived from another when it is first read, and only then."""

    __slots__ = ("cascade",)
    cascade: "ServedCascade"

    def __missing__(self, name: str) -> Any:
        self[name] = self.cascade.derive(name, self)
        return self[name]

    def of(self, rows: BoolArray) -> "_Views":
        part = _Views(take(self, rows))
        part.cascade = self.cascade
        return part


def _bound(task: Tasks, views: _Views) -> Tasks:
    return task.at(views) if "actions" in views else task


class ServedCascade:
    def __init__(
        self,
        world: World,
        tasks: Tasks,
        pca: Dense,
        predictors: Mapping[str, Predictor],
        routers: Routers,
        thresholds: Arrays,
        make_encoder: Callable[[], Callable[[Images], FloatArray]],
        policy: str = "router",
    ) -> None:
        """`thresholds` has one float32 for each router."""
        self.world, self.tasks, self.predictors = world, tasks, predictors
        self.policy, self.policies = policy, (*MODELS, *routers.networks)
        self.pca, self._routers, self._thresholds = pca, routers, thresholds
        self._encoder = cache(make_encoder)
        self._regime = np.array([list(regime_of(world).values())], np.float32)
        self._sealed: dict[Any, Tasks] = {task: tasks.only(task) for task in range(len(tasks))}
        self._sealed |= {name: self._sealed[task] for task, name in enumerate(tasks.names)}
        self._shapes = {
            "latents": pca.layers[0][1].shape,
            "features": (TOKEN_SHAPE[0], len(pca.centre) // TOKEN_SHAPE[0]),
            "thumbnails": (THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3),
        }
        self._candidates = world.candidate_count, world.candidate_length, world.traits.action_size
        self._has_own_candidates, self._has_goals = world.candidates is None, world.goals

    def decide(
        self,
        task: TaskChoice | ArrayLike,
        *,
        frame: ArrayLike | None = None,
        features: ArrayLike | None = None,
        latents: ArrayLike | None = None,
        centre: ArrayLike | None = None,
        pusher: ArrayLike | None = None,
        actions: ArrayLike | None = None,
        goal: ArrayLike | None = None,
        policy: str | None = None,
        **known: ArrayLike,
    ) -> Decision:
        """One query, or with a first axis on every array, a batch with one task or one for each.

        Give the simulator's whole `frame`, the encoder's `features`, or their `latents`. PushT also
        needs the `centre` of the crop and the position of the `pusher`. `actions` are the
        candidates, unless they are the world's own. The closed loop's world takes the block's
        `goal` pose, and no centre.
        """
        views, single = _Views(), None
        views.cascade = self
        for name, view in (
            ("latents", latents),
            ("features", features),
            ("frame", frame),
            *known.items(),
        ):
            if view is not None:
                views[name], single = self._batched(name, view)
                count = len(views[name])
        if single is None:
            raise RaycascadeError("Give a frame, features or latents.")
        states = views["state"] = self.world.known_states(count, centre, pusher)
        candidates = self._checked(actions, states)
        inputs = as_compiled(self.world.action_inputs(states, candidates))
        if not (_is_finite(states) and _is_finite(inputs)):
            raise RaycascadeError("A position or an action is NaN or infinite.")
        views["action_inputs"], policy = inputs, policy or self.policy
        if actions is not None:
            views["actions"] = candidates
        if goal is not None or self._has_goals:
            views["goal"] = self.world.goal_states(goal, count)
        if single:
            picks, escalated = self._choose(policy, task, views)
            return Decision(pick := picks.item(), candidates[0, pick], escalated.item())
        if any(len(view) != count for view in views.values()):
            raise RaycascadeError("Every array of a batch needs one row for each query.")
        picks, escalated = self._choose_each(policy, task, views)
        return Decision(picks, candidates[np.arange(count), picks], escalated)

    def require_policy(self, policy: str) -> None:
        if policy not in self.policies:
            raise RaycascadeError(f"The policies are {', '.join(self.policies)}; not {policy!r}.")

    def derive(self, name: str, views: _Views) -> Any:
        if name == "latents":
            return self.pca(views["features"].reshape(len(views["state"]), -1))
        if name == "features":
            return self._encoder()(views["crops"])
        if name == "thumbnails":
            return thumbnails(views["crops"])
        if name == "crops" and "frame" in views:
            return self.world.views_of(views["frame"], views["state"])
        readers = ", ".join(
            f"{model} reads {each.reads}" for model, each in self.predictors.items()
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
            return self.world.own_candidates(states)
        shapes = self._candidates, (len(states), *self._candidates)
        if actions is None or np.shape(actions) not in shapes:
            raise RaycascadeError(f"Give each query's candidates as actions={self._candidates}.")
        return np.broadcast_to(np.asarray(actions, np.float64), (len(states), *self._candidates))

    def _choose_each(self, policy: str, task: Any, views: _Views) -> tuple[IntArray, BoolArray]:
        count = len(views["state"])
        if isinstance(task, Mapping) or np.ndim(task) == 0:
            return self._choose(policy, task, views)
        if np.shape(task) != (count,) or np.asarray(task).dtype.hasobject:
            raise RaycascadeError(f"Give one task, or {count} numbers or names of sealed ones.")
        picks, escalated, tasks = np.zeros(count, np.int64), np.zeros(count, bool), np.array(task)
        for each in np.unique(tasks).tolist():
            rows = tasks == each
            picks[rows], escalated[rows] = self._choose(policy, each, views.of(rows))
        return picks, escalated

    def _choose(self, policy: str, choice: Any, views: _Views) -> tuple[IntArray, BoolArray]:
        task, inputs = self._task(choice, policy), views["action_inputs"]
        if policy in MODELS:
            picks = self._losses(policy, task, views)[1].argmin(2)[:, 0]
            return picks, np.array([policy == "full"] * len(picks))
        self.require_policy(policy)
        medium, losses = (
            self._losses("medium", task, views) if policy in SEEING_MEDIUM else (None, None)
        )
        latents = views["latents"] if policy == "image_control" else None
        regime = self._regime if len(inputs) == 1 else self._regime.repeat(len(inputs), axis=0)
        output = self._routers.output(
            policy, _bound(task, views), Visible(latents, inputs, medium, regime, losses)
        )
        if policy not in self._thresholds:
            return output.argmin(2)[:, 0], np.zeros(len(inputs), bool)
        escalated = escalates(output[:, 0], self._thresholds[policy])
        count = np.count_nonzero(escalated)
        if count == len(inputs):
            return self._losses("full", task, views)[1].argmin(2)[:, 0], escalated
        if losses is None:
            losses = self._losses("medium", task, views)[1]
        picks = losses.argmin(2)[:, 0]
        if count:
            picks[escalated] = self._losses("full", task, views.of(escalated))[1].argmin(2)[:, 0]
        return picks, escalated

    def _losses(self, model: str, task: Tasks, views: _Views) -> tuple[FloatArray, FloatArray]:
        predictor = self.predictors[model]
        predicted = predictor.predict(views[predictor.reads], views["action_inputs"])
        return predicted, _bound(task, views).losses(predicted)

    def _task(self, choice: Any, policy: str) -> Tasks:
        if isinstance(choice, int | str | np.integer) and choice in self._sealed:
            return self._sealed[choice]
        if not isinstance(choice, Mapping) or "loss" in choice or self._has_goals:
            raise RaycascadeError(
                f"A task is a number below {len(self.tasks)}, a name such as "
                f"'{self.tasks.names[-1]}', or without goals a target's table; not {choice!r}."
            )
        new = tasks_for(self.world, make_tasks([{"name": "new", **choice}], "The task"))
        described = new.parameters.shape[2] == self.tasks.parameters.shape[2]
        if policy not in MODELS and not (self._routers.general and described):
            raise RaycascadeError("This router knows only its sealed tasks. Use medium or full.")
        return new
