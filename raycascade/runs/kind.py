"""What a kind of study provides. The rest of a run is the same for every kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raycascade.errors import RaycascadeError
from raycascade.records import Record
from raycascade.report.tables import Result
from raycascade.runs.history import AuditEvent, Run
from raycascade.runs.plan import PlannedStage, StudyPlan
from raycascade.runs.seal import Seal
from raycascade.runs.stages import RESULT_STAGE
from raycascade.storage.files import Location
from raycascade.usercode.reference import Reference

if TYPE_CHECKING:
    from raycascade.engine.cluster import Cluster


Stages = Mapping[str, Callable[[], Any]]
"""For each stage, what does it, after any earlier ones that are missing from the run."""


@dataclass(frozen=True)
class Inputs:
    """The files that a command may give besides the study."""

    weights: Path | None = None
    latency: Location | None = None
    banks: Sequence[Location] = ()


class StudyKind[AnyStudy: Record, AnyRun: Run[Any], AnySeal: Seal](ABC):
    """Its methods import what is slow to import, so that a mistake is answered at once."""

    study_type: type[AnyStudy]
    run_type: type[AnyRun]
    stages: tuple[str, ...]
    """In order. They include `seal`, and after it `bootstrap`."""
    page = "runs/page.html"
    """The report's template, from the package's root. This one shows each section's tables."""

    def read(self, settings: dict[str, Any], path: Path) -> AnyStudy:
        """The study that a file's settings describe."""
        return self.study_type.parse(settings, path)

    def user_code(self, study: AnyStudy) -> list[Reference]:
        """What a job has to take along."""
        return []

    def plan(self, study: AnyStudy) -> StudyPlan:
        """What the study will do and store, without doing any of it."""
        return StudyPlan([PlannedStage(stage, "") for stage in self.stages])

    def wants_gpus(self, protocol: Any) -> bool:
        """Of a study, or of a seal's protocol."""
        return False

    def load_inputs(self, study: AnyStudy, inputs: Inputs) -> Any:
        """What `develop` is to get of them. A mistake is found before the run's folder is made."""
        if inputs.latency:
            raise RaycascadeError("This kind of study times nothing, so it takes no latency.")
        return None

    @abstractmethod
    def develop(self, study: AnyStudy, run: AnyRun, cluster: "Cluster", loaded: Any) -> Stages:
        """The stages up to `seal`, which returns the study's seals."""

    @abstractmethod
    def audit(self, run: AnyRun, seal: AnySeal, cluster: "Cluster", inputs: Inputs) -> Stages:
        """The stages after `seal`. `bootstrap` returns the audit's event."""

    def last_stage(self, study: AnyStudy) -> str:
        """Where a whole run ends."""
        return RESULT_STAGE

    def check_before_audit(
        self, run: AnyRun, seal: AnySeal, cluster: "Cluster", inputs: Inputs
    ) -> None:
        """For an audit that comes apart from its study, whose stages have not just run."""
        if inputs.banks:
            raise RaycascadeError("--bank has no use in this kind of study.")

    @abstractmethod
    def replay(self, run: AnyRun, event: AuditEvent) -> str:
        """Confirm one audit bit for bit. Returns what was recomputed besides its statistics."""

    def describe(self, run: AnyRun, event: AuditEvent) -> dict[str, Any]:
        """An audit's part of report.json: its result, and the settings that it is read by."""
        return run.result(event)

    def limits(self, run: AnyRun) -> list[str]:
        """What the run's report must admit."""
        return []

    @abstractmethod
    def section(self, run: AnyRun, event: AuditEvent, audit: Result) -> dict[str, Any]:
        """What the page's template gets for one audit. Its `tables` are exported too."""

    @abstractmethod
    def size(self, audit: Result) -> str:
        """Such as "400 fresh states"."""

    @abstractmethod
    def print_audit(self, audit: Result) -> None:
        """Its tables, on stdout."""


Kind = StudyKind[Any, Any, Any]
