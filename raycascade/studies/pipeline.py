"""A study of either kind, from its first data to its verdict."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from raycascade.encoders.spec import Weights
from raycascade.engine.cluster import Cluster
from raycascade.progress import say
from raycascade.routing.timings import Latency
from raycascade.storage.files import Location
from raycascade.studies.audit import Audit
from raycascade.studies.config import Protocol, Study
from raycascade.studies.history import AuditEvent
from raycascade.studies.kinds import AnyRun
from raycascade.studies.occlusion.audit import OcclusionAudit
from raycascade.studies.occlusion.config import OcclusionProtocol, OcclusionStudy
from raycascade.studies.occlusion.development import OcclusionDevelopment
from raycascade.studies.occlusion.seal import OcclusionRun
from raycascade.studies.run import Run
from raycascade.studies.serving import why_not_served
from raycascade.studies.stages import AUDIT_STAGES, DEVELOPMENT_STAGES, LAST_STAGE, is_sealed_by
from raycascade.studies.unchanged import require_sealed_code


def wants_gpus(protocol: Protocol | OcclusionProtocol) -> bool:
    if isinstance(protocol, OcclusionProtocol):
        return bool(protocol.variants)
    return protocol.predictor != "live"


def keep_device(run: AnyRun, cluster: Cluster) -> None:
    """A run whose GPUs were lost must not resume on CPUs, and other bits, unasked."""

    def check() -> None:
        cluster.require_device([run.record.device] if run.record.device else [], run.folder)
        run.update(device=cluster.device)

    cluster.once_connected = check


def open_audit(
    run: AnyRun, seal: Any, cluster: Cluster, weights: Path | None, banks: Sequence[Location] = ()
) -> Audit | OcclusionAudit:
    if isinstance(run, OcclusionRun):
        return OcclusionAudit(run, seal, cluster)
    return Audit(run, seal, cluster, weights, banks)


def audit_sealed(
    run: AnyRun,
    seals: Sequence[Any],
    cluster: Cluster,
    weights: Path | None,
    banks: Sequence[Location],
) -> list[AuditEvent]:
    """Audit seals without their study, whose stages would have checked the user's code."""
    keep_device(run, cluster)
    audited = {event.seal for event in run.current_audits().values()}
    for seal in seals:
        if isinstance(run, Run) and seal.digest not in audited:
            require_sealed_code(cluster, run, seal, banks)
    return [open_audit(run, seal, cluster, weights, banks).result for seal in seals]


def advance(
    study: Study | OcclusionStudy,
    run: Any,
    cluster: Cluster,
    through: str = LAST_STAGE,
    weights: Weights | None = None,
    latency: Latency | None = None,
) -> None:
    """Bring a run up to the stage `through`, doing only what it has not done before."""
    keep_device(run, cluster)
    development: Any
    if isinstance(study, OcclusionStudy):
        development = OcclusionDevelopment(study, run, cluster)
    else:
        # These import torch, which a study with no network can do without.
        from raycascade.studies.development import Development
        from raycascade.studies.live_development import LiveDevelopment

        kind = LiveDevelopment if study.predictor == "live" else Development
        development = kind(study, run, cluster, weights, latency)
        if through == LAST_STAGE and study.time_whole and not why_not_served(study):
            through = "served"
    getattr(development, DEVELOPMENT_STAGES[study.kind].get(through, "seals"))
    if not is_sealed_by(study.kind, through):
        return
    for seal in development.seals:
        say(f"Seal '{seal.audit}': {run.folder / seal.file}")
    for seal in development.seals if through in AUDIT_STAGES[study.kind] else ():
        audit = open_audit(run, seal, cluster, weights.path if weights else None)
        getattr(audit, AUDIT_STAGES[study.kind][through])
