"""A sealed cascade, answering queries with the code and the bits of its audit."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from raycascade.arrays import Arrays, BoolArray, FloatArray, IntArray, take
from raycascade.errors import RaycascadeError
from raycascade.models.contract import Answer, Model, ask, preferring
from raycascade.models.observations import FrameEncoder
from raycascade.models.query import Query, observations_of, shared_work
from raycascade.sims.contract import Tasks
from raycascade.sims.task_requests import make_tasks
from raycascade.sims.tasks import tasks_for
from raycascade.sims.world import World, regime_of
from raycascade.studies.cascade.predictors.predictor import Views
from raycascade.studies.cascade.routing.policies import escalates
from raycascade.studies.cascade.routing.routers import SEEING_MEDIUM, Routers, Visible
from raycascade.studies.cascade.routing.scoring import MODELS
from raycascade.studies.cascade.serving.requests import GivenObservations, QueryReader

TaskChoice = int | str | Mapping[str, Any]
"""A sealed task's number or name, or a new task's `target` and `weights`."""

_ONLY_SEALED_TASKS = "This router knows only its sealed tasks. Use medium or full."


class Decision(NamedTuple):
    """For a batch, each has one row per query."""

    candidate: Any
    action: FloatArray
    """The chosen sequence: (length, action_dim)."""
    escalated: Any


def _part(query: Query, rows: BoolArray) -> Query:
    """With the views that have been derived for those rows."""
    views = {work: done for work, done in shared_work(query).items() if callable(work)}
    return Query(observations_of(query).part(rows), shared=take(views, rows))


class ServedCascade:
    """It is a model too: `score` prefers what its policy picks."""

    def __init__(
        self,
        world: World,
        tasks: Tasks,
        models: Mapping[str, Model],
        views: Views | None,
        routers: Routers,
        thresholds: Arrays,
        encoder: FrameEncoder | None,
    ) -> None:
        """`thresholds` has one float32 for each router. Only packaged models have `views`."""
        self.world, self.tasks, self.models, self.views = world, tasks, models, views
        self.policy, self.policies = "router", (*MODELS, *routers.networks)
        self.reader = QueryReader(world, views, encoder)
        self._routers, self._thresholds = routers, thresholds
        self._regime = np.array([list(regime_of(world).values())], np.float32)
        self._sealed: dict[Any, Tasks] = {task: tasks.only(task) for task in range(len(tasks))}
        self._sealed |= {name: self._sealed[task] for task, name in enumerate(tasks.names)}

    def decide(
        self,
        task: TaskChoice | ArrayLike,
        *,
        query: Query | None = None,
        actions: ArrayLike | None = None,
        goal: ArrayLike | None = None,
        policy: str | None = None,
        **given: ArrayLike | None,
    ) -> Decision:
        """One query, or with a first axis on every array, a batch with one task or one for each.

        Give what the models read, such as the simulator's whole `frame`, the encoder's `features`
        or their `latents`, and the points that the world needs, such as PushT's `centre` and
        `pusher`. `actions` are the candidates, unless they are the world's own. Or give a `query`,
        which is always a batch.
        """
        if query is None:
            query, is_single = self.reader.read(given, actions, goal)
        elif given or actions is not None or goal is not None:
            raise RaycascadeError(
                "A query holds all that a decision needs. Give nothing beside it."
            )
        else:
            query, is_single = self._own(query), False
        observations = observations_of(query)
        if self.tasks.needs_start and isinstance(observations, GivenObservations):
            observations.require_true_state()
        picks, escalated = self._choose_for_each(policy or self.policy, task, query)
        candidates = observations.rows["actions"]
        if is_single:
            pick = picks.item()
            return Decision(pick, candidates[0, pick], escalated.item())
        return Decision(picks, candidates[np.arange(len(picks)), picks], escalated)

    def score(self, query: Query, tasks: Tasks) -> FloatArray:
        if self.policy not in MODELS and tasks is not self.tasks:
            self._require_sealed(tasks)
        picks, _ = self.choose(self.policy, self._own(query), tasks)
        return preferring(picks, self.world.candidate_count)

    def choose(self, policy: str, query: Query, tasks: Tasks) -> tuple[IntArray, BoolArray]:
        """The pick, and whether it was escalated, as (states, tasks). Each model runs once."""
        rows = observations_of(query).rows
        if policy in MODELS:
            picks = ask(self.models[policy], query, tasks.at(rows)).losses.argmin(2)
            escalated = np.empty(picks.shape, bool)
            escalated.fill(policy == "full")  # In a third of np.full's time.
            return picks, escalated
        self.require_policy(policy)
        bound = tasks.at(rows)
        medium = ask(self.models["medium"], query, bound) if policy in SEEING_MEDIUM else None
        output = self._routers.output(policy, bound, self._visible(policy, query, medium))
        if policy not in self._thresholds:
            return output.argmin(2), np.zeros(output.shape[:2], bool)

        escalated = escalates(output, self._thresholds[policy])
        count = np.count_nonzero(escalated)
        if count == escalated.size:
            return ask(self.models["full"], query, bound).losses.argmin(2), escalated
        medium = medium or ask(self.models["medium"], query, bound)
        picks = medium.losses.argmin(2)
        if count:
            needs_full = np.any(escalated, axis=1)
            full_picks, _ = self.choose("full", _part(query, needs_full), tasks)
            picks[escalated] = full_picks[escalated[needs_full]]
        return picks, escalated

    def require_policy(self, policy: str) -> None:
        if policy not in self.policies:
            raise RaycascadeError(f"The policies are {', '.join(self.policies)}; not {policy!r}.")

    def _require_sealed(self, tasks: Tasks) -> None:
        for index, name in enumerate(tasks.names):
            sealed = self._sealed.get(name)
            if sealed is None or sealed.identity != tasks.only(index).identity:
                raise RaycascadeError(_ONLY_SEALED_TASKS)

    def _own(self, query: Query) -> Query:
        """A caller's query, if it is of the sealed kind, with the sealed encoder behind it."""
        observations = observations_of(query)
        self.reader.require_sealed_kind(observations)
        return Query(observations.encoded_by(self.reader.encoder))

    def _visible(self, policy: str, query: Query, medium: Answer | None) -> Visible:
        latents = None
        if policy == "image_control" and self.views:
            latents = query.once(self.views.named["latents"])
        inputs = query.action_inputs
        regime = self._regime if len(inputs) == 1 else self._regime.repeat(len(inputs), axis=0)
        losses, consequences = medium or (None, None)
        return Visible(latents, inputs, consequences, regime, losses)

    def _choose_for_each(self, policy: str, task: Any, query: Query) -> tuple[IntArray, BoolArray]:
        """(states,) for one task, or for each state's own."""
        if isinstance(task, int | str | Mapping) or np.ndim(task) == 0:
            picks, escalated = self.choose(policy, query, self._task(task, policy))
            return picks[:, 0], escalated[:, 0]
        count, tasks = len(query), np.asarray(task)
        if tasks.shape != (count,) or tasks.dtype.hasobject:
            raise RaycascadeError(f"Give one task, or {count} numbers or names of sealed ones.")
        picks, escalated = np.zeros(count, np.int64), np.zeros(count, bool)
        for each in np.unique(tasks).tolist():
            rows = tasks == each
            picks[rows], escalated[rows] = self._choose_for_each(policy, each, _part(query, rows))
        return picks, escalated

    def _task(self, choice: Any, policy: str) -> Tasks:
        if isinstance(choice, int | str | np.integer) and choice in self._sealed:
            return self._sealed[choice]
        if not isinstance(choice, Mapping) or "loss" in choice or self.world.goals:
            raise RaycascadeError(
                f"A task is a number below {len(self.tasks)}, a name such as "
                f"'{self.tasks.names[-1]}', or without goals a target's table; not {choice!r}."
            )
        new = tasks_for(self.world, make_tasks([{"name": "new", **choice}], "The task"))
        is_described_alike = new.parameters.shape[2] == self.tasks.parameters.shape[2]
        if policy not in MODELS and not (self._routers.general and is_described_alike):
            raise RaycascadeError(_ONLY_SEALED_TASKS)
        return new
