"""A cascade study's audit as tables."""

from collections.abc import Iterator

from raycascade.report.tables import (
    EFFECT,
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


def _effect_columns(audit: Result) -> dict[str, str]:
    return interval_columns(audit["plan"]["level"], "router cost minus this")


def policy_table(audit: Result) -> Table:
    measures = {"regret": LEVEL, "latency_ms": MS, "cost": LEVEL, "escalation": SHARE}
    rows: list[tuple[Cell, ...]] = [
        (name, *(policy[key] for key in measures), *interval_cells(audit["comparisons"].get(name)))
        for name, policy in audit["policies"].items()
    ]
    if blind := audit.get("actions_only"):
        rows.append(("actions_only", blind["regret"]["estimate"], *[None] * 6))
    if chosen := audit.get("recommended"):
        name = f"recommended: {chosen['policy']}"
        rows.append((name, *(chosen[key] for key in measures), *interval_cells(None)))
    return Table(
        f"Policies, at a price of {audit['price']:g} per ms",
        {"policy": TEXT, **measures, **_effect_columns(audit)},
        rows,
    )


def served_table(audit: Result) -> Table:
    policies = audit["served"]["policies"]

    def beside_full(times: Result, key: str) -> tuple[Cell, Cell]:
        if key not in times:
            return None, None
        return times[key], times[key] / policies["full"][key]

    columns = {"ledger ms": ".4f", "whole ms": ".4f", "× full": ".2f"}
    return Table(
        f"Each policy as one call, on {audit['served']['hardware']}",
        {"policy": TEXT, **columns, "from the frame, ms": MS, "× full's": ".2f"},
        [
            (
                name,
                audit["policies"][name]["latency_ms"],
                *beside_full(times, "ms"),
                *beside_full(times, "with_encoder_ms"),
            )
            for name, times in policies.items()
        ],
    )


def loop_table(audit: Result) -> Table:
    loop = audit["closed_loop"]
    columns = {"success": SHARE, "error_px": ".1f", "error_degrees": ".1f", "decisions": ".1f"}
    columns |= {"escalations": ".1f", "compute_ms": ".1f"}
    return Table(
        f"Closed loop: means over {loop['episodes']:,} episodes",
        {"policy": TEXT, **columns},
        [
            (name, *(row[key]["estimate"] for key in columns))
            for name, row in loop["policies"].items()
        ],
    )


def loop_difference_table(audit: Result) -> Table:
    return Table(
        "Closed loop: paired differences",
        {
            "against": TEXT,
            "measure": TEXT,
            **interval_columns(audit["plan"]["level"], "router minus this", "+.4g"),
        },
        [
            (rival, name, *interval_cells(interval))
            for rival, measures in audit["closed_loop"]["comparisons"].items()
            for name, interval in measures.items()
        ],
    )


def gate_table(audit: Result) -> Table:
    wording = {
        "upper_bound": f"upper bound at {audit['gate']['quantile']:g} is below 0",
        "estimate": "estimate is below 0",
        "every_pair": "worst checkpoint pair is below 0",
        "every_group": "worst task group is below 0, no interval wholly above",
        "most_banks": "banks below 0 are a majority, no interval wholly above",
        "beats_random_policies": f"none of {audit['random_policies']['count']:,} does as well",
    }
    return Table(
        f"Gate: {'passed' if audit['gate']['passed'] else 'failed'}",
        {"criterion": TEXT, "against": TEXT, "value": EFFECT, "met": TEXT},
        [
            (wording[c["criterion"]], c["against"], c["value"], "yes" if c["passed"] else "no")
            for c in audit["gate"]["criteria"]
        ],
    )


def breakdown_table(audit: Result) -> Table:
    def parts(comparison: Result) -> Iterator[tuple[str, Result]]:
        yield "all", comparison
        yield from ((f"pair {seed}", part) for seed, part in comparison["pairs"].items())
        yield from ((f"{group} tasks", part) for group, part in comparison["groups"].items())
        yield "regret alone", comparison["regret"]
        yield "pairs counted too (a sensitivity)", comparison["crossed"]
        if "p90" in comparison:
            yield "p90 latency (a sensitivity)", comparison["p90"]

    return Table(
        "Cost differences by checkpoint pair and task group, and sensitivities",
        {"against": TEXT, "part": TEXT, **_effect_columns(audit)},
        [
            (rival, name, *interval_cells(part))
            for rival, comparison in audit["comparisons"].items()
            for name, part in parts(comparison)
        ],
    )


def bank_table(audit: Result) -> Table:
    def regime(bank: str) -> str:
        settings = audit["regimes"][bank].items()
        return ", ".join(f"{name} {value:g}" for name, value in settings)

    return Table(
        "Cost differences in each bank",
        {"against": TEXT, "bank": TEXT, "regime": TEXT, **_effect_columns(audit)},
        [
            (rival, name, regime(name), *interval_cells(bank["comparisons"][rival]))
            for rival in audit["comparisons"]
            for name, bank in audit["by_bank"].items()
        ],
    )


def learning_table(audit: Result) -> Table:
    first_bank = next(iter(audit["by_bank"].values()))
    baselines = list(first_bank["baselines"])

    def levels(*parts: Result) -> tuple[float | None, float]:
        """The RMS error and the regret of a baseline, plus any difference from it."""

        def total(name: str) -> float:
            return sum(part[name]["estimate"] for part in parts)

        if "squared_error" not in parts[-1]:  # A model that only scores has none.
            return None, total("regret")
        return max(0, total("squared_error")) ** 0.5, total("regret")

    def rows(bank: Result) -> Iterator[tuple[Cell, ...]]:
        for name, baseline in bank["baselines"].items():
            yield name, *levels(baseline), None, *interval_cells(None)
        for name, gains in bank["checkpoints"].items():
            own = levels(bank["baselines"]["blind"], gains["minus_blind"])
            for baseline in baselines:
                yield name, *own, baseline, *interval_cells(gains[f"minus_{baseline}"]["regret"])

    gain = interval_columns(audit["plan"]["level"], "regret minus this")
    return Table(
        "Each checkpoint against baselines that model nothing",
        {
            "bank": TEXT,
            "predictor": TEXT,
            "RMS error": LEVEL,
            "regret": LEVEL,
            "against": TEXT,
            **gain,
        },
        [(name, *row) for name, bank in audit["by_bank"].items() for row in rows(bank)],
    )


def sweep_titles(audit: Result) -> dict[str, str]:
    return {
        "reselected": "Thresholds reselected on validation states at each price",
        "held": f"Thresholds held at a price of {audit['price']:g}",
    }


def sweep_table(audit: Result, sweep: str) -> Table:
    return Table(
        sweep_titles(audit)[sweep],
        {"price": "g", "router escalates": SHARE, "against": TEXT, **_effect_columns(audit)},
        [
            (float(price), point["escalation"]["estimate"], rival, *interval_cells(comparison))
            for price, point in audit["sweeps"][sweep].items()
            for rival, comparison in point["comparisons"].items()
        ],
    )


def audit_tables(audit: Result) -> dict[str, Table]:
    by_bank = audit.get("by_bank", {})  # An audit that was stored without it stays as it is.
    tables = {}
    if len(by_bank) > 1:
        tables["banks"] = bank_table(audit)
    if by_bank:
        tables["learning"] = learning_table(audit)
    tables["policies"] = policy_table(audit)
    if "served" in audit:
        tables["served"] = served_table(audit)
    if "closed_loop" in audit:
        tables["loop"] = loop_table(audit)
        tables["loop-differences"] = loop_difference_table(audit)
    tables["gate"] = gate_table(audit)
    tables["breakdown"] = breakdown_table(audit)
    for sweep in audit["sweeps"]:
        tables[f"sweep-{sweep}"] = sweep_table(audit, sweep)
    return tables
