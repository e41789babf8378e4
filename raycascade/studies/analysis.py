"""An audit's statistics and verdict, from its banks' ledgers."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from raycascade.arrays import FloatArray, IntArray
from raycascade.routing.ledger import latencies
from raycascade.stats.bootstrap import FanOut, Interval, Resampler, crossed_draws, upper_quantile
from raycascade.studies.fitted import Fitted
from raycascade.studies.ledgers import MEASURES, BankLedger, RandomPolicies
from raycascade.studies.recommendation import recommend
from raycascade.studies.seal import Seal


def _side_by_side(resamplers: Sequence[Resampler], draws: IntArray) -> FloatArray:
    return np.hstack([resampler(draws) for resampler in resamplers])


def analyse(
    seal: Seal, fitted: Fitted, banks: Mapping[str, BankLedger], fan_out: FanOut
) -> dict[str, Any]:
    plan, protocol, ledgers = seal.plan, seal.protocol, list(banks.values())
    latency, choice = fitted.latency(), recommend(fitted)
    places = list(ledgers[0].columns)
    columns = np.hstack([np.stack(list(ledger.columns.values())) for ledger in ledgers])
    resamplers = [Resampler(columns, [len(ledger.regrets.medium) for ledger in ledgers], plan.seed)]
    for name, ledger in banks.items():
        own = ledger.own_columns()
        places += [("by_bank", name, *place) for place in own]
        resamplers.append(Resampler(np.stack(list(own.values())), [plan.banks[name]], plan.seed))
    estimates = np.concatenate([resampler.estimates() for resampler in resamplers])
    draws = dict(
        zip(places, fan_out(partial(_side_by_side, resamplers), plan.draws).T, strict=True)
    )
    family = len(plan.gate.upper_bound)

    def summary(estimate: float, values: FloatArray) -> dict[str, float]:
        return asdict(Interval.of(estimate, values, plan.level, family))

    result: dict[str, Any] = {}
    for place, estimate in zip(places, estimates, strict=True):
        node = result
        for key in place:
            node = node.setdefault(key, {})
        node.update(summary(estimate, draws[place]))

    for policy in ledgers[0].policies:
        measures = result["policies"][policy]
        result["policies"][policy] = {name: measures[name]["estimate"] for name in MEASURES} | {
            "intervals": {
                name: [measures[name][end] for end in ("low", "high")] for name in MEASURES
            }
        }
    for policy in ledgers[0].rivals:
        by_pair = [draws["comparisons", policy, "pairs", str(seed)] for seed in protocol.pairs]
        comparison = result["comparisons"][policy]
        crossed = crossed_draws(np.stack(by_pair, axis=1), plan.seed)
        comparison["crossed"] = summary(comparison["estimate"], crossed)

    random = _against_random(seal, ledgers, result["policies"]["router"]["cost"], fan_out)
    by_bank = [bank["comparisons"] for bank in result["by_bank"].values()]
    criteria = list(plan.gate.judge(result["comparisons"], random["as_good"], by_bank))
    wins = [ledger.wins() for ledger in ledgers]
    gate = {
        "passed": all(criterion["passed"] for criterion in criteria),
        "quantile": upper_quantile(plan.level, family),
        "criteria": criteria,
    }
    return {
        "gate": gate,
        "recommended": choice | result["policies"][choice["policy"]],
        **result,
        "random_policies": random,
        "wins": {
            measure: {name: float(np.mean([w[measure][name] for w in wins])) for name in shares}
            for measure, shares in wins[0].items()
        },
        # What an escalated query costs beyond Fixed Full.
        "kappa_ms": float((latencies("router", latency)[1] - latencies("full", latency)[1]).mean()),
    }


def _random_costs(banks: Sequence[RandomPolicies], seed: int, draws: IntArray) -> FloatArray:
    return np.mean([bank.costs(seed, index, draws) for index, bank in enumerate(banks)], axis=0)


def _against_random(
    seal: Seal, ledgers: Sequence[BankLedger], router_cost: float, fan_out: FanOut
) -> dict[str, Any]:
    """A description, not a test: the router was not drawn from these policies."""
    count, seed = seal.plan.random_policies, seal.plan.seed + 1
    costs = fan_out(partial(_random_costs, [x.random_policies() for x in ledgers], seed), count)
    as_good = int((costs <= router_cost).sum())
    return {
        "count": count,
        "as_good": as_good,
        "tail_fraction": (as_good + 1) / (count + 1),
        "lowest_cost": float(costs.min()),
        "mean_cost": float(costs.mean()),
    }
