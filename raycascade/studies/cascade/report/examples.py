"""Single queries, drawn: each candidate's true outcome beside both models' predictions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from raycascade.arrays import Arrays, FloatArray, take
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World
from raycascade.studies.cascade.ledgers import BankLedger
from raycascade.studies.cascade.routing.ledger import predicted_losses, true_losses
from raycascade.studies.cascade.routing.scoring import MODELS

SHOWN = 5


@dataclass(frozen=True)
class Candidate:
    index: int
    shapes: dict[str, list[FloatArray]]
    """Polygons for `start`, `true`, `medium` and `full`, and the `-rest` of the first two."""
    losses: dict[str, float]
    chosen_by: list[str]


@dataclass(frozen=True)
class Example:
    caption: str
    seed: int
    task: str
    escalated: bool
    candidates: list[Candidate]


def examples(world: World, tasks: Tasks, scores: Arrays, ledger: BankLedger) -> Iterator[Example]:
    """From the first checkpoint pair: a random query, and the best and worst escalations."""
    regrets = ledger.regrets
    escalated = ledger.entry("router").escalation[:, 0] > 0
    gain = np.where(escalated, (regrets.medium - regrets.full)[:, 0], 0)
    queries = {"Typical: drawn at random": int(np.random.default_rng(0).integers(gain.size))}
    if gain.max() > 0:
        queries["Selected: the escalation that helped most"] = int(gain.argmax())
    if gain.min() < 0:
        queries["Selected: the escalation that hurt most"] = int(gain.argmin())

    for caption, place in queries.items():
        row, task = divmod(place, gain.shape[1])
        candidates = _candidates(world, tasks, take(scores, [row]), task)
        if not candidates:
            return
        seed = int(scores["seed"][row])
        yield Example(caption, seed, tasks.names[task], bool(escalated[row, task]), candidates)


def _candidates(world: World, tasks: Tasks, query: Arrays, task: int) -> list[Candidate]:
    """Of one row: those that were picked, and the first others. Empty if the world draws none."""
    state = query["state"][0]
    consequences = {"true": query["consequences"][0]}
    losses = {"true": true_losses(tasks, query)[0, task]}
    for model in MODELS:
        losses[model] = predicted_losses(tasks, query, model)[0, 0, task]
        if model in query:
            consequences[model] = query[model][0, 0]
    start = world.sketch(state, world.consequences(state[None], state[None, None])[0, 0])
    if not start:
        return []
    picks = {who: int(values.argmin()) for who, values in losses.items()}
    picks_first = dict.fromkeys([*picks.values(), *range(world.candidate_count)])
    shown = list(picks_first)[:SHOWN]
    return [
        Candidate(
            index=k,
            shapes={
                "start": start,
                "start-rest": world.sketch_rest(state, state),
                **{who: world.sketch(state, values[k]) for who, values in consequences.items()},
                "true-rest": world.sketch_rest(state, outcome),
            },
            losses={who: float(values[k]) for who, values in losses.items()},
            chosen_by=[who for who, pick in picks.items() if pick == k],
        )
        for k, outcome in enumerate(query["outcomes"][0])
        if k in shown
    ]
