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
from raycascade.studies.cascade.config import AuditPlan
from raycascade.studies.cascade.ledgers import MEASURES, BankLedger, RandomPolicies
from raycascade.studies.cascade.recommendation import recommend
from raycascade.studies.cascade.routing.ledger import latencies
from raycascade.studies.cascade.routing.scoring import ACTIONS_ONLY, MODELS
from raycascade.studies.cascade.routing.timings import Timings
from raycascade.studies.cascade.seal import CascadeSeal

Place = tuple[str, ...]
"""The keys under which a quantity goes in the result."""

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


def _resamplers(
    plan: AuditPlan, banks: Mapping[str, BankLedger]
) -> tuple[list[Place], list[Resampler]]:
    """One for all banks together, then one for each alone; and the place of each column."""
    ledgers = list(banks.values())
    places = list(ledgers[0].columns)
    columns = np.hstack([np.stack(list(ledger.columns.values())) for ledger in ledgers])
    sizes = [len(ledger.regrets.medium) for ledger in ledgers]
    resamplers = [Resampler(columns, sizes, plan.seed)]
    for name, ledger in banks.items():
        own = ledger.own_columns()
        places += [("by_bank", name, *place) for place in own]
        resamplers.append(Resampler(np.stack(list(own.values())), [plan.banks[name]], plan.seed))
    return places, resamplers


def _intervals(
    seal: CascadeSeal, banks: Mapping[str, BankLedger], fan_out: FanOut, method: Method
) -> dict[str, Any]:
    """Every quantity's estimate and interval, nested by its place."""
    plan = seal.plan
    family = len(plan.gate.upper_bound)
    places, resamplers = _resamplers(plan, banks)
    all_draws = fan_out(partial(_side_by_side, resamplers), plan.draws)
    draws = dict(zip(places, all_draws.T, strict=True))
    largest_regret = _largest_regret(list(banks.values()))

    result: dict[str, Any] = {}
    overall: dict[str, Statistic] = {}
    for place, (estimate, sample) in zip(places, _samples(resamplers), strict=True):
        statistic = Statistic(estimate, draws[place], sample, _scale(place, largest_regret))
        if place[:-1] == ("comparisons",):
            overall[place[-1]] = statistic
        node = result
        for key in place:
            node = node.setdefault(key, {})
        node.update(asdict(statistic.interval(plan.level, family, method)))

    # A crossed interval counts the variation between checkpoint pairs too.
    for rival, statistic in overall.items():
        comparison = result["comparisons"][rival]
        if method == PERCENTILE:
            seeds = seal.protocol.pairs
            by_pair = [draws["comparisons", rival, "pairs", str(seed)] for seed in seeds]
            drawn = crossed_draws(np.stack(by_pair, axis=1), plan.seed)
            crossed = Interval.of(comparison["estimate"], drawn, plan.level, family)
        else:
            pairs = Sample.of(np.array([each["estimate"] for each in comparison["pairs"].values()]))
            over_states = statistic.interval(plan.level, family)
            crossed = statistic.crossed(over_states, pairs, plan.level, family) or over_states
        comparison["crossed"] = asdict(crossed)
    return result


def _policy_summary(measures: Mapping[str, Any]) -> dict[str, Any]:
    estimates = {name: measures[name]["estimate"] for name in MEASURES}
    intervals = {name: [measures[name]["low"], measures[name]["high"]] for name in MEASURES}
    return estimates | {"intervals": intervals}


def _gate(plan: AuditPlan, result: Mapping[str, Any], random_as_good: int) -> dict[str, Any]:
    by_bank = [bank["comparisons"] for bank in result["by_bank"].values()]
    criteria = list(plan.gate.judge(result["comparisons"], random_as_good, by_bank))
    return {
        "passed": all(criterion["passed"] for criterion in criteria),
        "quantile": upper_quantile(plan.level, len(plan.gate.upper_bound)),
        "criteria": criteria,
    }


def _mean_wins(ledgers: Sequence[BankLedger]) -> dict[str, Any]:
    banks = [ledger.wins() for ledger in ledgers]
    return {
        measure: {name: float(np.mean([bank[measure][name] for bank in banks])) for name in shares}
        for measure, shares in banks[0].items()
    }


def _kappa_ms(timings: Timings) -> float:
    """What an escalated query costs beyond Fixed Full."""
    _, escalated_ms = latencies("router", timings)
    _, full_ms = latencies("full", timings)
    return float((escalated_ms - full_ms).mean())


def analyse(
    seal: CascadeSeal,
    artifacts: CascadeArtifacts,
    banks: Mapping[str, BankLedger],
    fan_out: FanOut,
    method: Method | None = None,
) -> dict[str, Any]:
    """A replay gives the `method` of the stored result. A new audit's follows from its size."""
    method = method or method_for_audit(seal.plan.banks.values())
    ledgers = list(banks.values())
    latency = artifacts.latency()
    choice = recommend(artifacts)

    result = _intervals(seal, banks, fan_out, method)
    policies = {name: _policy_summary(each) for name, each in result["policies"].items()}
    result["policies"] = policies
    random = _against_random(seal, ledgers, policies["router"]["cost"], fan_out)
    return {
        "gate": _gate(seal.plan, result, random["as_good"]),
        "recommended": choice | policies[choice["policy"]],
        **result,
        METHOD_KEY: method,
        "random_policies": random,
        "wins": _mean_wins(ledgers),
        "kappa_ms": _kappa_ms(latency),
    }


def _random_costs(banks: Sequence[RandomPolicies], seed: int, draws: IntArray) -> FloatArray:
    return np.mean([bank.costs(seed, index, draws) for index, bank in enumerate(banks)], axis=0)


def _against_random(
    seal: CascadeSeal, ledgers: Sequence[BankLedger], router_cost: float, fan_out: FanOut
) -> dict[str, Any]:
    """A description, not a test: the router was not drawn from these policies."""
    count = seal.plan.random_policies
    banks = [ledger.random_policies() for ledger in ledgers]
    costs = fan_out(partial(_random_costs, banks, seal.plan.seed + 1), count)
    as_good = int((costs <= router_cost).sum())
    return {
        "count": count,
        "as_good": as_good,
        "tail_fraction": (as_good + 1) / (count + 1),
        "lowest_cost": float(costs.min()),
        "mean_cost": float(costs.mean()),
    }
