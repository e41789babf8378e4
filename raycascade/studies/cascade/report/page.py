"""What a cascade study's page says and shows about one audit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.report.intervals import describe_intervals
from raycascade.report.tables import Result
from raycascade.runs.history import AuditEvent
from raycascade.studies.cascade.ledgers import per_state
from raycascade.studies.cascade.report import figures, verdict
from raycascade.studies.cascade.report.animations import gifs
from raycascade.studies.cascade.report.examples import examples
from raycascade.studies.cascade.report.tables import audit_tables
from raycascade.studies.cascade.run import CascadeRun


def section(run: CascadeRun, event: AuditEvent, audit: Result) -> dict[str, Any]:
    seal = run.seal(event.seal)
    scores = run.scores(event)
    tasks = seal.protocol.task_set
    ledgers = seal.ledgers(run.store, scores)
    episodes = run.episodes(event)

    gains = [ledger.regrets.medium - ledger.regrets.full for ledger in ledgers.values()]
    rates = [ledger.entry("router").escalation for ledger in ledgers.values()]
    by_state = np.concatenate([per_state(gain) for gain in gains])

    loop_intervals = None
    if loop := audit.get("closed_loop"):
        loop_intervals = describe_intervals(loop, audit["plan"], loop["episodes"], "episodes")
    first = next(iter(scores))
    first_world = seal.bank_spec(first).world
    return {
        "headline": verdict.headline(audit),
        "findings": verdict.findings(audit),
        "intervals": describe_intervals(audit, audit["plan"], len(by_state), "states"),
        "loop_intervals": loop_intervals,
        "tables": audit_tables(audit),
        "forest": figures.forest(audit),
        "by_bank": figures.by_bank(audit) if len(audit.get("by_bank", ())) > 1 else None,
        "frontier": figures.regret_against_latency(audit),
        "sweeps": figures.price_sweeps(audit),
        "wins": figures.who_wins(by_state, _per_task(gains), _per_task(rates), tasks.groups),
        "gifs": [] if episodes is None else list(gifs(seal.protocol.world, episodes)),
        "example_bank": first,
        "examples": list(examples(first_world, tasks, scores[first], ledgers[first])),
    }


def _per_task(banks: Sequence[FloatArray]) -> FloatArray:
    """Each bank's (states, pairs, tasks) -> (tasks,), with the banks weighted equally."""
    return np.mean([bank.mean(axis=(0, 1)) for bank in banks], axis=0)
