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
        for label, row in result[kind].items():
            yield KINDS[kind].format(label), row


def _regret_table(result: Result) -> Table:
    def cells(name: str, row: Result) -> tuple[Cell, ...]:
        marks = {"state": "state (privileged)"} if row.get("privileged") else {}
        inputs = ", ".join(marks.get(each, each) for each in row.get("inputs", ()))
        low, high = row["intervals"]["regret"]
        return name, row["regret"], low, high, row["top1"], row.get("latency_ms"), inputs

    regret = interval_columns(result["level"], "regret", LEVEL)
    states = f"{result['states']:,} states"
    if result["clusters"] < result["states"]:
        states += f" in {result['clusters']:,} episodes"
    tasks = len(result["tasks"])
    noun = "tasks" if tasks > 1 else "task"
    return Table(
        f"{states}, {result['candidates']:,} candidates, {tasks:,} {noun}",
        {"model": TEXT, **regret, "top-1": SHARE, "latency_ms": MS, "reads": TEXT},
        [cells(name, row) for name, row in rows_of(result)],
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
        each = method["checkpoints"].values()
        low, high = method["intervals"]["regret"]
        mean = method["regret"]
        return name, len(each), mean, low, high, min(each), max(each), method["deviation"]

    regret = interval_columns(result["level"], "mean regret", LEVEL)
    spread = dict.fromkeys(("lowest", "highest", "deviation"), LEVEL)
    return Table(
        "Methods: the interval counts both states and checkpoints, and needs two or more",
        {"method": TEXT, "checkpoints": "d", **regret, **spread},
        [row(*method) for method in result["methods"].items()],
    )


def difference_table(result: Result, kind: str) -> Table:
    order = list(result[kind])
    rows: list[tuple[Cell, ...]] = []
    for label, row in result[kind].items():
        for other, differences in row["minus"].items():
            for name, difference in differences.items():
                if other == kind and order.index(name) <= order.index(label):
                    continue  # Each pair is shown once.
                rival = KINDS[other].format(name)
                rows.append((label, rival, *interval_cells(difference), difference["verdict"]))
    return Table(
        f"Paired differences in regret between {kind}",
        {
            kind[:-1]: TEXT,
            "minus": TEXT,
            **interval_columns(result["level"], "difference"),
            "verdict": TEXT,
        },
        rows,
    )


def main_tables(result: Result) -> dict[str, Table]:
    """Those that are short enough for a terminal."""
    tables = {"regret": _regret_table(result)}
    if 1 < len(result["tied_share_by_group"]) <= GROUPS_IN_BRIEF:
        tables["groups"] = _group_table(result)
    if result["methods"]:
        tables["methods"] = _method_table(result)
    return tables


def all_tables(result: Result) -> dict[str, Table]:
    kinds = [kind for kind in ("models", "methods") if result[kind]]
    differences = {f"{kind[:-1]}-differences": difference_table(result, kind) for kind in kinds}
    return main_tables(result) | {"groups": _group_table(result)} | differences
