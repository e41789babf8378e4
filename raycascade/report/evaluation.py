"""An evaluation as tables, and as sentences made from its numbers."""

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
from raycascade.report.verdict import direction, listed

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
    return Table(
        f"{result['states']:,} states, {result['candidates']:,} candidates, "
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
        "Methods: the interval is over states, and the spread over checkpoints",
        {"method": TEXT, "checkpoints": "d", **regret, **spread},
        [row(*method) for method in result["methods"].items()],
    )


def difference_table(result: Result, kind: str) -> Table:
    order = list(result[kind])
    return Table(
        f"Paired differences in regret between {kind}",
        {kind[:-1]: TEXT, "minus": TEXT, **interval_columns(result["level"], "difference")},
        [
            (label, KINDS[other].format(name), *interval_cells(difference))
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


def findings(result: Result) -> list[str]:
    models = result["models"]
    sentences = _ranking(result, "methods", "The method ") + _ranking(result, "models", "")
    for label, model in models.items():
        differences = model["minus"]["baselines"].items()
        if unbeaten := [name for name, each in differences if direction(each) != "lower"]:
            sentences.append(f"{label} is not clearly better than {listed(unbeaten)}.")
        if truth := result["true_futures"].get(label):
            sentences.append(
                f"Shown the true futures, {label}'s cost leaves a regret of {truth['regret']:.3g}. "
                "Its predictions add "
                f"{_with_interval(model['minus']['true_futures'][label])} to that."
            )
    sentences.append(f"All candidates tie in {result['tied_share']:.1%} of states.")
    return sentences


def _with_interval(difference: Result) -> str:
    return "{estimate:.3g} [{low:.3g}, {high:.3g}]".format(**difference)


def _ranking(result: Result, kind: str, prefix: str) -> list[str]:
    """Each against the one with the lowest regret, and what that one's time buys."""
    if not (rows := result[kind]):
        return []
    best, *others = sorted(rows, key=lambda label: rows[label]["regret"])
    sentences = []
    for label in others:
        gap = rows[label]["minus"][kind][best]
        clear = direction(gap) == "higher"
        sentence = f"{prefix}{best} "
        sentence += "decides better than" if clear else "is not clearly different from"
        sentence += f" {label}: its regret is lower by {_with_interval(gap)}."
        times = [rows[each].get("latency_ms") for each in (best, label)]
        here = all(rows[each].get("device", "elsewhere") != "elsewhere" for each in (best, label))
        if clear and here and (extra := times[0] - times[1]) > 0:
            sentence += (
                f" It takes {extra:.3g} ms longer, which pays if a millisecond is worth less than "
                f"{gap['estimate'] / extra:.2g} in regret."
            )
        elif clear and here:
            sentence += " It is no slower."
        sentences.append(sentence)
    return sentences
