"""The kinds of study, and what differs between their runs."""

from raycascade.storage.files import Location
from raycascade.studies import replay
from raycascade.studies.history import AuditEvent, Kind, read_record
from raycascade.studies.occlusion import audit as occlusion
from raycascade.studies.occlusion.seal import OcclusionRun
from raycascade.studies.run import Run

AnyRun = Run | OcclusionRun
RUNS: dict[Kind, type[AnyRun]] = {"cascade": Run, "occlusion": OcclusionRun}


def kind_of(folder: Location) -> type[AnyRun]:
    return RUNS[read_record(folder).kind]


def replay_audit(run: AnyRun, event: AuditEvent) -> str:
    """Confirm one audit bit for bit. Returns what was recomputed besides its statistics."""
    if isinstance(run, OcclusionRun):
        return occlusion.replay_audit(run, event)
    return f"thresholds, {replay.replay_audit(run, event):,} decisions"
