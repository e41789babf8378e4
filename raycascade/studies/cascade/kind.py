"""The cascade study as a StudyKind."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from raycascade.encoders.spec import Weights, load_weights
from raycascade.records import read_json
from raycascade.report.tables import Result
from raycascade.report.wording import describe_states
from raycascade.runs.history import AuditEvent
from raycascade.runs.kind import Inputs, Stages, StudyKind
from raycascade.runs.plan import StudyPlan
from raycascade.runs.stages import RESULT_STAGE
from raycascade.sims.requests import world_for_resuming
from raycascade.studies.cascade import STAGES
from raycascade.studies.cascade.config import CascadeStudy
from raycascade.studies.cascade.files import read_study
from raycascade.studies.cascade.plan import CascadePlan
from raycascade.studies.cascade.protocol import CascadeProtocol
from raycascade.studies.cascade.replay import replay_audit
from raycascade.studies.cascade.report import summary
from raycascade.studies.cascade.routing.timings import Latency
from raycascade.studies.cascade.run import CascadeRun
from raycascade.studies.cascade.seal import CascadeSeal
from raycascade.studies.cascade.serving.loading import why_not_timed
from raycascade.usercode.reference import Reference

if TYPE_CHECKING:
    from raycascade.engine.cluster import Cluster

Loaded = tuple[Weights | None, Latency | None]


class CascadeKind(StudyKind[CascadeStudy, CascadeRun, CascadeSeal]):
    study_type, run_type, stages = CascadeStudy, CascadeRun, STAGES
    page = "studies/cascade/report/page.html"

    def read(self, settings: dict[str, Any], path: Path) -> CascadeStudy:
        return read_study(settings, path)

    def user_code(self, study: CascadeStudy) -> list[Reference]:
        return study.user_code

    def plan(self, study: CascadeStudy) -> StudyPlan:
        plan = CascadePlan(study)
        return StudyPlan(list(plan.stages()), plan.temporary_bytes)

    def wants_gpus(self, protocol: CascadeProtocol) -> bool:
        return not protocol.has_user_models

    def load_inputs(self, study: CascadeStudy, inputs: Inputs) -> Loaded:
        study.world.require_installed()
        latency = None
        if inputs.latency:
            latency = Latency.parse(read_json(inputs.latency), inputs.latency)
            latency.require_all(len(study.pairs), study.networks, inputs.latency)
        weights = None if study.encode == "none" else load_weights(inputs.weights, study.encoder)
        return weights, latency

    def develop(
        self, study: CascadeStudy, run: CascadeRun, cluster: "Cluster", loaded: Loaded
    ) -> Stages:
        from raycascade.studies.cascade.development import Development
        from raycascade.studies.cascade.user_development import UserDevelopment

        if run.record.current:
            world = world_for_resuming(study.world, run.served_seal().protocol.world, run.folder)
            study = study.model_copy(update={"world": world})
        development_type = UserDevelopment if study.has_user_models else Development
        development = development_type(study, run, cluster, *loaded)
        return {
            "banks": lambda: development.banks,
            "pca": lambda: development.pca,
            "predictors": lambda: development.predictors,
            "calibrators": lambda: development.calibrators,
            "routers": lambda: development.routers,
            "latency": lambda: development.latency,
            "thresholds": lambda: development.thresholds,
            "seal": lambda: development.seals,
        }

    def audit(
        self, run: CascadeRun, seal: CascadeSeal, cluster: "Cluster", inputs: Inputs
    ) -> Stages:
        from raycascade.studies.cascade.audit import Audit

        audit = Audit(run, seal, cluster, inputs.weights, inputs.banks)
        return {
            "audit-banks": lambda: audit.banks,
            "scores": lambda: audit.scores,
            "ledger": lambda: audit.ledger,
            "bootstrap": lambda: audit.result,
            "served": lambda: audit.served,
        }

    def last_stage(self, study: CascadeStudy) -> str:
        return "served" if study.time_whole and not why_not_timed(study) else RESULT_STAGE

    def check_before_audit(
        self, run: CascadeRun, seal: CascadeSeal, cluster: "Cluster", inputs: Inputs
    ) -> None:
        from raycascade.studies.cascade.unchanged import require_sealed_code

        audited = {event.seal for event in run.current_audits().values()}
        if seal.digest not in audited:
            require_sealed_code(cluster, run, seal, inputs.banks)

    def replay(self, run: CascadeRun, event: AuditEvent) -> str:
        return f"thresholds, {replay_audit(run, event):,} decisions"

    def describe(self, run: CascadeRun, event: AuditEvent) -> dict[str, Any]:
        return summary.describe(run, event)

    def limits(self, run: CascadeRun) -> list[str]:
        of_worlds = {seal.protocol.world.traits.limit for seal in run.current_seals()}
        return [*summary.LIMITS, *of_worlds]

    def section(self, run: CascadeRun, event: AuditEvent, audit: Result) -> dict[str, Any]:
        from raycascade.studies.cascade.report.page import section

        return section(run, event, audit)

    def size(self, audit: Result) -> str:
        states = sum(bank["states"] for bank in audit["banks"].values())
        return describe_states(audit, states, "states")

    def print_audit(self, audit: Result) -> None:
        summary.print_audit(audit)


KIND = CascadeKind()
