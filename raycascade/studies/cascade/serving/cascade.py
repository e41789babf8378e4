"""A sealed cascade, answering queries with the code and the bits of its audit."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from raycascade.arrays import Arrays, BoolArray, FloatArray, Images, IntArray
from raycascade.errors import RaycascadeError
from raycascade.sims.contract import Tasks
from raycascade.sims.task_requests import make_tasks
from raycascade.sims.tasks import tasks_for
from raycascade.sims.world import World, regime_of
from raycascade.studies.cascade.predictors.compiled import Predictor
from raycascade.studies.cascade.routing.policies import escalates
from raycascade.studies.cascade.routing.routers import SEEING_MEDIUM, Routers, Visible
from raycascade.studies.cascade.routing.scoring import MODELS
from raycascade.studies.cascade.serving.requests import QueryReader, Views
from raycascade.training.dense import Dense

TaskChoice = int | str | Mapping[str, Any]
"""A sealed task's number or name, or a new task's `target` and `weights`."""


class Decision(NamedTuple):
    """For a batch, each has one row per query."""

    candidate: Any
    action: FloatArray
    """The chosen sequence: (length, action_dim)."""
    escalated: Any


def _bound(task: Tasks, views: Views) -> Tasks:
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
    ) -> None:
        """`thresholds` has one float32 for each router."""
        self.world, self.tasks, self.predictors = world, tasks, predictors
        self.policy, self.policies = "router", (*MODELS, *routers.networks)
        self.reader = QueryReader(world, pca, predictors, make_encoder)
        self._routers, self._thresholds = routers, thresholds
        self._regime = np.array([list(regime_of(world).values())], np.float32)
        self._sealed: dict[Any, Tasks] = {task: tasks.only(task) for task in range(len(tasks))}
        self._sealed |= {name: self._sealed[task] for task, name in enumerate(tasks.names)}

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
        seen = {"latents": latents, "features": features, "frame": frame, **known}
        views, candidates, single = self.reader.read(seen, centre, pusher, actions, goal)
        policy = policy or self.policy
        if single:
            picks, escalated = self._choose(policy, task, views)
            return Decision(pick := picks.item(), candidates[0, pick], escalated.item())
        picks, escalated = self._choose_each(policy, task, views)
        return Decision(picks, candidates[np.arange(len(picks)), picks], escalated)

    def picks_for_every_task(
        self,
        *,
        centre: ArrayLike | None = None,
        pusher: ArrayLike | None = None,
        actions: ArrayLike | None = None,
        goal: ArrayLike | None = None,
        **seen: ArrayLike,
    ) -> IntArray:
        """The (queries, sealed tasks) candidates that `decide` gives, with each model run once."""
        views, *_ = self.reader.read(seen, centre, pusher, actions, goal)
        policy = self.policy
        only = policy if policy in MODELS else "medium"
        for model in MODELS if policy in self._thresholds else [only]:
            views[model] = self._losses(model, self._sealed[0], views)[0]
        return np.stack([self._choose(policy, t, views)[0] for t in range(len(self.tasks))], axis=1)

    def require_policy(self, policy: str) -> None:
        if policy not in self.policies:
            raise RaycascadeError(f"The policies are {', '.join(self.policies)}; not {policy!r}.")

    def _choose_each(self, policy: str, task: Any, views: Views) -> tuple[IntArray, BoolArray]:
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

    def _choose(self, policy: str, choice: Any, views: Views) -> tuple[IntArray, BoolArray]:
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

    def _losses(self, model: str, task: Tasks, views: Views) -> tuple[FloatArray, FloatArray]:
        if (predicted := views.get(model)) is None:  # Only `picks_for_every_task` keeps them.
            predictor = self.predictors[model]
            predicted = predictor.predict(views[predictor.reads], views["action_inputs"])
        return predicted, _bound(task, views).losses(predicted)

    def _task(self, choice: Any, policy: str) -> Tasks:
        if isinstance(choice, int | str | np.integer) and choice in self._sealed:
            return self._sealed[choice]
        if not isinstance(choice, Mapping) or "loss" in choice or self.world.goals:
            raise RaycascadeError(
                f"A task is a number below {len(self.tasks)}, a name such as "
                f"'{self.tasks.names[-1]}', or without goals a target's table; not {choice!r}."
            )
        new = tasks_for(self.world, make_tasks([{"name": "new", **choice}], "The task"))
        described = new.parameters.shape[2] == self.tasks.parameters.shape[2]
        if policy not in MODELS and not (self._routers.general and described):
            raise RaycascadeError("This router knows only its sealed tasks. Use medium or full.")
        return new
