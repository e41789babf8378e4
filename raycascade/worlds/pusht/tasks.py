"""The paper's 39 PushT tasks, 13 target consequences under 3 weightings, and two for goals."""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import product

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.lazy import lazy_kernel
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


@lazy_kernel
def _distances(consequences: FloatArray, targets: FloatArray, shares: FloatArray) -> FloatArray:
    losses = np.empty((len(consequences), len(targets), consequences.shape[1]))
    for i, task, k in np.ndindex(losses.shape):
        total = 0.0
        for d in range(3):
            error = consequences[i, k, d] - targets[task, d]
            total += shares[task, d] * error * error
        losses[i, task, k] = np.sqrt(total)
    return losses


@dataclass(frozen=True)
class TargetTasks(Tasks):
    targets: FloatArray
    shares: FloatArray
    """The weights, scaled to sum to one."""
    features: FloatArray
    groups: tuple[str, ...]
    names: tuple[str, ...]

    @cached_property
    def parameters(self) -> FloatArray:
        return np.hstack([self.targets, self.shares])[None]

    def losses(self, consequences: FloatArray) -> FloatArray:
        """sqrt(Σ w (consequence − target)² / Σ w), as (states, tasks, candidates)."""
        consequences = np.ascontiguousarray(consequences)
        if consequences.shape[2:] != (3,):
            raise ValueError(f"Expected (states, candidates, 3), got {consequences.shape}.")
        return _distances(consequences, self.targets, self.shares)

    def only(self, task: int) -> "TargetTasks":
        return TargetTasks(*(getattr(self, part.name)[task : task + 1] for part in fields(self)))


def paper_tasks() -> TargetTasks:
    pairs = list(product(range(len(TARGETS)), range(len(WEIGHTINGS))))
    target, weighting = np.array(pairs).T
    targets = np.array(TARGETS)[target]
    weights = np.array(list(WEIGHTINGS.values()))[weighting]
    one_hot = np.eye(len(TARGETS))[target], np.eye(len(WEIGHTINGS))[weighting]
    return TargetTasks(
        targets=targets,
        shares=weights / weights.sum(axis=1, keepdims=True),
        features=np.hstack([targets, weights, *one_hot]).astype(np.float32),
        groups=tuple(name for _, name in product(TARGETS, WEIGHTINGS)),
        names=tuple(f"{goal} {name}" for goal, name in product(TARGETS, WEIGHTINGS)),
    )
