"""Candidates beside a recorded expert: other rows' expert actions.

A row's are drawn uniformly from its group and shuffled with its own. Given only the candidates,
each is then equally likely to be the expert's, whatever form the expert's actions have.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray
from raycascade.errors import RaycascadeError
from raycascade.records import derive_seed
from raycascade.sims.scenario import restore
from raycascade.sims.world import World

# A group has at least so many rows for each candidate, so that its rows get different ones.
_GROUP_ROWS_PER_CANDIDATE = 2
_MOST_DECIMALS = 6


class RecordedActions:
    """The `actions` of a file's rows, made when they are indexed: they are many times its size."""

    def __init__(self, world: World, given: Arrays) -> None:
        self._world = world
        self._experts = given["expert_actions"]
        if world.candidate_count > len(self):
            raise RaycascadeError(
                f"{world.candidate_count - 1:,} recorded candidates need as many other rows, but "
                f"the file of starts has {len(self) - 1:,}. Lower `count`."
            )
        if (self._experts == self._experts[0]).all():
            raise RaycascadeError(
                "Every row has the same expert actions, so they would stand out among any other "
                "candidates. Leave 'expert_actions' out of the file of starts."
            )
        self._key = derive_seed(world.starts)
        self._origins = _origins(world, given)
        self._rounded = _rounding_of(self._experts)
        # An expert goes on from its last action, so those of a group's rows are alike too.
        last = given["history"][:, -1] if "history" in given else self._origins
        contexts = np.hstack([self._origins, last - self._origins])
        self._groups = _groups(contexts, _GROUP_ROWS_PER_CANDIDATE * world.candidate_count)
        self._group_of = np.empty(len(self), np.int64)
        for number, members in enumerate(self._groups):
            self._group_of[members] = number

    def __len__(self) -> int:
        return len(self._experts)

    def __getitem__(self, rows: Any) -> FloatArray:
        chosen = range(len(self))[rows] if isinstance(rows, slice) else rows
        return np.stack([self._of_row(int(row)) for row in chosen])

    def _of_row(self, row: int) -> FloatArray:
        rng = np.random.default_rng([self._key, row])
        members = self._groups[self._group_of[row]]
        drawn = rng.choice(members, self._world.candidate_count, replace=False)
        if row not in drawn:
            drawn[rng.integers(len(drawn))] = row
        # Targets move with the agent, so that each is the move that it was in its own episode.
        shifts = self._origins[row] - self._origins[drawn]
        moved = self._rounded(self._experts[drawn] + shifts[:, None])
        space = self._world.traits.actions
        return np.clip(moved, space.low, space.high)


def _rounding_of(experts: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """The coarsest that changes none of them. A moved target must not show in its last digits."""

    def to_float32(actions: FloatArray) -> FloatArray:
        return actions.astype(np.float32).astype(np.float64)

    decimal: list[Any] = [partial(np.round, decimals=count) for count in range(_MOST_DECIMALS + 1)]
    for rounding in [*decimal, to_float32]:
        if np.array_equal(rounding(experts), experts):
            return rounding
    return np.asarray


def _origins(world: World, given: Arrays) -> FloatArray:
    """(rows, action_dim): what each row's actions are measured from."""
    rows, _, size = given["expert_actions"].shape
    places = list(world.traits.actions.origin)
    if not places:
        return np.zeros((rows, size))
    starts = restore(world.simulator(), given | {"seed": np.arange(rows)})
    return starts.states[:, places]


def _groups(contexts: FloatArray, least: int) -> list[IntArray]:
    """Rows with nearby contexts, by halving along the number that varies most."""
    groups = []
    pending = [np.arange(len(contexts))]
    while pending:
        members = pending.pop()
        spreads = np.ptp(contexts[members], axis=0)
        if len(members) < 2 * least or not spreads.any():
            groups.append(members)
            continue
        order = contexts[members, spreads.argmax()].argsort(kind="stable")
        pending += np.array_split(members[order], 2)
    return groups
