"""Regret, and the time that each policy is charged. Cost = regret + price × latency in ms.

A query is one state, one checkpoint pair and one task: arrays here are (states, pairs, tasks).
"""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from raycascade.arrays import Arrays, BoolArray, FloatArray
from raycascade.sims.contract import Tasks
from raycascade.stats.regret import regret
from raycascade.studies.cascade.routing.routers import ABLATIONS, OPTIONAL, costs_key
from raycascade.studies.cascade.routing.timings import Timings

POLICIES = (
    "medium",
    "full",
    "router",
    "task_only",
    "image_control",
    *ABLATIONS,
    "margin",
    "random",
    "clairvoyant",
    "rescored_medium",
)


def policies_for(networks: Container[str]) -> tuple[str, ...]:
    return tuple(policy for policy in POLICIES if policy in networks or policy not in OPTIONAL)


def true_losses(tasks: Tasks, scores: Arrays) -> FloatArray:
    return tasks.at(scores).losses(scores["consequences"])


def predicted_losses(tasks: Tasks, scores: Arrays, model: str) -> FloatArray:
    """(states, pairs, tasks, candidates)."""
    if costs_key(model) in scores:
        return scores[costs_key(model)]
    bound = tasks.at(scores)
    return np.stack([bound.losses(pair) for pair in scores[model].swapaxes(0, 1)], axis=1)


@dataclass(frozen=True)
class Regrets:
    medium: FloatArray
    full: FloatArray
    rescored_medium: FloatArray | None

    @classmethod
    def of(cls, tasks: Tasks, scores: Arrays) -> "Regrets":
        true_loss = true_losses(tasks, scores)[:, None]
        return cls(
            regret(predicted_losses(tasks, scores, "medium"), true_loss),
            regret(predicted_losses(tasks, scores, "full"), true_loss),
            regret(scores["rescored_medium"], true_loss) if "rescored_medium" in scores else None,
        )


def latencies(policy: str, timings: Timings) -> tuple[FloatArray, FloatArray]:
    """A query's milliseconds if the policy does not escalate, and if it does. Each (pairs, 1)."""
    forward = np.array(timings.medium_ms)[:, None]
    full_forward = np.array(timings.full_ms)[:, None]
    decision = np.array(timings.decision_ms)[:, None]
    overhead = np.array(getattr(timings.overhead_ms, policy, (0.0,)))[:, None]
    medium = forward + decision
    full = full_forward + decision
    match policy:
        case "medium" | "full" | "random" | "task_only" | "image_control" | "task_regime":
            return overhead + medium, overhead + full
        case "margin" | "clairvoyant":
            return overhead + medium, overhead + medium + full
        case "router" | "task_prediction" | "rescored_medium":
            # Their overhead includes Medium's decision.
            return overhead + forward, overhead + forward + full
    raise ValueError(f"Expected one of {POLICIES}, got {policy!r}.")


@dataclass(frozen=True)
class Entry:
    regret: FloatArray
    latency_ms: FloatArray
    escalation: FloatArray

    def cost(self, price: float) -> FloatArray:
        return self.regret + price * self.latency_ms


def account(
    policy: str, escalation: BoolArray | FloatArray | float, regrets: Regrets, timings: Timings
) -> Entry:
    """A policy's entry per query. `escalation` is a decision, or the probability of one."""
    chance = np.broadcast_to(np.asarray(escalation, np.float64), regrets.medium.shape)
    own_regret = regrets.rescored_medium if policy == "rescored_medium" else regrets.medium
    assert own_regret is not None
    own_ms, escalated_ms = latencies(policy, timings)
    return Entry(
        regret=(1 - chance) * own_regret + chance * regrets.full,
        latency_ms=(1 - chance) * own_ms + chance * escalated_ms,
        escalation=chance,
    )


def net_benefit(policy: str, regrets: Regrets, timings: Timings, price: float) -> FloatArray:
    """By how much escalating a query lowers this policy's cost."""
    own_ms, escalated_ms = latencies(policy, timings)
    return regrets.medium - regrets.full - price * (escalated_ms - own_ms)
