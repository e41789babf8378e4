"""An audit's statistics and verdict, from its banks' ledgers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from raycascade.arrays import FloatArray, IntArray
from raycascade.stats.bootstrap import FanOut, Interval, Resampler, crossed_draws, upper_quantile
from raycascade.stats.intervals import (
    METHOD_KEY,
    PERCENTILE,
    Method,
    Statistic,
    method_for_audit,
)
from raycascade.stats.samples import Design, Sample
from raycascade.stats.scales import RATE, Scale
from raycascade.studies.cascade.artifacts import CascadeArtifacts
from raycascade.studies.cascade.ledgers import MEASURES, BankLedger, RandomPolicies
from raycascade.studies.cascade.recommendation import recommend
from raycascade.studies.cascade.routing.ledger import latencies
from raycascade.studies.cascade.routing.scoring import ACTIONS_ONLY, MODELS
from raycascade.studies.cascade.seal import CascadeSeal

Place = tuple[str, ...]
NEVER_ROUTED = (*MODELS, "rescored_medium")


def _side_by_side(resamplers: Sequence[Resampler], draws: IntArray) -> FloatArray:
    return np.hstack([resampler(draws) for resampler in resamplers])


def _samples(resamplers: Sequence[Resampler]) -> Iterator[tuple[float, Sample]]:
    """Each column's estimate and sample, one at a time, since an audit has hundreds."""
    for resampler in resamplers:
        design = Design.stratified(resampler.stratum_sizes)
        for estimate, column in zip(resampler.estimates(), resampler.columns, strict=True):
            yield float(estimate), Sample.of(column, design)


def _largest_regret(ledgers: Sequence[BankLedger]) -> float:
    return max(float(max(each.regrets.medium.max(), each.regrets.full.max())) for each in ledgers)


def _scale(place: Place, largest_regret: float) -> Scale:
    """Where all states agree, another could still have the largest regret that was seen."""
    is_fixed_policy = place[0] == "policies" and place[1] in NEVER_ROUTED
    if place[-1] == "escalation" and not is_fixed_policy:
        return RATE
    if place[-1] in ("escalation", "latency_ms"):
        return Scale(low=0)
    is_level = place[0] in ("policies", ACTIONS_ONLY) or place[2:3] == ("baselines",)
    return Scale(largest_regret, low=0) if is_level else Scale(largest_regret)


def analyse(
    seal: CascadeSeal,
    fitted: CascadeArtifacts,
    banks: Mapping[str, BankLedger],
    fan_out: FanOut,
    method: Method | None = None,
) -> dict[str, Any]:
    """A replay gives the `method` of the stored result. A new audit's follows from its size."""
    plan, protocol, ledgers = seal.plan, seal.protocol, list(banks.values())
    method = method or method_for_audit(plan.banks.values())
    latency, choice = fitted.latency(), recommend(fitted)
    places = list(ledgers[0].columns)
    columns = np.hstack([np.stack(list(ledger.columns.values())) for ledger in ledgers])
    resamplers = [Resampler(columns, [len(ledger.regrets.medium) for ledger in ledgers], plan.seed)]
    for name, ledger in banks.items():
        own = ledger.own_columns()
        places += [("by_bank", name, *place) for place in own]
        resamplers.append(Resampler(np.stack(list(own.values())), [plan.banks[name]], plan.seed))
    draws = dict(
        zip(places, fan_out(partial(_side_by_side, resamplers), plan.draws).T, strict=True)
    )
    family = len(plan.gate.upper_bound)
    span = _largest_regret(ledgers)

    result: dict[str, Any] = {}
    overall: dict[Place, Statistic] = {}
    for place, (estimate, sample) in zip(places, _samples(resamplers), strict=True):
        statistic = Statistic(estimate, draws[place], sample, _scale(place, span))
        if place[:-1] == ("comparisons",):
            overall[place] = statistic
        node = result
        for key in place:
            node = node.setdefault(key, {})
        node.update(asdict(statistic.interval(plan.level, family, method)))

    for policy in ledgers[0].policies:
        measures = result["policies"][policy]
        result["policies"][policy] = {name: measures[name]["estimate"] for name in MEASURES} | {
            "intervals": {
                name: [measures[name][end] for end in ("low", "high")] for name in MEASURES
            }
        }
    for policy in ledgers[0].rivals:
        place, comparison = ("comparisons", policy), result["comparisons"][policy]
        if method == PERCENTILE:
            by_pair = [draws[*place, "pairs", str(seed)] for seed in protocol.pairs]
            drawn = crossed_draws(np.stack(by_pair, axis=1), plan.seed)
            crossed = Interval.of(comparison["estimate"], drawn, plan.level, family)
        else:
            pairs = Sample.of(np.array([each["estimate"] for each in comparison["pairs"].values()]))
            over_states = overall[place].interval(plan.level, family)
            crossed = overall[place].crossed(over_states, pairs, plan.level, family) or over_states
        comparison["crossed"] = asdict(crossed)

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
        METHOD_KEY: method,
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
    seal: CascadeSeal, ledgers: Sequence[BankLedger], router_cost: float, fan_out: FanOut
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
