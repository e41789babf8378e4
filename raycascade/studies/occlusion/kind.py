"""The occlusion study as a StudyKind."""

from typing import TYPE_CHECKING, Any

from raycascade.report.tables import Result
from raycascade.report.wording import describe_states
from raycascade.runs.history import AuditEvent
from raycascade.runs.kind import Inputs, Stages, StudyKind
from raycascade.runs.plan import StudyPlan
from raycascade.studies.occlusion import STAGES
from raycascade.studies.occlusion.audit import OcclusionAudit, replay_audit
from raycascade.studies.occlusion.config import OcclusionProtocol, OcclusionStudy
from raycascade.studies.occlusion.plan import planned_stages
from raycascade.studies.occlusion.report import summary
from raycascade.studies.occlusion.seal import OcclusionRun, OcclusionSeal

if TYPE_CHECKING:
    from raycascade.engine.cluster import Cluster


class OcclusionKind(StudyKind[OcclusionStudy, OcclusionRun, OcclusionSeal]):
    study_type, run_type, stages = OcclusionStudy, OcclusionRun, STAGES
    page = "studies/occlusion/report/page.html"

    def plan(self, study: OcclusionStudy) -> StudyPlan:
        return StudyPlan(list(planned_stages(study)))

    def wants_gpus(self, protocol: OcclusionProtocol) -> bool:
        return bool(protocol.variants)

    def develop(
        self, study: OcclusionStudy, run: OcclusionRun, cluster: "Cluster", loaded: None
    ) -> Stages:
        from raycascade.studies.occlusion.development import OcclusionDevelopment

        development = OcclusionDevelopment(study, run, cluster)
        return {
            "data": lambda: development.data,
            "autoencoder": lambda: development.autoencoder,
            "models": lambda: development.models,
            "controllers": lambda: development.controllers,
            "memoryless": lambda: development.memoryless,
            "seal": lambda: development.seals,
        }

    def audit(
        self, run: OcclusionRun, seal: OcclusionSeal, cluster: "Cluster", inputs: Inputs
    ) -> Stages:
        audit = OcclusionAudit(run, seal, cluster)
        return {
            "episodes": lambda: audit.episodes,
            "dreams": lambda: audit.dreams,
            "bootstrap": lambda: audit.result,
        }

    def replay(self, run: OcclusionRun, event: AuditEvent) -> str:
        return replay_audit(run, event)

    def describe(self, run: OcclusionRun, event: AuditEvent) -> dict[str, Any]:
        return summary.describe(run, event)

    def limits(self, run: OcclusionRun) -> list[str]:
        has_tracker = any(seal.protocol.has_tracker for seal in run.current_seals())
        return [*summary.LIMITS, summary.TRACKER_LIMIT] if has_tracker else [*summary.LIMITS]

    def section(self, run: OcclusionRun, event: AuditEvent, audit: Result) -> dict[str, Any]:
        from raycascade.studies.occlusion.report.page import section

        return section(run, event, audit)

    def size(self, audit: Result) -> str:
        episodes = sum(each["episodes"] for each in audit["sets"].values())
        if audit.get("states_seen_under"):
            return describe_states(audit, episodes, "episodes")
        return f"{episodes:,} episodes"  # Sets with a given first seed are never fresh.

    def print_audit(self, audit: Result) -> None:
        summary.print_audit(audit)


KIND = OcclusionKind()
