"""An audit's tables, as rows of text that every output format shares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Result = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


def effect(interval: Result | None) -> str:
    if interval is None:
        return ""
    return "{estimate:+.5f} [{low:+.5f}, {high:+.5f}]".format_map(interval)


def policy_table(audit: Result) -> Table:
    level = f"{100 * audit['plan']['level']:g}%"
    return Table(
        f"Policies, at a price of {audit['price']:g} per ms",
        ("policy", "regret", "ms", "cost", "escalates", f"router minus this [{level}]"),
        [
            (
                name,
                f"{policy['regret']:.5f}",
                f"{policy['latency_ms']:.3f}",
                f"{policy['cost']:.5f}",
                f"{policy['escalation']:.1%}",
                effect(audit["comparisons"].get(name)),
            )
            for name, policy in audit["policies"].items()
        ],
    )


def gate_table(audit: Result) -> Table:
    wording = {
        "upper_bound": f"upper bound at {audit['gate']['quantile']:g} below 0",
        "estimate": "estimate below 0",
        "every_pair": "worst checkpoint pair below 0",
        "every_group": "worst task group below 0",
        "beats_random_policies": f"none of {audit['random_policies']['count']:,} as good",
    }
    return Table(
        f"Gate: {'passed' if audit['gate']['passed'] else 'failed'}",
        ("criterion", "against", "value", "met"),
        [
            (
                wording[row["criterion"]],
                row["against"],
                format(row["value"], "d" if isinstance(row["value"], int) else "+.6f"),
                "yes" if row["passed"] else "no",
            )
            for row in audit["gate"]["criteria"]
        ],
    )


def history_table(history: Result) -> Table:
    def outcomes(seal: str) -> str:
        verdicts = [event["passed"] for event in history["audits"] if event["seal"] == seal]
        return ", ".join("passed" if passed else "failed" for passed in verdicts) or "not audited"

    return Table(
        "Every seal and audit made in this folder",
        ("audit", "seal", "sealed at", "current", "gate"),
        [
            (
                seal["audit"],
                seal["digest"][:16],
                seal["time"],
                "yes" if seal["current"] else "no",
                outcomes(seal["digest"]),
            )
            for seal in history["seals"]
        ],
    )
