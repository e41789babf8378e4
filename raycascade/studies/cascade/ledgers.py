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

Column = tuple[tuple[str, ...], FloatArray]
"""One item of `Columns`."""


def per_state(values: FloatArray) -> FloatArray:
    """Tasks and pairs share a state, so they are averaged before anything is resampled."""
    return np.ascontiguousarray(values).reshape(len(values), -1).mean(axis=1)


class BankLedger:
    def __init__(
        self, protocol: CascadeProtocol, latency: Latency, thresholds: Arrays, scores: Arrays
    ) -> None:
        self._protocol = protocol
        self._latency = latency
        self._tasks = protocol.task_set
        self._scores = scores
        self.policies = policies_for(protocol.networks)
        self.rivals = tuple(policy for policy in self.policies if policy != "router")
        decider = Decider(self._tasks, scores)
        self.regrets = decider.regrets
        self.decisions: dict[float, Arrays] = {}
        for row, price in enumerate(protocol.prices):
            at_price = {kind: values[row] for kind, values in thresholds.items()}
            self.decisions[price] = decider.decide(at_price, latency, price)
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
        return concatenate(self._policy_rows(policy) for policy in self.policies)

    def _policy_rows(self, policy: str) -> Arrays:
        seeds = self._scores["seed"]
        pairs = np.array(self._protocol.pairs)
        measures = self._measures(policy)
        return {
            "policy": np.full(len(seeds) * len(pairs), policy),
            "seed": np.repeat(seeds, len(pairs)),
            "pair": np.tile(pairs, len(seeds)),
            **{name: values.mean(axis=2).ravel() for name, values in measures.items()},
        }

    @cached_property
    def columns(self) -> Columns:
        columns = dict(self._policy_columns())
        if ACTIONS_ONLY in self._scores:
            true = true_losses(self._tasks, self._scores)
            columns[ACTIONS_ONLY, "regret"] = per_state(regret(self._scores[ACTIONS_ONLY], true))
        if p90 := self._latency.p90:
            for policy, effect in self._effects(self._sealed, p90, self._protocol.price):
                columns["comparisons", policy, "p90"] = effect
        columns.update(self._sweep_columns())
        return columns

    def _policy_columns(self) -> Iterator[Column]:
        """Each policy's measures at the sealed price, and the router's difference from it."""
        router = self._measures("router")
        groups = np.array(self._tasks.groups)
        for policy in self.policies:
            measures = self._measures(policy)
            for name in MEASURES:
                yield ("policies", policy, name), per_state(measures[name])
            if policy == "router":
                continue
            place = ("comparisons", policy)
            effect = router["cost"] - measures["cost"]
            yield place, per_state(effect)
            yield (*place, "regret"), per_state(router["regret"] - measures["regret"])
            for pair, seed in enumerate(self._protocol.pairs):
                yield (*place, "pairs", str(seed)), per_state(effect[:, pair])
            for group in dict.fromkeys(self._tasks.groups):
                yield (*place, "groups", group), per_state(effect[..., groups == group])

    def _sweep_columns(self) -> Iterator[Column]:
        for price in self._protocol.prices:
            sweeps = {"reselected": self.decisions[price], "held": self._sealed}
            for sweep, decisions in sweeps.items():
                point = ("sweeps", sweep, str(price))
                yield (*point, "escalation"), per_state(decisions["router"])
                for policy, effect in self._effects(decisions, self._latency, price):
                    yield (*point, "comparisons", policy), effect

    def own_columns(self) -> Columns:
        """What is also reported for this bank alone."""
        effects = {
            ("comparisons", rival): self.columns["comparisons", rival] for rival in self.rivals
        }
        return effects | dict(self._baseline_columns())

    def _baseline_columns(self) -> Iterator[Column]:
        """Each checkpoint against baselines that model nothing."""
        true = self._scores["consequences"]
        true_loss = true_losses(self._tasks, self._scores)

        def measures(predicted: FloatArray | None, losses: FloatArray) -> Arrays:
            values = {}
            if predicted is not None:
                values["squared_error"] = per_state((predicted - true) ** 2)
            every_query = np.broadcast_to(losses, true_loss.shape)
            values["regret"] = per_state(regret(every_query, true_loss))
            return values

        # The bank's own means: the best that can be done in it without looking at the state.
        baselines = {"blind": measures(true.mean(axis=0), true_loss.mean(axis=0))}
        if UNCHANGED in self._scores:
            unchanged = self._scores[UNCHANGED]
            unchanged_losses = self._tasks.at(self._scores).losses(unchanged)
            baselines[UNCHANGED] = measures(unchanged, unchanged_losses)
        for baseline, theirs in baselines.items():
            for name, values in theirs.items():
                yield ("baselines", baseline, name), values

        for model in MODELS:
            losses = predicted_losses(self._tasks, self._scores, model)
            for pair, seed in enumerate(self._protocol.pairs):
                consequences = self._scores[model][:, pair] if model in self._scores else None
                ours = measures(consequences, losses[:, pair])
                for baseline, name in product(baselines, ours):
                    place = ("checkpoints", f"{model}-{seed}", f"minus_{baseline}", name)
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
            medium = self.columns["policies", "medium", measure]
            full = self.columns["policies", "full", measure]
            outcomes = {"medium": medium < full, "full": full < medium, "tie": medium == full}
            shares[measure] = {name: float(won.mean()) for name, won in outcomes.items()}
        return shares

    def random_policies(self) -> "RandomPolicies":
        benefit = net_benefit("random", self.regrets, self._latency, self._protocol.price)
        return RandomPolicies(
            medium_cost=float(self.columns["policies", "medium", "cost"].mean()),
            benefits=benefit.swapaxes(0, 1).reshape(benefit.shape[1], -1),
            counts=self._sealed["router"].sum(axis=(0, 2)).tolist(),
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
        numbers = np.array(draws, np.int64)
        pairs = len(self._counts)
        saved = [
            subset_sums(self._benefits[pair].copy(), count, seed, bank * pairs + pair, numbers)
            for pair, count in enumerate(self._counts)
        ]
        return self._medium_cost - np.sum(saved, axis=0) / self._benefits.size
