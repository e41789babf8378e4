"""A study's plan, on stdout."""

from raycascade.report.tables import TEXT, Cell, Table
from raycascade.report.terminal import print_table
from raycascade.studies.config import Study
from raycascade.studies.occlusion.config import OcclusionStudy
from raycascade.studies.occlusion.plan import planned_stages
from raycascade.studies.plan import Plan
from raycascade.studies.stages import PlannedStage


def print_plan(study: Study | OcclusionStudy) -> None:
    if isinstance(study, Study):
        stages, passing = list((plan := Plan(study)).stages()), plan.passing_bytes
    else:
        stages, passing = list(planned_stages(study)), 0
    totals = (
        sum(getattr(stage, name) for stage in stages) for name in ("states", "frames", "bytes")
    )
    rows: list[tuple[Cell, ...]] = [
        (each.name, each.states or None, each.frames or None, each.bytes / 1e6 or None, each.work)
        for each in [*stages, PlannedStage("total", "", *totals)]
    ]
    columns = {"stage": TEXT, "states": "d", "frames": "d", "disk (MB)": ",.1f", "work": TEXT}
    print_table(Table("Plan, for an empty folder. Disk needs are estimates", columns, rows))
    if passing:
        print(f"Training keeps {passing / 1e6:,.0f} MB more while it lasts.")
