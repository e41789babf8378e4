"""Tasks that are listed one by one: a target, each state's goal, or the user's loss function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from raycascade.arrays import Arrays, BoolArray, FloatArray
from raycascade.errors import RaycascadeError
from raycascade.records import Name, Record, digest, sha256
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World
from raycascade.usercode.reference import Reference, user_errors

MAX_TASKS = 1000


class Task(Record):
    name: Name
    group: Name | None = None
    target: tuple[float, ...] | Literal["goal"] | None = None
    """The consequence that is wanted."""
    weights: tuple[Annotated[float, Field(ge=0)], ...] | None = None
    loss: Reference | None = None
    """`loss(consequences, start, goal)`, which gives (states, candidates)."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.target is None) == (self.loss is None) or (self.loss and self.weights):
            raise ValueError("give a target, with any weights, or else a loss")
        if self.weights is not None and not any(self.weights):
            raise ValueError("the weights are all zero")
        return self


def tasks_for(world: World, listed: Sequence[Task]) -> Tasks:
    """The listed tasks, or else the world's own."""
    names = [task.name for task in listed]
    size = world.traits.consequence_size
    for task in listed:
        if names.count(task.name) > 1:
            raise RaycascadeError(f"Two tasks are named '{task.name}'.")
        if task.target == "goal" and not world.goals:
            raise RaycascadeError(f"The task '{task.name}' needs a world with goals.")
        for key, values in {"target": task.target, "weights": task.weights}.items():
            if isinstance(values, tuple) and len(values) != size:
                raise RaycascadeError(
                    f"The task '{task.name}' has {len(values)} numbers in '{key}', but this "
                    f"world's consequences have {size}."
                )
    return listed_tasks(world, listed) if listed else world.tasks()


def listed_tasks(world: World, listed: Sequence[Task], success_below: float = 0) -> "ListedTasks":
    """An episode succeeds in a state whose loss is below `success_below`."""
    if success_below and any(task.target != "goal" for task in listed):
        _require_absolute_consequences(world)
    size = world.traits.consequence_size
    weights = np.array([task.weights or np.ones(size) for task in listed])
    shares = weights / weights.sum(axis=1, keepdims=True)
    targets = [task.target if isinstance(task.target, tuple) else np.zeros(size) for task in listed]
    settings = [_numeric_settings(task.loss) if task.loss else {} for task in listed]
    # In order of appearance, so that moving a file does not reorder a router's inputs.
    keys = list(dict.fromkeys(key for own in settings for key in own))
    loss_features = [[own.get(key, 0) for key in keys] for own in settings]
    return ListedTasks(
        world=world,
        listed=tuple(listed),
        shares=shares,
        features=np.hstack([np.array(targets), shares, np.array(loss_features)]).astype(np.float32),
        groups=tuple(task.group or task.name for task in listed),
        names=tuple(task.name for task in listed),
        success_below=success_below,
    )


def _require_absolute_consequences(world: World) -> None:
    """Otherwise a planner would measure its target anew from wherever it stands."""
    starts = np.zeros((2, world.traits.state_size))
    starts[1] = 1
    first, second = world.consequences(starts, np.zeros_like(starts)[:, None])
    if not np.array_equal(first, second):
        raise RaycascadeError("Where consequences depend on the start, success needs a goal.")


def _file_hashes(loss: Reference) -> list[str]:
    with loss.in_base_folder():
        return [sha256(file.read_bytes()) for file in loss.files]


def _numeric_settings(loss: Reference) -> dict[tuple[str, int], float]:
    """Which function it is, and the numbers among its arguments."""
    settings: dict[tuple[str, int], float] = {(loss.target, 0): 1}
    for key, value in loss.arguments.items():
        items = value if isinstance(value, list) else [value]
        for place, item in enumerate(items):
            if isinstance(item, int | float):
                settings[key, place] = item
    return settings


