"""Results on stdout."""

from collections.abc import Iterable

import rich.table
from rich import box
from rich.console import Console

from raycascade.report.tables import (
    Result,
    Table,
    comparison_tables,
    gate_table,
    loop_table,
    policy_table,
    served_table,
)


def _console() -> Console:
    # Wide enough that no number is ever wrapped or cut short.
    return Console(width=1000, markup=False, highlight=False, emoji=False)


def print_table(table: Table) -> None:
    grid = rich.table.Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )
    for name, numeric in zip(table.columns, table.numeric, strict=True):
        grid.add_column(name, justify="right" if numeric else "left")
    for row in table.formatted:
        grid.add_row(*row)
    _console().print(f"\n{table.title}", style="bold")
    _console().print(grid)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        _console().print(line)


def print_audit(name: str, audit: Result) -> None:
    states = sum(bank["states"] for bank in audit["banks"].values())
    _console().print(f"\nAudit '{name}': {states:,} fresh states under seal {audit['seal'][:16]}")
    if changed := audit["software_changed_since_seal"]:
        _console().print(f"Changed between the seal and the audit: {', '.join(changed)}")
    print_table(policy_table(audit))
    if "served" in audit:
        print_table(served_table(audit))
    if "closed_loop" in audit:
        print_table(loop_table(audit))
    print_table(gate_table(audit))


def print_comparison(result: Result) -> None:
    for table in comparison_tables(result):
        print_table(table)
