"""Saying how a result's intervals were made."""

from raycascade.report.tables import Result
from raycascade.stats.intervals import FEWEST_CLUSTERS, PERCENTILE, recorded_method

STUDENT = "Student's t, widened for skewness and rare events"


def describe_intervals(result: Result, plan: Result, clusters: int, unit: str) -> str:
    """`plan` has the `level` and the `draws`, and `unit` says what the clusters are."""
    level = f"{100 * plan['level']:g}%"
    over = f"{clusters:,} whole {unit}"
    percentile = f"{level} percentile intervals from {plan['draws']:,} resamples of {over}"
    if recorded_method(result) == PERCENTILE:
        is_small = clusters < FEWEST_CLUSTERS
        return f"{percentile}, which can run narrow with so few" if is_small else percentile
    if clusters < FEWEST_CLUSTERS:
        return f"{level} intervals over {over}, by {STUDENT}"
    return f"{percentile} or, where those would run narrow, {STUDENT}"
