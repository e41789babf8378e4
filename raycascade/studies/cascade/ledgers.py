"""From a scored bank to its decisions, and to one number per state for every reported quantity."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, FloatArray, IntArray, concatenate
from raycascade.stats.regret import regret
from raycascade.stats.subsets import subset_sums
from raycascade.studies.cascade.protocol import CascadeProtocol
from raycascade.studies.cascade.routing.ledger import (
    Entry,
    account,
    net_benefit,
    policies_for,
    predicted_losses,
    true_losses,
)
from raycascade.studies.cascade.routing.policies import Decider
from raycascade.studies.cascade.routing.scoring import ACTIONS_ONLY, MODELS, UNCHANGED
from raycascade.studies.cascade.routing.timings import Latency, Timings

MEASURES = ("regret", "latency_ms", "cost", "escalation")

Columns = dict[tuple[str, ...], FloatArray]
"""Per-state values, under the place where their summary goes in the result."""


def per_state(values: FloatArray) -> FloatArray:
    """Tasks and pairs share a state, so they are averaged before anything is resampled."""
    return np.ascontiguousarray(values).reshape(len(values), -1).mean(axis=1)


class BankLedger:
    def __init__(
        self, protocol: CascadeProtocol, latency: Latency, thresholds: Arrays, scores: Arrays
    ) -> None:
        self._protocol, self._latency, self._seeds = protocol, latency, scores["seed"]
        self._tasks, self._scores = protocol.task_set, scores
        self.policies = policies_for(protocol.networks)
        self.rivals = tuple(policy for policy in self.policies if policy != "router")
        self._decider = Decider(self._tasks, scores)
        self.regrets = self._decider.regrets
        self.decisions = {
            price: self._decider.decide(
                {kind: values[row] for kind, values in thresholds.items()}, latency, price
            )
            for row, price in enumerate(protocol.prices)
        }
        self._sealed = self.decisions[protocol.price]

    def masks(self) -> Arrays:
        """Every decision, as `<policy>@<price>`."""
        return {
            f"{policy}@{price}": mask
            for price, decisions in self.decisions.items()
            for policy, mask in decisions.items()
        }

    def entry(self, policy: str) -> Entry:
        return account(policy, self._sealed[policy], self.regrets, self._latency)

    def _measures(self, policy: str) -> Arrays:
        entry = self.entry(policy)
        return vars(entry) | {"cost": entry.cost(self._protocol.price)}

    def table(self) -> Arrays:
        """Long form: one row per policy, state and pair, averaged over the tasks."""
        pairs = np.array(self._protocol.pairs)
        return concatenate(
            {
                "policy": np.full(len(self._seeds) * len(pairs), policy),
                "seed": np.repeat(self._seeds, len(pairs)),
                "pair": np.tile(pairs, len(self._seeds)),
                **{name: values.mean(axis=2).ravel() for name, values in measures.items()},
            }
            for policy, measures in zip(
                self.policies, map(self._measures, self.policies), strict=True
            )
        )

    @cached_property
    def columns(self) -> Columns:
        return dict(self._columns())

    def _columns(self) -> Iterator[tuple[tuple[str, ...], FloatArray]]:
        protocol, router = self._protocol, self._measures("router")
        groups = np.array(self._tasks.groups)
        for policy in self.policies:
            measures = self._measures(policy)
            for name in MEASURES:
                yield ("policies", policy, name), per_state(measures[name])
            if policy == "router":
                continue
            place, effect = ("comparisons", policy), router["cost"] - measures["cost"]
            yield place, per_state(effect)
            yield (*place, "regret"), per_state(router["regret"] - measures["regret"])
            for pair, seed in enumerate(protocol.pairs):
                yield (*place, "pairs", str(seed)), per_state(effect[:, pair])
            for group in dict.fromkeys(self._tasks.groups):
                yield (*place, "groups", group), per_state(effect[..., groups == group])

        if ACTIONS_ONLY in self._scores:
            true = true_losses(self._tasks, self._scores)
            yield (ACTIONS_ONLY, "regret"), per_state(regret(self._scores[ACTIONS_ONLY], true))
        if self._latency.p90:
            for policy, effect in self._effects(self._sealed, self._latency.p90, protocol.price):
                yield ("comparisons", policy, "p90"), effect
        for price in protocol.prices:
            for sweep, decisions in {
                "reselected": self.decisions[price],
                "held": self._sealed,
            }.items():
                point = ("sweeps", sweep, str(price))
                yield (*point, "escalation"), per_state(decisions["router"])
                for policy, effect in self._effects(decisions, self._latency, price):
                    yield (*point, "comparisons", policy), effect

    def own_columns(self) -> Columns:
        """What is also reported for this bank alone."""
        effects = {
            ("comparisons", rival): self.columns["comparisons", rival] for rival in self.rivals
        }
        return effects | dict(self._learning())

    def _learning(self) -> Iterator[tuple[tuple[str, ...], FloatArray]]:
        """Each checkpoint against baselines that model nothing."""
        true = self._scores["consequences"]
        true_loss, tasks = true_losses(self._tasks, self._scores), self._tasks.at(self._scores)

        def measures(predicted: FloatArray | None, losses: FloatArray) -> Arrays:
            error = {} if predicted is None else {"squared_error": (predicted - true) ** 2}
            values = error | {"regret": regret(np.broadcast_to(losses, true_loss.shape), true_loss)}
            return {name: per_state(each) for name, each in values.items()}

        # The bank's own means: the best that can be done in it without looking at the state.
        baselines = {"blind": measures(true.mean(axis=0), true_loss.mean(axis=0))}
        if (unchanged := self._scores.get(UNCHANGED)) is not None:
            baselines[UNCHANGED] = measures(unchanged, tasks.losses(unchanged))
        predicted = {model: predicted_losses(self._tasks, self._scores, model) for model in MODELS}
        for baseline, theirs in baselines.items():
            yield from ((("baselines", baseline, name), each) for name, each in theirs.items())
        for model, (pair, seed) in product(MODELS, enumerate(self._protocol.pairs)):
            consequences = self._scores[model][:, pair] if model in self._scores else None
            ours = measures(consequences, predicted[model][:, pair])
            for baseline, name in product(baselines, ours):
                place = "checkpoints", f"{model}-{seed}", f"minus_{baseline}", name
                yield place, ours[name] - baselines[baseline][name]

    def _effects(
        self, decisions: Arrays, timings: Timings, price: float
    ) -> Iterator[tuple[str, FloatArray]]:
        """The router's cost minus each rival's."""

        def cost(policy: str) -> FloatArray:
            return account(policy, decisions[policy], self.regrets, timings).cost(price)

        router = cost("router")
        return ((policy, per_state(router - cost(policy))) for policy in self.rivals)

    def wins(self) -> dict[str, Any]:
        """The share of states on which each fixed model has the lower cost, or the lower regret."""
        shares = {}
        for measure in ("cost", "regret"):
            medium, full = (
                self.columns["policies", model, measure] for model in ("medium", "full")
            )
            outcomes = {"medium": medium < full, "full": full < medium, "tie": medium == full}
            shares[measure] = {name: float(won.mean()) for name, won in outcomes.items()}
        return shares

    def random_policies(self) -> "RandomPolicies":
        benefit = net_benefit("random", self.regrets, self._latency, self._protocol.price)
        return RandomPolicies(
            float(self.columns["policies", "medium", "cost"].mean()),
            benefit.swapaxes(0, 1).reshape(benefit.shape[1], -1),
            self._sealed["router"].sum(axis=(0, 2)).tolist(),
        )


def ledger_table(ledgers: Mapping[str, BankLedger]) -> Arrays:
    tables = {bank: ledger.table() for bank, ledger in ledgers.items()}
    return concatenate(
        {"bank": np.full(len(table["seed"]), bank), **table} for bank, table in tables.items()
    )


class RandomPolicies:
    """Policies that escalate as many queries as the router does in each pair, chosen blindly."""

    def __init__(self, medium_cost: float, benefits: FloatArray, counts: list[int]) -> None:
        self._medium_cost, self._benefits, self._counts = medium_cost, benefits, counts

    def costs(self, seed: int, bank: int, draws: IntArray) -> FloatArray:
        numbers, pairs = np.array(draws, np.int64), len(self._counts)
        saved = [
            subset_sums(self._benefits[pair].copy(), count, seed, bank * pairs + pair, numbers)
            for pair, count in enumerate(self._counts)
        ]
        return self._medium_cost - np.sum(saved, axis=0) / self._benefits.size
