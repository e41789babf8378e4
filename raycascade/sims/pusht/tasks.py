"""The paper's 39 PushT tasks, 13 target consequences under 3 weightings, and two for goals."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.sims.contract import Tasks
from raycascade.sims.tasks import Task

TARGETS = (
    (0, 0, 0),
    *((x, 0, 0) for x in (0.1, -0.1)),
    *((0, y, 0) for y in (0.1, -0.1)),
    *((x, y, 0) for x in (0.08, -0.08) for y in (0.08, -0.08)),
    *((0, 0, angle) for angle in (0.15, -0.15)),
    (0.08, 0, 0.15),
    (-0.08, 0, -0.15),
)
WEIGHTINGS = {"balanced": (1, 1, 1), "position": (1, 1, 0.1), "orientation": (0.25, 0.25, 2)}
# 20° weighs about as much as 20 pixels, as in the usual success rule.
GOAL_TASKS = (
    Task(name="block", target="goal", weights=(1, 1, 0.125, 0, 0)),
    Task(name="block_pusher", target="goal", weights=(1, 1, 0.125, 1, 1)),
)


@dataclass(frozen=True)
class TargetTasks(Tasks):
    targets: FloatArray
    shares: FloatArray
    """The weights, scaled to sum to one."""
    features: FloatArray
    groups: tuple[str, ...]
    names: tuple[str, ...]

    @property
    def parameters(self) -> FloatArray:
        return np.hstack([self.targets, self.shares])[None]

    def losses(self, consequences: FloatArray) -> FloatArray:
        """sqrt(Σ w (consequence − target)² / Σ w), as (states, tasks, candidates)."""
        error = consequences[:, None] - self.targets[:, None]
        return np.sqrt((self.shares[:, None] * error * error).sum(axis=-1))

    def only(self, task: int) -> "TargetTasks":
        one = slice(task, task + 1)
        return TargetTasks(**{name: values[one] for name, values in vars(self).items()})


def paper_tasks() -> TargetTasks:
    target, weighting = np.array(list(product(range(len(TARGETS)), range(len(WEIGHTINGS))))).T
    targets, weights = np.array(TARGETS)[target], np.array(list(WEIGHTINGS.values()))[weighting]
    one_hot = np.eye(len(TARGETS))[target], np.eye(len(WEIGHTINGS))[weighting]
    return TargetTasks(
        targets=targets,
        shares=weights / weights.sum(axis=1, keepdims=True),
        features=np.hstack([targets, weights, *one_hot]).astype(np.float32),
        groups=tuple(name for _, name in product(TARGETS, WEIGHTINGS)),
        names=tuple(f"{goal} {name}" for goal, name in product(TARGETS, WEIGHTINGS)),
    )
