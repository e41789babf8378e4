"""Any model as a policy."""

from time import perf_counter
from typing import NamedTuple

import numpy as np

from raycascade.arrays import FloatArray, IntArray
from raycascade.episodes.contract import require_one
from raycascade.models.answers import checked_losses
from raycascade.models.contract import Model
from raycascade.models.observations import Observations
from raycascade.models.query import Start
from raycascade.planning.contract import Plan, Solver
from raycascade.planning.shooting import shooting
from raycascade.records import derive_seed
from raycascade.sims.contract import Tasks
from raycascade.sims.scenario import draw_candidates


class Choice(NamedTuple):
    episodes: IntArray
    candidates: IntArray
    seconds: float
    """The model's, for the whole batch, without the time that the world took to show itself."""


class Planner:
    """At each decision, a solver searches for the actions that the model expects most of.

    All planners get the same draws at the same decision of the same episode.
    """

    def __init__(self, model: Model, task: Tasks, solver: Solver = shooting) -> None:
        require_one(task)
        self._model, self._task, self._solver = model, task, solver
        self.decisions: list[Choice] = []

    def reset(self, episodes: int) -> None:
        self.decisions = []

    def act(self, observations: Observations) -> FloatArray:
        rows, decision = observations.rows, len(self.decisions)
        episode_seeds = rows["seed"].tolist()
        seeds = rows["seed"] = np.array([derive_seed(seed, decision) for seed in episode_seeds])
        start, task = Start(observations), self._task.at(rows)
        times = []

        def draw(search_round: int) -> FloatArray:
            own = (
                np.array([derive_seed(seed, search_round) for seed in seeds.tolist()])
                if search_round
                else seeds
            )
            return draw_candidates(observations.world, rows["state"], own)

        def cost(candidates: FloatArray) -> FloatArray:
            query = start.with_candidates(candidates)
            started = perf_counter()
            losses = checked_losses(self._model, query, task)
            times.append(perf_counter() - started)
            return losses[:, 0]

        plan = self._solver(draw, cost)
        if not isinstance(plan, Plan):
            raise TypeError(f"A solver returns a Plan, not {type(plan).__name__}.")
        seconds = sum(times) - sum(observations.simulating_s)
        self.decisions.append(Choice(rows["episode"], plan.candidate, seconds))
        return plan.actions
