"""An evaluation as tables."""

from collections.abc import Iterator

from raycascade.report.tables import (
    LEVEL,
    MS,
    SHARE,
    TEXT,
    Cell,
    Result,
    Table,
    interval_cells,
    interval_columns,
)

KINDS = {
    "models": "{}",
    "methods": "{}",
    "true_futures": "{}, on true futures",
    "baselines": "{} (baseline)",
}
GROUPS_IN_BRIEF = 2


def rows_of(result: Result, *kinds: str) -> Iterator[tuple[str, Result]]:
    for kind in kinds or ("models", "true_futures", "baselines"):
        yield from ((KINDS[kind].format(label), row) for label, row in result[kind].items())


def _regret_table(result: Result) -> Table:
    def inputs(row: Result) -> str:
        marks = {"state": "state (privileged)"} if row.get("privileged") else {}
        return ", ".join(marks.get(name, name) for name in row.get("inputs", ()))

    regret = interval_columns(result["level"], "regret", LEVEL)
    states = f"{result['states']:,} states"
    if result["clusters"] < result["states"]:
        states += f" in {result['clusters']:,} episodes"
    return Table(
        f"{states}, {result['candidates']:,} candidates, "
        f"{len(result['tasks']):,} task{'s' * (len(result['tasks']) > 1)}",
        {"model": TEXT, **regret, "top-1": SHARE, "latency_ms": MS, "reads": TEXT},
        [
            (
                name,
                r["regret"],
                *r["intervals"]["regret"],
                r["top1"],
                r.get("latency_ms"),
                inputs(r),
            )
            for name, r in rows_of(result)
        ],
    )


def _group_table(result: Result) -> Table:
    regret = interval_columns(result["level"], "regret", LEVEL)
    return Table(
        "By group of tasks",
        {"tasks": TEXT, "all tie": SHARE, "model": TEXT, **regret},
        [
            (group, tied, name, *interval_cells(row["groups"][group]))
            for group, tied in result["tied_share_by_group"].items()
            for name, row in rows_of(result)
        ],
    )


def _method_table(result: Result) -> Table:
    def row(name: str, method: Result) -> tuple[Cell, ...]:
        each, interval = method["checkpoints"].values(), method["intervals"]["regret"]
        return (
            name,
            len(each),
            method["regret"],
            *interval,
            min(each),
            max(each),
            method["deviation"],
        )

    regret = interval_columns(result["level"], "mean regret", LEVEL)
    spread = dict.fromkeys(("lowest", "highest", "deviation"), LEVEL)
    return Table(
        "Methods: the interval counts both states and checkpoints, and needs two or more",
        {"method": TEXT, "checkpoints": "d", **regret, **spread},
        [row(*method) for method in result["methods"].items()],
    )


def difference_table(result: Result, kind: str) -> Table:
    order = list(result[kind])
    return Table(
        f"Paired differences in regret between {kind}",
        {
            kind[:-1]: TEXT,
            "minus": TEXT,
            **interval_columns(result["level"], "difference"),
            "verdict": TEXT,
        },
        [
            (label, KINDS[other].format(name), *interval_cells(difference), difference["verdict"])
            for label, row in result[kind].items()
            for other, differences in row["minus"].items()
            for name, difference in differences.items()
            if other != kind or order.index(name) > order.index(label)
        ],
    )


def main_tables(result: Result) -> dict[str, Table]:
    """Those that are short enough for a terminal."""
    tables = {"regret": _regret_table(result)}
    if 1 < len(result["tied_share_by_group"]) <= GROUPS_IN_BRIEF:
        tables["groups"] = _group_table(result)
    return tables | ({"methods": _method_table(result)} if result["methods"] else {})


def all_tables(result: Result) -> dict[str, Table]:
    kinds = [kind for kind in ("models", "methods") if result[kind]]
    differences = {f"{kind[:-1]}-differences": difference_table(result, kind) for kind in kinds}
    return main_tables(result) | {"groups": _group_table(result)} | differences
