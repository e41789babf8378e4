"""81 tasks: 9 goals under 9 families of loss. The families are the paper's, the constants ours."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from raycascade.arrays import Arrays, FloatArray
from raycascade.sims.contract import Tasks

GOALS = tuple(product((-0.5, 0.0, 0.5), repeat=2))


@dataclass(frozen=True)
class Family:
    quadratic: tuple[float, float, float] = (1, 0, 1)
    """The xx, xy and yy entries of a symmetric form."""
    manhattan: float = 0
    move_cost: float = 0
    unsafe_direction: tuple[float, float] = (0, 0)
    safe_up_to: float = 0
    penalty: float = 0

    @property
    def features(self) -> tuple[float, ...]:
        axis = (abs(part) for part in self.unsafe_direction)
        distance = (*self.quadratic, self.manhattan > 0, self.manhattan, self.move_cost)
        return (*distance, *axis, *self.unsafe_direction, self.safe_up_to, self.penalty)


FAMILIES = {
    "euclidean": Family(),
    "manhattan": Family(quadratic=(0, 0, 0), manhattan=0.75),
    "strict-x": Family(quadratic=(2, 0, 0.5)),
    "strict-y": Family(quadratic=(0.5, 0, 2)),
    "diagonal": Family(quadratic=(1.25, 0.75, 1.25)),
    "antidiagonal": Family(quadratic=(1.25, -0.75, 1.25)),
    "lazy": Family(move_cost=0.1),
    "unsafe-right": Family(unsafe_direction=(1, 0), safe_up_to=0.25, penalty=2),
    "unsafe-top": Family(unsafe_direction=(0, 1), safe_up_to=0.25, penalty=2),
}


@dataclass(frozen=True)
class GoalTasks(Tasks):
    constants: FloatArray
    """(tasks, 14): the goal, then the family's features."""
    features: FloatArray
    groups: tuple[str, ...]
    names: tuple[str, ...]
    moves: FloatArray
    """(states or 1, 1, candidates): 1 for each candidate that pushes."""

    @property
    def parameters(self) -> FloatArray:
        return self.constants[None]

    def at(self, rows: Arrays) -> "GoalTasks":
        return replace(self, moves=np.sign(abs(rows["actions"][:, None]).max(axis=(3, 4))))

    def losses(self, consequences: FloatArray) -> FloatArray:
        """With e = position − goal: sqrt(eᵀQe) + a|e|₁ + c·moved + p·max(0, position·u − t)."""
        goal_x, goal_y, xx, xy, yy, _, a, c, _, _, ux, uy, t, p = self.constants.T[..., None]
        x, y = consequences[:, None, :, 0], consequences[:, None, :, 1]
        dx, dy = x - goal_x, y - goal_y
        distance = np.sqrt(xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy) + a * (abs(dx) + abs(dy))
        return distance + c * self.moves + p * np.maximum(0, x * ux + y * uy - t)

    def only(self, task: int) -> "GoalTasks":
        parts = ("constants", "features", "groups", "names")
        return replace(self, **{name: getattr(self, name)[task : task + 1] for name in parts})


def goal_tasks() -> GoalTasks:
    tasks = list(product(GOALS, FAMILIES))
    constants = np.array(
        [(*goal, *FAMILIES[family].features) for goal, family in tasks], np.float64
    )
    one_hot = np.tile(np.eye(len(FAMILIES)), (len(GOALS), 1))
    return GoalTasks(
        constants=constants,
        features=np.hstack([constants, one_hot]).astype(np.float32),
        groups=tuple(family for _, family in tasks),
        names=tuple(f"{goal} {family}" for goal, family in tasks),
        moves=np.array([[[0.0, 1.0, 1.0, 1.0, 1.0]]]),  # Of the world's own, the first stays.
    )
