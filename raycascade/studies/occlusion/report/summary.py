"""An occlusion audit's part of report.json, and of the terminal."""

import json
from typing import Any

from raycascade.report.tables import Result
from raycascade.report.terminal import print_lines, print_table
from raycascade.runs.history import AuditEvent
from raycascade.studies.occlusion.agents import MEMORYLESS, MODELS
from raycascade.studies.occlusion.report.tables import (
    MARKS,
    SetResults,
    dream_table,
    gate_table,
    set_tables,
    sets_of,
)
from raycascade.studies.occlusion.seal import OcclusionRun

LIMITS = (
    "Intervals count whole episodes, and are conditional on the training seeds. The seeds of a "
    "published controller share one V and one M.",
    "The memoryless policy is the strongest of those tried. A stronger one may exist.",
    "Bins of required move depend on the policy, so two policies' bins hold different visits.",
)


TRACKER_LIMIT = (
    "The tracker is hand-written physics with 13 fitted numbers, and imports the simulator's own "
    "functions for bounces and landings. It assumes two single-coloured objects, a still "
    "background, whole rows that hide them and straight flight between mirrors, and its reward "
    "is closeness at a landing. Its results say nothing about models that must learn dynamics."
)


def describe(run: OcclusionRun, event: AuditEvent) -> dict[str, Any]:
    seal = run.seal(event.seal)
    return run.result(event) | {
        "band": list(seal.protocol.band),
        "level": seal.plan.level,
        "controllers": seal.protocol.described_controllers,
        **{name: json.loads(run.store.read(seal.artifacts[name])) for name in (MODELS, MEMORYLESS)},
    }


def print_audit(audit: Result) -> None:
    for rows in sets_of(audit, own_band=True).values():
        _print_set(rows, "headline", "memory")
    print_table(dream_table(audit))
    print_table(gate_table(audit))


def print_controllers(result: Result) -> None:
    _print_set(SetResults(result, result), "headline", "moves", "seeds", "memory")


def _print_set(rows: SetResults, *names: str) -> None:
    tables = set_tables(rows)
    for name in names:
        if tables[name].rows:
            print_table(tables[name])
    print_lines(["", MARKS])
