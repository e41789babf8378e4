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
        query, state = take(scores, [row]), scores["state"][row]
        moved = {"true": query["consequences"][0]} | {
            m: query[m][0, 0] for m in MODELS if m in query
        }
        losses = {"true": true_losses(tasks, query)[0, task]}
        losses |= {model: predicted_losses(tasks, query, model)[0, 0, task] for model in MODELS}
        start = world.sketch(state, world.consequences(state[None], state[None, None])[0, 0])
        if not start:
            return
        picks = [int(values.argmin()) for values in losses.values()]
        shown = list(dict.fromkeys([*picks, *range(world.candidate_count)]))[:SHOWN]
        candidates = [
            Candidate(
                index=k,
                shapes={
                    "start": start,
                    "start-rest": world.sketch_rest(state, state),
                    **{who: world.sketch(state, moved[who][k]) for who in moved},
                    "true-rest": world.sketch_rest(state, outcome),
                },
                losses={who: float(values[k]) for who, values in losses.items()},
                chosen_by=[who for who, values in losses.items() if values.argmin() == k],
            )
            for k, outcome in enumerate(scores["outcomes"][row])
            if k in shown
        ]
        seed = int(scores["seed"][row])
        yield Example(caption, seed, tasks.names[task], bool(escalated[row, task]), candidates)
