"""An evaluation's report.json, its report.html, which needs no other file, and its tables."""

from raycascade.records import json_bytes
from raycascade.report.evaluation import all_tables, rows_of
from raycascade.report.evaluation_findings import findings
from raycascade.report.figures import as_svg, new_figure
from raycascade.report.intervals import describe_intervals
from raycascade.report.rendering import render, write_tables
from raycascade.report.tables import Result
from raycascade.storage.files import Location, children, write_atomically

COLOURS = {"models": "#0072B2", "true_futures": "#009E73", "baselines": "#888888"}


def _regret_and_latency(result: Result) -> str:
    rows = [(name, row, COLOURS[kind]) for kind in COLOURS for name, row in rows_of(result, kind)]
    figure, (regret, latency) = new_figure(1 + 0.32 * len(rows), 2, sharey=True)
    for place, (_, row, colour) in enumerate(rows):
        regret.plot(row["intervals"]["regret"], [place] * 2, color=colour, linewidth=2)
        regret.plot(row["regret"], place, "o", color=colour, markersize=5)
        if row.get("latency_ms"):
            bars = latency.barh(place, row["latency_ms"], 0.5, color=colour)
            latency.bar_label(bars, fmt="%.3g", padding=3, fontsize=9)
    regret.set_yticks(range(len(rows)), [name for name, _, _ in rows], parse_math=False)
    regret.invert_yaxis()
    regret.locator_params(axis="x", nbins=5)
    regret.set(xlabel="Regret", xlim=(0, None))
    latency.margins(x=0.15)
    latency.set(xlabel="Latency (ms a query)", xlim=(0, None))
    return as_svg(figure)


def write_evaluation(folder: Location, result: Result) -> None:
    write_atomically(folder / "report.json", json_bytes(result))
    tables = all_tables(result)
    for stale in children(folder / "tables"):  # Of methods that this evaluation no longer has.
        if stale.name.startswith(("methods.", "method-differences.")):
            stale.unlink(missing_ok=True)
    write_tables(folder / "tables", tables)
    unit = "states" if result["clusters"] == result["states"] else "episodes"
    page = render(
        "report/evaluation.html",
        title=folder.resolve().name,
        result=result,
        findings=findings(result),
        intervals=describe_intervals(result, result, result["clusters"], unit),
        tables=tables,
        figure=_regret_and_latency(result),
    )
    write_atomically(folder / "report.html", page.encode())