@dataclass(frozen=True)
class ListedTasks(Tasks):
    world: World
    listed: tuple[Task, ...]
    shares: FloatArray
    """The weights, scaled to sum to one."""
    features: FloatArray
    groups: tuple[str, ...]
    names: tuple[str, ...]
    success_below: float = 0
    _start: FloatArray | None = None
    goal: FloatArray | None = None
    """(states, dim): the consequence that would reach each state's goal."""
    goal_states: FloatArray | None = None

    @cached_property
    def needs_start(self) -> bool:
        has_relative_goals = self.world.goals and not self.world.traits.absolute_goals
        return has_relative_goals or any(task.loss for task in self.listed)

    @property
    def identity(self) -> str:
        """A loss counts by its name, arguments, and present code and data, wherever they lie."""
        losses = [task.loss for task in self.listed if task.loss]
        return digest(
            [task.model_dump(exclude={"loss"}) for task in self.listed],
            [
                (loss.name, loss.arguments, loss.present_sha256, _file_hashes(loss))
                for loss in losses
            ],
            self.features.tolist(),
        )

    @property
    def parameters(self) -> FloatArray:
        if not self.world.goals:
            return self.features[None]
        self._require_states()
        assert self.goal is not None
        parameters = np.tile(self.features, (len(self.goal), 1, 1))
        aimed = [not isinstance(task.target, tuple) for task in self.listed]
        parameters[:, aimed, : self.goal.shape[1]] = self.goal[:, None]
        return parameters

    def at(self, rows: Arrays) -> "ListedTasks":
        start = rows["state"]
        if "goal" not in rows:
            return replace(self, _start=start, goal=None, goal_states=None)
        goal = self.world.consequences(start, rows["goal"][:, None])[:, 0]
        return replace(self, _start=start, goal=goal, goal_states=rows["goal"])

    def losses(self, consequences: FloatArray) -> FloatArray:
        consequences = np.asarray(consequences, np.float64)
        by_task = [
            self._loss(task, shares, consequences)
            for task, shares in zip(self.listed, self.shares, strict=True)
        ]
        return np.stack(by_task, axis=1)

    def succeeded(self, states: FloatArray) -> BoolArray | None:
        if not self.success_below:
            return None
        assert self._start is not None
        consequences = self.world.consequences(self._start, states[:, None])
        return self.losses(consequences)[..., 0] < self.success_below

    def only(self, task: int) -> "ListedTasks":
        parts = ("listed", "shares", "features", "groups", "names")
        return replace(self, **{name: getattr(self, name)[task : task + 1] for name in parts})

    def _require_states(self) -> None:
        if self._start is None:
            raise RaycascadeError("These tasks depend on the states: use bank.tasks(query=query).")

    def _loss(self, task: Task, shares: FloatArray, consequences: FloatArray) -> FloatArray:
        if task.loss or task.target == "goal":
            self._require_states()
        if task.loss:
            return self._users_loss(task.loss, consequences)
        if task.target == "goal":
            assert self.goal is not None
            error = consequences - self.goal[:, None]
        else:
            error = consequences - np.array(task.target)
        angles = list(self.world.traits.angles)
        error[..., angles] -= 2 * np.round(error[..., angles] / 2)
        return np.sqrt((shares * error * error).sum(axis=-1))

    def _users_loss(self, loss: Reference, consequences: FloatArray) -> FloatArray:
        function = loss.load()
        inputs = (consequences, self._start, self.goal)

        def on(states: slice) -> FloatArray:
            copies = [None if each is None else each[states].copy() for each in inputs]
            return np.asarray(function(*copies, **loss.arguments), np.float64)

        with loss.in_base_folder(), user_errors(f"The loss {loss.target}"):
            values = on(slice(None))
            if values.shape != consequences.shape[:2]:
                raise RaycascadeError(
                    f"expected (states, candidates) = {consequences.shape[:2]}, got {values.shape}."
                )
            if not np.isfinite(values).all():
                raise RaycascadeError("it gave NaN or infinity.")
            if len(values) > 1 and not np.allclose(on(slice(-1, None)), values[-1:], rtol=1e-4):
                raise RaycascadeError("a state's losses must be the same when it is scored alone.")
        return values
