"""Closed loops: a policy observes, picks a candidate, executes it, and observes again."""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter

import numpy as np

from raycascade.arrays import Arrays, FloatArray, concatenate, take
from raycascade.encoders.spec import EncoderSpec
from raycascade.records import derive_seed
from raycascade.sims.contract import Snapshot, Tasks
from raycascade.sims.episodes import run_episodes
from raycascade.sims.pusht.loop import has_arrived
from raycascade.sims.scenario import draw_candidates, restore
from raycascade.sims.world import World, simulator_of
from raycascade.studies.cascade.routing.ledger import true_losses
from raycascade.studies.cascade.serving.cascade import ServedCascade
from raycascade.studies.cascade.serving.loading import Blueprint, sharing_an_encoder

DECISIONS = 50
REFERENCES = ("oracle", "random")
LEARNED = ("medium", "full", "router")

Chooser = Callable[[Snapshot, Arrays], tuple[int, bool, float]]
"""From a start and its row: the pick, whether it escalated, and the seconds that deciding took."""


def play(world: World, row: Arrays, choose: Chooser, decisions: int) -> Arrays:
    """One episode, which ends on arrival. Later steps repeat the last state, with a pick of −1.

    Every policy gets the same draws around its pusher at the same step.
    """
    simulator, (seed,) = simulator_of(world), row["seed"].tolist()
    picks = np.full(decisions, -1)
    escalated, seconds = np.zeros(decisions, bool), np.zeros(decisions)

    def policy(starts: Snapshot, step: int) -> FloatArray | None:
        if has_arrived(starts.states, row["goal"]).item():
            return None
        seeds = np.array([derive_seed(seed, step)])
        actions = draw_candidates(world, simulator, starts, seeds)
        query = {"seed": seeds, "state": starts.states, "actions": actions, "goal": row["goal"]}
        picks[step], escalated[step], seconds[step] = choose(starts, query)
        return actions[:, picks[step]]

    (states,) = run_episodes(simulator, restore(simulator, row), policy, decisions)
    return {"states": states, "picks": picks, "escalated": escalated, "seconds": seconds}


class Player:
    """What an actor does with some starts: each policy plays each of them."""

    def __init__(
        self,
        tasks: Tasks,
        blueprints: Sequence[Blueprint[ServedCascade]],
        encoder: tuple[EncoderSpec, bytes] | None,
        device: str,
    ) -> None:
        """With no `encoder`, only the references play."""
        self._tasks = tasks
        self._cascades = sharing_an_encoder(blueprints, encoder, device) if encoder else []
        self._policies = (*REFERENCES, *(LEARNED if self._cascades else ()))
        self._warm: set[str] = set()

    def __call__(self, world: World, rows: Arrays) -> Arrays:
        """`POLICY.NAME`, with a row for each episode."""

        def episode(index: int) -> Arrays:
            row = take(rows, [index])
            played = {name: row[name] for name in ("seed", "goal")}
            for policy in self._policies:
                choose = partial(self._choose, world, policy, int(row["seed"][0]))
                if policy not in self._warm:  # Loading and compiling are no part of a decision.
                    play(world, row, choose, 1)
                    self._warm.add(policy)
                results = play(world, row, choose, DECISIONS).items()
                played |= {f"{policy}.{name}": values[None] for name, values in results}
            return played

        return concatenate(map(episode, range(len(rows["seed"]))))

    def _choose(
        self, world: World, policy: str, episode: int, starts: Snapshot, query: Arrays
    ) -> tuple[int, bool, float]:
        simulator, actions = simulator_of(world), query["actions"]
        if policy == "random":
            return int(np.random.default_rng(query["seed"]).integers(actions.shape[1])), False, 0
        if policy == "oracle":
            true: FloatArray = world.consequences(starts.states, simulator.rollout(starts, actions))
            losses = true_losses(self._tasks, query | {"consequences": true})
            # Timed apart: an exact reset replays the whole episode, which is no part of deciding.
            placed, started = simulator.place(starts.states), perf_counter()
            simulator.rollout(placed, actions)
            return int(losses[0, 0].argmin()), False, perf_counter() - started
        cascade = self._cascades[episode % len(self._cascades)]
        frame = next(simulator.frames(starts, actions[:, :1, :0])).copy()
        known = take(world.known_parts(query), 0)
        decide = partial(cascade.decide, 0, frame=frame, actions=actions[0], policy=policy, **known)
        started = perf_counter()
        decision = decide()
        return decision.candidate, decision.escalated, perf_counter() - started
