"""An evaluation as one flat table of numbers, which is what loggers take."""

from collections.abc import Mapping
from typing import Any

from raycascade.errors import RaycascadeError
from raycascade.models.answers import TRUE_FUTURES

_KINDS = ("models", "methods", TRUE_FUTURES, "baselines")


def metrics(result: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """From what `evaluate` returns, or its report.json. Every name begins with `prefix`."""
    if not all(kind in result for kind in _KINDS):
        raise RaycascadeError("metrics() takes what evaluate() returns, or its report.json.")
    flat: dict[str, float | None] = {}
    for kind in _KINDS:
        for label, entry in result[kind].items():
            flat |= {f"{kind}/{label}/{name}": value for name, value in _numbers(entry).items()}
    return {prefix + name: float(value) for name, value in flat.items() if value is not None}


def _numbers(entry: Mapping[str, Any]) -> dict[str, float | None]:
    numbers = {"latency_ms": entry.get("latency_ms")}
    for measure, (low, high) in entry["intervals"].items():
        numbers |= _with_ends(measure, {"estimate": entry[measure], "low": low, "high": high})
    for group, interval in entry["groups"].items():
        numbers |= _with_ends(f"groups/{group}/regret", interval)
    for kind, rivals in entry.get("minus", {}).items():
        for label, interval in rivals.items():
            numbers |= _with_ends(f"minus/{kind}/{label}/regret", interval)
    return numbers


def _with_ends(name: str, interval: Mapping[str, float | None]) -> dict[str, float | None]:
    return {
        name: interval["estimate"],
        f"{name}_low": interval["low"],
        f"{name}_high": interval["high"],
    }
