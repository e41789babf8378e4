"""Which way a difference goes, with every comparison of its family counted."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from raycascade.stats.bootstrap import Interval
from raycascade.stats.intervals import Statistic
from raycascade.stats.samples import Sample

LOWER, HIGHER, UNCLEAR, UNTESTED = "lower", "higher", "unclear", "untested"


def direction(interval: Mapping[str, Any]) -> str:
    if interval["low"] is None:
        return UNTESTED
    if interval["high"] < 0:
        return LOWER
    return HIGHER if interval["low"] > 0 else UNCLEAR


def ends(interval: Interval | None) -> dict[str, float | None]:
    if interval is None:
        return {"low": None, "high": None}
    return {"low": interval.low, "high": interval.high}


def judge(
    difference: Statistic,
    interval: Interval,
    level: float,
    family: int,
    replicates: Sample | None = None,
) -> dict[str, Any]:
    """The `verdict`, and the `simultaneous` interval that it is read from.

    `interval` is the difference's own. All of a family's simultaneous intervals hold together,
    at `level` (Bonferroni).
    """
    own_level = 1 - (1 - level) / family
    if family > 1:
        # A bootstrap has too few draws so far out in its tails.
        wider = difference.student_interval(own_level)
        low, high = min(interval.low, wider.low), max(interval.high, wider.high)
        interval = replace(interval, low=low, high=high)
    if replicates is None:
        simultaneous = ends(interval)
    else:
        simultaneous = ends(difference.crossed(interval, replicates, own_level))
    return {"simultaneous": simultaneous | {"family": family}, "verdict": direction(simultaneous)}
