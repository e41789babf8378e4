"""From losses to one number per state, and from those to paired intervals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, BoolArray, FloatArray, IntArray, concatenate
from raycascade.evaluation.baselines import Baselines, outcome_losses
from raycascade.evaluation.entrant import Entrant
from raycascade.models.live.guest import CONSEQUENCES, COSTS, TRUE_FUTURES
from raycascade.progress import tracked
from raycascade.routing.ledger import regret
from raycascade.sims.contract import Tasks
from raycascade.sims.world import World
from raycascade.stats.bootstrap import Interval, Resampler, in_threads

# Losses this close are equal but for rounding.
TIE = 1e-12
Row = tuple[str, str]
"""`models`, `true_futures`, `baselines` or `methods`, and a label."""


@dataclass(frozen=True)
class PerState:
    seeds: IntArray
    groups: list[str]
    values: dict[Row, FloatArray]
    """(states, 2 + groups): regret, top-1 rate, and regret in each group of tasks."""
    tied: BoolArray
    """(states, 1 + groups): whether all candidates tie in every task, and in each group's."""


def measure(
    world: World,
    tasks: Tasks,
    shards: Iterable[Arrays],
    entrants: Sequence[Entrant],
    baselines: Baselines,
) -> PerState:
    groups = list(dict.fromkeys(tasks.groups))
    members = [np.array(tasks.groups) == group for group in groups]

    def averaged(regrets: FloatArray, hits: FloatArray | BoolArray) -> FloatArray:
        parts = [regrets, hits, *(regrets[:, member] for member in members)]
        return np.stack([part.mean(axis=1) for part in parts], axis=1)

    def of_shard(index: int, rows: Arrays) -> dict[Any, Any]:
        true = outcome_losses(world, tasks, rows)
        predicted: dict[Row, FloatArray] = {}
        for entrant in entrants:
            outputs = entrant.outputs(index)
            if CONSEQUENCES in outputs:
                outputs = outputs | {COSTS: tasks.at(rows).losses(outputs[CONSEQUENCES])}
            predicted["models", entrant.label] = outputs[COSTS]
            if TRUE_FUTURES in outputs:
                predicted[TRUE_FUTURES, entrant.label] = outputs[TRUE_FUTURES]
        predicted["baselines", "actions_only"] = baselines.actions_only(rows)
        predicted["baselines", "best_constant"] = baselines.best_constant[None]
        regrets = {row: regret(losses, true) for row, losses in predicted.items()}
        excess = true - true.min(axis=2, keepdims=True)
        ties = excess.max(axis=2) <= TIE
        return {
            **{row: averaged(each, each <= TIE) for row, each in regrets.items()},
            ("baselines", "random"): averaged(excess.mean(axis=2), (excess <= TIE).mean(axis=2)),
            "seed": rows["seed"],
            "tied": np.stack([ties[:, m].all(axis=1) for m in [slice(None), *members]], axis=1),
        }

    values: dict[Any, Any] = concatenate(of_shard(*shard) for shard in enumerate(shards))
    return PerState(values.pop("seed"), groups, values, values.pop("tied"))


def summarise(
    states: PerState, entrants: Sequence[Entrant], draws: int, level: float, seed: int
) -> dict[str, Any]:
    """Every row is resampled with the same states, so differences of draws are paired."""
    columns = np.hstack(list(states.values.values())).T
    resampler = Resampler(np.ascontiguousarray(columns), [len(states.seeds)], seed)
    drawn = np.vstack([resampler.estimates(), tracked(in_threads, "Resampling")(resampler, draws)])
    # In each, the first line is the estimate and the others are the draws.
    lines = dict(zip(states.values, np.hsplit(drawn, len(states.values)), strict=True))
    methods: dict[str, list[str]] = {}
    for entrant in entrants:
        if entrant.method:
            methods.setdefault(entrant.method, []).append(entrant.label)
    for method, labels in methods.items():
        lines["methods", method] = np.mean([lines["models", label] for label in labels], axis=0)

    def interval(values: FloatArray) -> dict[str, float]:
        found = Interval.of(values[0], values[1:], level, 1)
        return {"estimate": found.estimate, "low": found.low, "high": found.high}

    def by_group(values: FloatArray) -> dict[str, Any]:
        return dict(zip(states.groups, map(interval, values.T[2:]), strict=True))

    result: dict[str, Any] = {kind: {} for kind in ("models", "methods", TRUE_FUTURES, "baselines")}
    for (kind, label), own in lines.items():
        measures = {"regret": interval(own[:, 0]), "top1": interval(own[:, 1])}
        entry: dict[str, Any] = {name: each["estimate"] for name, each in measures.items()}
        result[kind][label] = entry
        entry["intervals"] = {name: [each["low"], each["high"]] for name, each in measures.items()}
        entry["groups"] = by_group(own)
        for (other, name), theirs in lines.items() if kind in ("models", "methods") else ():
            own_futures = (kind, other, name) == ("models", TRUE_FUTURES, label)
            if other == "baselines" or own_futures or (other == kind and name != label):
                difference = interval((own - theirs)[:, 0]) | {"groups": by_group(own - theirs)}
                entry.setdefault("minus", {}).setdefault(other, {})[name] = difference
    for entrant in entrants:
        result["models"][entrant.label] |= {"method": entrant.method, **entrant.facts}
    for method, labels in methods.items():
        regrets = {label: result["models"][label]["regret"] for label in labels}
        deviation = float(np.std(list(regrets.values()), ddof=1)) if len(labels) > 1 else None
        result["methods"][method] |= {"checkpoints": regrets, "deviation": deviation}
    overall, *shares = states.tied.mean(axis=0).tolist()
    tied = {
        "tied_share": overall,
        "tied_share_by_group": dict(zip(states.groups, shares, strict=True)),
    }
    return result | tied


def state_table(states: PerState) -> Arrays:
    """Long form, which `compare` reads: one row per state and model or baseline."""
    return concatenate(
        {
            "seed": states.seeds,
            "kind": np.full(len(values), kind),
            "name": np.full(len(values), label if kind == "models" else f"{kind}:{label}"),
            "regret": values[:, 0],
            "top1": values[:, 1],
        }
        for (kind, label), values in states.values.items()
    )
