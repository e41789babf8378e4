"""A cascade audit's part of report.json, and of the terminal."""

import json
from typing import Any

from raycascade.report.tables import Result
from raycascade.report.terminal import print_table
from raycascade.runs.history import AuditEvent
from raycascade.sims.world import regime_of
from raycascade.stats.intervals import ADAPTIVE, METHOD_KEY, PERCENTILE
from raycascade.studies.cascade.loop.results import PILOT, summarise_episodes
from raycascade.studies.cascade.report.tables import (
    gate_table,
    loop_table,
    policy_table,
    served_table,
)
from raycascade.studies.cascade.run import CascadeRun
from raycascade.studies.cascade.serving.loading import SERVED

LIMITS = (
    "Intervals are conditional on these tasks, banks and checkpoint pairs. They say nothing "
    "about training in general.",
    "Regret is relative to the best candidate, in a simulator. It says nothing about robots, "
    "nor by itself about closed-loop control.",
    "A lower priced cost, or escalation rate, is not a saving of time. The ledger's latency is a "
    "sum of separately timed parts, and leaves out the image encoder.",
    "The clairvoyant bound chooses between Medium and Full by their true outcomes. No router can "
    "be expected to reach it.",
)


def describe(run: CascadeRun, event: AuditEvent) -> dict[str, Any]:
    seal = run.seal(event.seal)
    result = run.result(event)
    store = run.audit_store(seal)
    if timed := store.find(SERVED, seal.digest):
        result[SERVED] = _with_costs(json.loads(store.read(timed)), result, seal.protocol.prices)
    episodes = run.episodes(event)
    if episodes is not None:
        pilot = json.loads(run.store.read(seal.artifacts[PILOT]))
        # An audit that names no method was published with percentiles, and keeps them.
        method = ADAPTIVE if METHOD_KEY in result else PERCENTILE
        result["closed_loop"] = summarise_episodes(episodes, seal.plan, method) | {PILOT: pilot}
    return result | {
        "price": seal.protocol.price,
        "regimes": {bank: regime_of(seal.bank_spec(bank).world) for bank in result["banks"]},
        "latency": seal.open(run.store).latency().model_dump(mode="json"),
    }


def _with_costs(served: dict[str, Any], result: dict[str, Any], prices: list[float]) -> Any:
    """The audit's regrets with the whole calls' times, and so with the thresholds held."""
    for name, policy in served["policies"].items():
        regret = result["policies"][name]["regret"]
        policy["costs"] = {str(price): regret + price * policy["ms"] for price in prices}
    return served


def print_audit(audit: Result) -> None:
    print_table(policy_table(audit))
    if SERVED in audit:
        print_table(served_table(audit))
    if "closed_loop" in audit:
        print_table(loop_table(audit))
    print_table(gate_table(audit))
