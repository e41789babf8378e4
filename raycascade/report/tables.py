"""The table that the terminal, the page and the exports all share, and its common parts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Result = Mapping[str, Any]
Cell = str | float | None

LEVEL, EFFECT, MS, SHARE, TEXT = ".5f", "+.6f", ".3f", ".1%", "s"


@dataclass(frozen=True)
class Table:
    title: str
    columns: dict[str, str]
    """Each heading, with the format of its cells."""
    rows: list[tuple[Cell, ...]]

    @property
    def formatted(self) -> list[list[str]]:
        specs = self.columns.values()
        return [
            [_formatted(cell, spec) for cell, spec in zip(row, specs, strict=True)]
            for row in self.rows
        ]

    @property
    def numeric(self) -> list[bool]:
        return [spec != TEXT for spec in self.columns.values()]


def _formatted(cell: Cell, spec: str) -> str:
    if cell is None:
        return ""
    return format(cell, ",d" if isinstance(cell, int) else spec)


def interval_columns(level: float, name: str, spec: str = EFFECT) -> dict[str, str]:
    return {name: spec, f"{100 * level:g}% low": spec, f"{100 * level:g}% high": spec}


def interval_cells(values: Result | None) -> tuple[Cell, ...]:
    return tuple(values[key] if values else None for key in ("estimate", "low", "high"))


def history_table(history: Result) -> Table:
    def outcomes(seal: Result) -> str:
        audits = [event for event in history["audits"] if event["seal"] == seal["digest"]]
        if audits:
            return ", ".join("passed" if event["passed"] else "failed" for event in audits)
        return "begun, with no verdict" if seal["opened"] else "not audited"

    def states(seal: Result) -> str:
        earlier = seal.get("states_seen_under")
        return f"seen under {earlier[0][:16]}" if earlier else "fresh"

    return Table(
        "Every seal and audit made in this folder",
        dict.fromkeys(("audit", "seal", "sealed at", "current", "states", "gate"), TEXT),
        [
            (
                seal["audit"],
                seal["digest"][:16],
                seal["time"],
                "yes" if seal["current"] else "no",
                states(seal),
                outcomes(seal),
            )
            for seal in history["seals"]
        ],
    )
