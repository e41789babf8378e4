"""report.html, which needs no other file, and the exported tables beside it."""

from typing import Any

import numpy as np

from raycascade.report import figures, verdict
from raycascade.report.animations import gifs
from raycascade.report.examples import examples
from raycascade.report.rendering import render, write_tables
from raycascade.report.tables import Result, audit_tables, history_table
from raycascade.storage.files import Location, write_atomically
from raycascade.studies.ledgers import per_state
from raycascade.studies.run import AuditEvent, Run


def _section(run: Run, event: AuditEvent, audit: Result) -> dict[str, Any]:
    seal, scores = run.seal(event.seal), run.scores(event)
    tasks, ledgers = seal.protocol.task_set, seal.ledgers(run.store, scores)
    gains = [ledger.regrets.medium - ledger.regrets.full for ledger in ledgers.values()]
    rates = [ledger.entry("router").escalation for ledger in ledgers.values()]
    task_gains, task_rates = (
        np.mean([bank.mean(axis=(0, 1)) for bank in banks], axis=0) for banks in (gains, rates)
    )
    by_state, first = np.concatenate([per_state(gain) for gain in gains]), next(iter(scores))
    episodes = run.episodes(event)
    return {
        "name": event.audit,
        "result": audit,
        "seal": seal,
        "time": event.time,
        "headline": verdict.headline(audit),
        "findings": verdict.findings(audit),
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


def write_page(run: Run, summary: Result) -> Location:
    sections = [
        _section(run, event, summary["audits"][name])
        for name, event in run.current_audits().items()
    ]
    page = render(
        "page.html",
        title=run.folder.resolve().name,
        sections=sections,
        limits=summary["limits"],
        history=history_table(summary["history"]),
    )
    for section in sections:
        # Under the seal's name, so that a table cannot be mistaken for another seal's.
        write_tables(run.folder / "tables" / section["seal"].label, section["tables"])
    write_atomically(path := run.folder / "report.html", page.encode())
    return path
