"""From losses to one number per state."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, BoolArray, FloatArray, concatenate
from raycascade.evaluation.baselines import Baselines, outcome_losses
from raycascade.evaluation.episodes import Episodes
from raycascade.evaluation.outputs import ModelOutputs
from raycascade.models.answers import CONSEQUENCES, COSTS, TRUE_FUTURES
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World
from raycascade.stats.regret import regret

# Losses this close are equal but for rounding.
TIE = 1e-12
Row = tuple[str, str]
"""`models`, `true_futures`, `baselines` or `methods`, and a label."""


@dataclass(frozen=True)
class PerState:
    episodes: Episodes
    groups: list[str]
    values: dict[Row, FloatArray]
    """(states, 2 + groups): regret, top-1 rate, and regret in each group of tasks."""
    tied: BoolArray
    """(states, 1 + groups): whether all candidates tie in every task, and in each group's."""
    worst_regret: float
    """Of a state's worst candidates, in the state where they are worst."""


def measure(
    world: World,
    tasks: Tasks,
    shards: Iterable[Arrays],
    models: Sequence[ModelOutputs],
    baselines: Baselines,
    episodes: Episodes,
) -> PerState:
    groups = list(dict.fromkeys(tasks.groups))
    members = [np.array(tasks.groups) == group for group in groups]

    def averaged(regrets: FloatArray, hits: FloatArray | BoolArray) -> FloatArray:
        parts = [regrets, hits, *(regrets[:, member] for member in members)]
        return np.stack([part.mean(axis=1) for part in parts], axis=1)

    def of_shard(index: int, rows: Arrays) -> dict[Any, Any]:
        true = outcome_losses(world, tasks, rows)
        predicted: dict[Row, FloatArray] = {}
        for model in models:
            outputs = model.outputs(index)
            if CONSEQUENCES in outputs:
                outputs = outputs | {COSTS: tasks.at(rows).losses(outputs[CONSEQUENCES])}
            predicted["models", model.label] = outputs[COSTS]
            if TRUE_FUTURES in outputs:
                predicted[TRUE_FUTURES, model.label] = outputs[TRUE_FUTURES]
        predicted["baselines", "actions_only"] = baselines.actions_only(rows)
        predicted["baselines", "best_constant"] = baselines.best_constant[None]
        regrets = {row: regret(losses, true) for row, losses in predicted.items()}
        excess = true - true.min(axis=2, keepdims=True)
        ties = excess.max(axis=2) <= TIE
        tied = [ties.all(axis=1), *(ties[:, member].all(axis=1) for member in members)]
        return {
            **{row: averaged(each, each <= TIE) for row, each in regrets.items()},
            ("baselines", "random"): averaged(excess.mean(axis=2), (excess <= TIE).mean(axis=2)),
            "worst": excess.max(axis=2).mean(axis=1),
            "tied": np.stack(tied, axis=1),
        }

    values: dict[Any, Any] = concatenate(of_shard(*shard) for shard in enumerate(shards))
    tied, worst = values.pop("tied"), values.pop("worst")
    return PerState(episodes, groups, values, tied, float(worst.max()))


def state_table(states: PerState) -> Arrays:
    """Long form, which `compare` reads: one row per state and model or baseline."""
    return concatenate(
        {
            "seed": states.episodes.seeds,
            "episode": states.episodes.labels,
            "kind": np.full(len(values), kind),
            "name": np.full(len(values), label if kind == "models" else f"{kind}:{label}"),
            "regret": values[:, 0],
            "top1": values[:, 1],
        }
        for (kind, label), values in states.values.items()
    )
