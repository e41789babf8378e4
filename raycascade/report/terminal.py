"""Results on stdout."""

from collections.abc import Iterable

import rich.table
from rich import box
from rich.console import Console

from raycascade.records import printable
from raycascade.report.comparison_tables import comparison_findings, comparison_tables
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


def print_comparison(result: Result) -> None:
    for table in comparison_tables(result):
        print_table(table)
    print_lines(["", *comparison_findings(result)])
