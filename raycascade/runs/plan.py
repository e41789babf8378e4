"""What a study will do and store."""

from dataclasses import dataclass

from raycascade.report.tables import TEXT, Cell, Table
from raycascade.report.terminal import print_table


@dataclass(frozen=True)
class PlannedStage:
    name: str
    work: str
    states: int = 0
    frames: int = 0
    """Passed through the encoder."""
    bytes: int = 0


@dataclass(frozen=True)
class StudyPlan:
    stages: list[PlannedStage]
    temporary_bytes: int = 0
    """What training keeps on the disk only while it lasts."""


def print_plan(plan: StudyPlan) -> None:
    total = PlannedStage(
        "total",
        "",
        states=sum(stage.states for stage in plan.stages),
        frames=sum(stage.frames for stage in plan.stages),
        bytes=sum(stage.bytes for stage in plan.stages),
    )
    rows: list[tuple[Cell, ...]] = [
        (each.name, each.states or None, each.frames or None, each.bytes / 1e6 or None, each.work)
        for each in [*plan.stages, total]
    ]
    columns = {"stage": TEXT, "states": "d", "frames": "d", "disk (MB)": ",.1f", "work": TEXT}
    print_table(Table("Plan, for an empty folder. Disk needs are estimates", columns, rows))
    if plan.temporary_bytes:
        print(f"Training keeps {plan.temporary_bytes / 1e6:,.0f} MB more while it lasts.")
