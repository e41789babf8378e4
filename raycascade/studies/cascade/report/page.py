"""What a cascade study's page says and shows about one audit."""

from typing import Any

import numpy as np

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
    seal, scores = run.seal(event.seal), run.scores(event)
    tasks, ledgers = seal.protocol.task_set, seal.ledgers(run.store, scores)
    gains = [ledger.regrets.medium - ledger.regrets.full for ledger in ledgers.values()]
    rates = [ledger.entry("router").escalation for ledger in ledgers.values()]
    task_gains, task_rates = (
        np.mean([bank.mean(axis=(0, 1)) for bank in banks], axis=0) for banks in (gains, rates)
    )
    by_state, first = np.concatenate([per_state(gain) for gain in gains]), next(iter(scores))
    episodes = run.episodes(event)
    states, loop = len(by_state), audit.get("closed_loop")
    return {
        "headline": verdict.headline(audit),
        "findings": verdict.findings(audit),
        "intervals": describe_intervals(audit, audit["plan"], states, "states"),
        "loop_intervals": loop
        and describe_intervals(loop, audit["plan"], loop["episodes"], "episodes"),
        "tables": audit_tables(audit),
        "forest": figures.forest(audit),
        "by_bank": figures.by_bank(audit) if len(audit.get("by_bank", ())) > 1 else None,
        "frontier": figures.regret_against_latency(audit),
        "sweeps": figures.price_sweeps(audit),
        "wins": figures.who_wins(by_state, task_gains, task_rates, tasks.groups),
        "gifs": [] if episodes is None else list(gifs(seal.protocol.world, episodes)),
        "example_bank": first,
        "examples": list(
            examples(seal.bank_spec(first).world, tasks, scores[first], ledgers[first])
        ),
    }
