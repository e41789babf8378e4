"""Results on stdout."""

from collections.abc import Iterable

import rich.table
from rich import box
from rich.console import Console

from raycascade.records import printable
from raycascade.report import occlusion_tables
from raycascade.report.audit_tables import gate_table, loop_table, policy_table, served_table
from raycascade.report.comparison_tables import comparison_findings, comparison_tables
from raycascade.report.seen import counted
from raycascade.report.tables import Result, Table


def _console() -> Console:
    # Wide enough that no number is ever wrapped or cut short.
    return Console(width=1000, markup=False, highlight=False, emoji=False)


def print_table(table: Table) -> None:
    grid = rich.table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )
    for name, numeric in zip(table.columns, table.numeric, strict=True):
        grid.add_column(printable(name), justify="right" if numeric else "left")
    for row in table.formatted:
        grid.add_row(*map(printable, row))
    _console().print(f"\n{printable(table.title)}", style="bold")
    _console().print(grid)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        _console().print(printable(line))


def print_controllers(result: Result) -> None:
    _print_set(occlusion_tables.Rows(result, result), "headline", "moves", "seeds", "memory")


def _print_set(rows: occlusion_tables.Rows, *names: str) -> None:
    tables = occlusion_tables.set_tables(rows)
    for name in names:
        if tables[name].rows:
            print_table(tables[name])
    print_lines(["", occlusion_tables.MARKS])


def _size(kind: str, audit: Result) -> str:
    if kind != "occlusion":
        return counted(audit, sum(bank["states"] for bank in audit["banks"].values()), "states")
    episodes = sum(each["episodes"] for each in audit["sets"].values())
    if audit.get("states_seen_under"):
        return counted(audit, episodes, "episodes")
    return f"{episodes:,} episodes"  # Sets with a given first seed are never fresh.


def print_audit(kind: str, name: str, audit: Result) -> None:
    _console().print(f"\nAudit '{name}': {_size(kind, audit)} under seal {audit['seal'][:16]}")
    if changed := audit["software_changed_since_seal"]:
        _console().print(f"Changed between the seal and the audit: {', '.join(changed)}")
    if kind == "occlusion":
        for rows in occlusion_tables.sets_of(audit, own_band=True).values():
            _print_set(rows, "headline", "memory")
        print_table(occlusion_tables.dream_table(audit))
        print_table(occlusion_tables.gate_table(audit))
        return
    print_table(policy_table(audit))
    if "served" in audit:
        print_table(served_table(audit))
    if "closed_loop" in audit:
        print_table(loop_table(audit))
    print_table(gate_table(audit))


def print_comparison(result: Result) -> None:
    for table in comparison_tables(result):
        print_table(table)
    print_lines(["", *comparison_findings(result)])
