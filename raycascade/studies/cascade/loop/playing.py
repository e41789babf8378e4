"""Closed loops: a policy observes, picks a candidate, executes it, and observes again."""

from collections.abc import Sequence

import numpy as np

from raycascade.arrays import Arrays, FloatArray, concatenate, prefixed, take
from raycascade.episodes.loop import run_episodes
from raycascade.episodes.planner import Planner
from raycascade.episodes.references import Oracle, RandomPick
from raycascade.models.contract import Model, preferring
from raycascade.models.query import Query
from raycascade.sims.contract import Tasks
from raycascade.sims.scenario import restore
from raycascade.sims.world import World, simulator_of
from raycascade.studies.cascade.serving.cascade import ServedCascade
from raycascade.studies.cascade.serving.loading import CascadeFactory, SealedEncoder, lazy_encoder

DECISIONS = 50
REFERENCES = ("oracle", "random")
LEARNED = ("medium", "full", "router")


class _CascadePolicy:
    """One of a cascade's policies as a model, which notes when it escalates."""

    def __init__(self, cascade: ServedCascade, policy: str) -> None:
        self._cascade, self._policy = cascade, policy
        self.escalated: list[bool] = []

    def score(self, query: Query, tasks: Tasks) -> FloatArray:
        picks, escalated = self._cascade.choose(self._policy, query, tasks)
        self.escalated.append(escalated.item())
        return preferring(picks, self._cascade.world.candidate_count)


class EpisodeWorker:
    """What an actor does with some starts: each policy plays each of them."""

    def __init__(
        self,
        task: Tasks,
        factories: Sequence[CascadeFactory[ServedCascade]],
        sealed: SealedEncoder | None,
        device: str,
    ) -> None:
        """With no `factories`, only the references play."""
        self._task = task
        self._encoder = lazy_encoder(lambda: sealed, device) if sealed else None
        self._cascades = [build(self._encoder, device) for build in factories]
        self._policies = (*REFERENCES, *LEARNED) if factories else REFERENCES
        self._warm: set[str] = set()

    def __call__(self, world: World, rows: Arrays) -> Arrays:
        """`POLICY.NAME`, with a row for each episode. One plays at a time, so that it is timed."""
        episodes = []
        for index in range(len(rows["seed"])):
            row = take(rows, [index])
            played = {name: row[name] for name in ("seed", "goal")}
            for policy in self._policies:
                if policy not in self._warm:  # Loading and compiling are no part of a decision.
                    self._play(world, row, policy, 1)
                    self._warm.add(policy)
                played |= prefixed(f"{policy}.", self._play(world, row, policy, DECISIONS))
            episodes.append(played)
        return concatenate(episodes)

    def _play(self, world: World, row: Arrays, policy: str, decisions: int) -> Arrays:
        """Once it has arrived, an episode repeats its last state, with a pick of −1."""
        model = self._model(policy, int(row["seed"][0]))
        planner, start = Planner(model, self._task), restore(simulator_of(world), row)
        played = run_episodes(world, start, row, planner, decisions, self._task, self._encoder)
        picks, seconds = np.full((1, decisions), -1), np.zeros((1, decisions))
        escalated, made = np.zeros((1, decisions), bool), len(planner.decisions)
        picks[0, :made] = [each.candidates.item() for each in planner.decisions]
        if policy != "random":
            seconds[0, :made] = [each.seconds for each in planner.decisions]
        if isinstance(model, _CascadePolicy):
            escalated[0, :made] = model.escalated
        return {"states": played.states, "picks": picks, "escalated": escalated, "seconds": seconds}

    def _model(self, policy: str, seed: int) -> Model:
        if policy in REFERENCES:
            return Oracle() if policy == "oracle" else RandomPick()
        return _CascadePolicy(self._cascades[seed % len(self._cascades)], policy)
